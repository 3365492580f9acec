name: A constant that is not the mean
about: Predicting 3 where the mean is 4 adds the squared distance, 1, to the MSE.
source: A lesson on mean squared error for SOA Exam PA
observed: [2, 4, 6]
predicted: 3
expect:
  mse: 11/3
