name: Best constant
about: A model with only an intercept predicts the mean, and no constant has a lower MSE.
source: A lesson on mean squared error for SOA Exam PA
data:
  y: [2, 4, 6]
formula: y ~ 1
expect:
  mse: 8/3
  coefficients: {(Intercept): 4}
