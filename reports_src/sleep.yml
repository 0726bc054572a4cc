example: sleep
formula: Reaction ~ Days + (1 | Subject)
focus: Days
labels:
  Reaction: reaction time (ms)
  Days: days of short sleep
title: Does lack of sleep slow reactions?
note: >-
  A mixed model of 18 people, each measured on ten days. It gives all of them one slope, which is the commonest fault
  of such models. Data from Belenky et al. (2003).
