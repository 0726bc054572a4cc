example: anscombe
formula: y ~ x
by: set
title: Anscombe's quartet
note: >-
  Anscombe (1973) made four sets of eleven points with the same fitted line and the same R². Only the first suits
  that line: the second is a curve, the third has one bad row, and in the fourth one row decides the slope.
