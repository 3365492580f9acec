name: Poisson claim counts with exposure
about: Claims are counts, and the number of policy holders is their exposure, so its log is an offset.
source: MASS's Insurance data (Baxter, Coutts and Ross 1980); the expected values are what R 4.5 prints.
data: MASS::Insurance
formula: Claims ~ District + Group + Age + offset(log(Holders))
family: poisson
expect:
  deviance: about 51.42
  df_residual: 54
  aic: about 388.74
