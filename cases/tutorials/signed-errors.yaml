name: Signed errors
about: Errors of opposite sign cancel in a plain average, but their squares add up.
source: A lesson on mean squared error for SOA Exam PA
observed: [-2, 4]
predicted: 0
expect:
  mse: 10
