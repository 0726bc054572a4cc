example: indomethacin
formula: outcome ~ C(rx, ref="placebo") + risk + age + gender
focus: rx
labels:
  outcome: pancreatitis
  rx: treatment
  risk: risk score
title: A trial of indomethacin
note: >-
  Patients were randomised, so adjustment is there for precision. Data from Elmunzer et al. (2012).
