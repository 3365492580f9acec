name: Exercise 1
about: Score three predictions.
source: A lesson on mean squared error for SOA Exam PA
observed: [3, 5, 8]
predicted: [4, 4, 6]
expect:
  mse: 2
