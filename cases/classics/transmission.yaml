name: Logistic regression
about: Whether a car has a manual gearbox, from its weight and power.
source: R's mtcars data (Motor Trend 1974); the expected values are what R 4.5 prints.
data: datasets::mtcars
formula: am ~ wt + hp
family: binomial
expect:
  coefficients: {wt: about -8.08348, hp: about 0.03626}
  std_errors: {wt: about 3.06868}
  deviance: about 10.059
