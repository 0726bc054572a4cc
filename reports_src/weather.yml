example: weather
target: RainTomorrow
predictors: [Humidity3pm, Pressure3pm, WindGustSpeed, Rainfall]
order: Date
cluster: Location
title: "Rain tomorrow in Australia: time and place"
note: >-
  Without the leak. The rows are days at weather stations, so they are not independent, and an honest test predicts
  later days from earlier ones. Data from the Australian Bureau of Meteorology.
