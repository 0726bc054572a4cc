example: usa_housing
target: Price
title: Synthetic house prices
note: These data were generated from a linear model, so this is what a sound fit looks like.
