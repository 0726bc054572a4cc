example: housing
formula: Sat ~ Infl + Type + Cont
levels: [Low, Medium, High]
frequencies: Freq
title: Satisfaction with housing in Copenhagen
note: >-
  An ordered outcome, given as a table of counts: 72 rows stand for 1,681 residents. One odds ratio for each term is
  enough only if the odds are proportional. Data from Madsen (1976).
