example: titanic
target: Survived
categorical: [Pclass]
title: Survival on the Titanic
note: >-
  A fifth of the passengers have no recorded age, and they are not like the others. Multiple imputation brings them
  back, and shows whether leaving them out changed any conclusion. Data from Kaggle.
