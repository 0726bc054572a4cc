example: heart
target: target
categorical: [cp, restecg, slope, ca, thal]
purpose: predict
title: Heart disease in Cleveland
note: >-
  Several categories are coded as numbers, and must be named as categories. In this copy, 1 appears to mean no disease.
  Data from Janosi, Steinbrunn, Pfisterer and Detrano.
