name: Cross-validated MSE
about: Leave-one-out and three-fold MSE. Both exceed the MSE on the training rows.
data:
  y: [4.1, 5.9, 5.2, 8.8, 7.4, 11.3, 9.6, 13.1, 12.2, 16.4, 13.9, 18.7]
  x: [1.2, 2, 2.9, 3.7, 4.1, 5.6, 6.3, 7, 8.4, 9.1, 9.8, 11.5]
formula: y ~ x
folds: [1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3]
expect:
  loocv_mse: 2.098250408
  cv_mse: 1.72143838
