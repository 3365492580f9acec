name: Ozone on sun, wind and temperature
about: 42 of the 153 days lack a reading and are dropped.
data: datasets::airquality
formula: Ozone ~ Solar.R + Wind + Temp
source: New York State Department of Conservation and the National Weather Service, as shipped with R
units: ppb
expect:
  residual_mse: 448.6242096
  r_squared: 0.6058946
  coefficients:
    "(Intercept)": -64.34207893
    "Solar.R": 0.05982058997
    "Wind": -3.333591306
    "Temp": 1.652092911
