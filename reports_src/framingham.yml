example: framingham
target: TenYearCHD
labels:
  TenYearCHD: heart disease in ten years
  currentSmoker: smokes
  cigsPerDay: cigarettes a day
  BPMeds: treated for blood pressure
  prevalentStroke: earlier stroke
  prevalentHyp: hypertension
  totChol: cholesterol (mg/dL)
  sysBP: systolic pressure (mmHg)
  diaBP: diastolic pressure (mmHg)
  heartRate: heart rate
title: Ten-year risk of heart disease in Framingham
note: >-
  The accuracy trap. The model is sound and ranks people usefully, yet its accuracy is about that of saying that nobody
  falls ill, and at the usual threshold it misses most who do. Data from the Framingham Heart Study.
