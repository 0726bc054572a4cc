example: nhanes
formula: high_cholesterol ~ age + sex + ethnicity
purpose: explain
sampling_weights: weight
strata: stratum
cluster: psu
labels:
  high_cholesterol: high cholesterol
title: High cholesterol in a national survey
note: >-
  A stratified sample of clusters, with unequal weights. The intervals follow that design. Data from NHANES 2009–2010.
