name: Stopping distance on speed
about: The first regression of many courses.
data: datasets::cars
formula: dist ~ speed
source: Ezekiel (1930), as shipped with R
units: ft
expect:
  residual_mse: 236.5316886
  r_squared: 0.6510793808
  coefficients:
    "(Intercept)": -17.57909489
    "speed": 3.932408759
