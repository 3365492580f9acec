name: Hold-out MSE
about: New rows are predicted with the polynomial basis learnt from the training rows.
data:
  y: [4.1, 5.9, 5.2, 8.8, 7.4, 11.3, 9.6, 13.1, 12.2, 16.4, 13.9, 18.7]
  x: [1.2, 2, 2.9, 3.7, 4.1, 5.6, 6.3, 7, 8.4, 9.1, 9.8, 11.5]
formula: y ~ poly(x, 2)
test:
  y: [6, 10.1, 14.8, 17.2]
  x: [2.5, 5, 9.5, 12]
expect:
  test_mse: 0.8262474335
