name: Timber volume on girth and height
about: A power law, fitted on the log scale.
data: datasets::trees
formula: log(Volume) ~ log(Girth) + log(Height)
source: Ryan, Joiner and Ryan (1976), as shipped with R
expect:
  residual_mse: 0.006623691885
  r_squared: 0.9776783845
  coefficients:
    "(Intercept)": -6.631617126
    "log(Girth)": 1.98264991
    "log(Height)": 1.117123333
