name: Exercise 4
about: Find the constant with the lowest MSE, and that MSE.
source: A lesson on mean squared error for SOA Exam PA
data:
  y: [1, 3, 8]
formula: y ~ 1
expect:
  mse: 26/3
  coefficients: {(Intercept): 4}
