name: Warp breaks by wool and tension
about: A two-way layout. The levels L, M, H keep R's order, which is not alphabetical.
data: datasets::warpbreaks
formula: breaks ~ wool * tension
source: Tippett (1950), as shipped with R
expect:
  residual_mse: 119.6898148
  r_squared: 0.3777508564
  coefficients:
    "(Intercept)": 44.55555556
    "woolB": -16.33333333
    "tensionM": -20.55555556
    "tensionH": -20
    "woolB:tensionM": 21.11111111
    "woolB:tensionH": 10.55555556
