name: Leaf weight on thickness
about: A fitted line uses up two degrees of freedom, so σ² is estimated by SSE / 8 and not SSE / 10.
source: A worked example on estimating σ² in regression
units: g
data:
  thickness: [5.5, 4.9, 6.8, 5.2, 5.7, 7, 3.6, 6.2, 4.4, 5.9]
  weight: [0.9, 1.1, 0.7, 0.8, 3, -1.7, 3.5, 0.1, 2.7, 1.2]
formula: weight ~ thickness
expect:
  residual_mse: 1.0123
  sse: 8.0981
  mse: 0.8098
  coefficients: {(Intercept): 7.5086, thickness: -1.1374}
