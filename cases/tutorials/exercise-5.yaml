name: Exercise 5
about: Only the errors are given, so each outcome is set to 0 and each prediction to minus its error.
source: A lesson on mean squared error for SOA Exam PA
observed: [0, 0, 0, 0]
predicted:
  A: [2, -2, 0, -2]
  B: [0, 0, 4, 0]
expect:
  mse: {A: 3, B: 4}
  residuals: {A: [-2, 2, 0, 2], B: [0, 0, -4, 0]}
