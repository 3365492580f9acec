name: Service counts, two models
about: Model B is exact twice, yet its one large miss outweighs the four small ones of model A.
source: A lesson on mean squared error for SOA Exam PA
observed: [12, 14, 16, 18]
predicted:
  A: [11, 15, 15, 19]
  B: [12, 13, 16, 23]
expect:
  mse: {A: 1, B: 6.5}
