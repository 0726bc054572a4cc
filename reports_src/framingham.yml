example: framingham
target: TenYearCHD
title: Ten-year risk of heart disease in Framingham
note: >-
  The accuracy trap. The model is sound and ranks people usefully, yet its accuracy is about that of saying that nobody
  falls ill, and at the usual threshold it misses most who do. Data from the Framingham Heart Study.
