example: weather
target: RainTomorrow
predictors: [Humidity3pm, Pressure3pm, WindGustSpeed, Rainfall, RISK_MM]
title: "Rain tomorrow in Australia: the leak"
note: >-
  RISK_MM is tomorrow's rainfall, from which the outcome was made. With it any model looks perfect, and none could be
  used. Data from the Australian Bureau of Meteorology.
