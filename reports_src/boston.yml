example: boston
target: medv
title: House values in Boston
note: >-
  Harrison and Rubinfeld's (1978) census tracts. Values were capped at 50, and several capped tracts pull on the fit.
  The original has a column derived from the share of Black residents, built on the assumption that segregation
  raises prices. It is left out here.
