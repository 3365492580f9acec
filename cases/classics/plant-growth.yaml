name: Plant weight by treatment
about: A one-way analysis of variance.
data: datasets::PlantGrowth
formula: weight ~ group
source: Dobson (1983), as shipped with R
expect:
  residual_mse: 0.3885959259
  r_squared: 0.2641482968
  coefficients:
    "(Intercept)": 5.032
    "grouptrt1": -0.371
    "grouptrt2": 0.494
