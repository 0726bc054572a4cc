example: iris
target: Species
title: Three species of iris
note: >-
  A textbook example whose maximum-likelihood estimates do not exist: setosa can be told from the other two species
  without error. Prediction is unharmed, but no coefficient against setosa can be reported. Data from Anderson (1935).
