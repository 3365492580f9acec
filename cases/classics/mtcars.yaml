name: Fuel use on weight, power and cylinders
about: An interaction of two numbers, and a number used as a factor.
data: datasets::mtcars
formula: mpg ~ wt * hp + factor(cyl)
source: Motor Trend (1974), as shipped with R
units: mpg
expect:
  residual_mse: 4.852118527
  r_squared: 0.8879664342
  coefficients:
    "(Intercept)": 47.33732893
    "wt": -7.30633653
    "hp": -0.1033311684
    "factor(cyl)6": -1.259072651
    "factor(cyl)8": -1.454339288
    "wt:hp": 0.02395120974
