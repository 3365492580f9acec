name: Employment on six collinear series
about: The classic test of a regression program's accuracy.
data: datasets::longley
formula: Employed ~ .
source: Longley (1967), as shipped with R
expect:
  residual_mse: 0.09293600617
  r_squared: 0.9954790046
  coefficients:
    "(Intercept)": -3482.258635
    "GNP.deflator": 0.01506187227
    "GNP": -0.03581917929
    "Unemployed": -0.02020229804
    "Armed.Forces": -0.01033226867
    "Population": -0.05110410565
    "Year": 1.829151465
