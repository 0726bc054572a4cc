example: boston
target: medv
labels:
  medv: home value ($1000s)
  crim: crime rate
  zn: land in large lots (%)
  indus: industrial land (%)
  chas: on the river
  nox: nitrogen oxides
  rm: rooms
  age: old homes (%)
  dis: distance to work
  rad: access to highways
  tax: tax rate
  ptratio: pupils per teacher
  lstat: lower status (%)
title: House values in Boston
note: >-
  Harrison and Rubinfeld's (1978) census tracts. Values were capped at 50, and several capped tracts pull on the fit.
  The original has a column derived from the share of Black residents, built on the assumption that segregation
  raises prices. It is left out here.
