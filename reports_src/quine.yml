example: quine
target: Days
family: poisson
title: Days absent from school
note: >-
  The counts vary far more than a Poisson model allows, so its p-values are much too small. The negative binomial
  model shows which of its findings are left. Data from Quine, in Aitkin (1978).
