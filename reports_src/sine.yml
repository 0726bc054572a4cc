example: sine
formula: y ~ x
title: A straight line through a sine wave
note: >-
  Two cycles of a sine wave with noise of SD 0.25. The linearity check finds the wave, and its remedy finds how much
  freedom the curve needs. diagnostics.polynomial_degree(result, "x") shows what each degree of a polynomial adds.
