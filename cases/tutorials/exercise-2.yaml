name: Exercise 2
about: Score four predictions. The MSE is in squared units.
source: A lesson on mean squared error for SOA Exam PA
units: thousand dollars
observed: [20, 25, 30, 35]
predicted: [18, 28, 30, 31]
expect:
  mse: 7.25
