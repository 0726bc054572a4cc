example: traffic
formula: fatal ~ beertax + unemp + log(income) | state + year
exposure: pop
cluster: state
focus: beertax
labels:
  fatal: road deaths
  beertax: tax on a case of beer ($)
  unemp: unemployment (%)
title: Do beer taxes cut road deaths?
note: >-
  A panel of 48 US states from 1982 to 1988, with the effects of states and years absorbed. Data from Ruhm (1996), as
  used by Stock and Watson (2007).
