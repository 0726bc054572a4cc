example: knn
target: TARGET CLASS
challengers: true
title: Nearest neighbours against a regression
note: >-
  Synthetic data that are used to teach the choice of k. The section on other learners draws the loss against k, and
  asks whether the best k beats the plain regression.
