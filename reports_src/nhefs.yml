example: nhefs
formula: wt82_71 ~ qsmk + sex + age + race + C(education) + smokeintensity + smokeyrs + C(exercise) + C(active) + wt71
focus: qsmk
labels:
  wt82_71: weight gain (kg)
  qsmk: quit smoking
  smokeintensity: cigarettes a day
  smokeyrs: years of smoking
  active: daily activity
  wt71: weight in 1971 (kg)
title: Does quitting smoking add weight?
note: >-
  The effect of one exposure, in a cohort followed from 1971 to 1982. The other predictors are there to adjust for.
  Data from the NHANES I follow-up study, as used by Hernán and Robins (2020).
