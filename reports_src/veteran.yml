example: veteran
formula: Surv(time, status) ~ trt + celltype + karno + age
focus: trt
labels:
  time: days
  trt: chemotherapy
  celltype: cell type
  karno: Karnofsky score
title: Does the test chemotherapy lengthen life?
note: >-
  A Cox model of a trial in 137 men with lung cancer, from the US Veterans Administration. Data from Kalbfleisch and
  Prentice (1980).
