example: breast_cancer
target: diagnosis
title: Diagnosing breast tumours
note: >-
  Thirty measurements, many of them near copies of one another, separate 569 tumours completely. That is a sign of too
  many terms and not of a perfect test, as the errors on new rows show. Data from Wolberg, Street and Mangasarian.
