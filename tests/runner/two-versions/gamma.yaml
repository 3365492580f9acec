# Recorded with R 4.5 and with R 4.6. The inverse link decreases, which gives dffits its sign in 4.6.
data:
  y: [7.4, 8.5, 4.7, 2.0, 7.6, 2.3, 0.4, 3.6]
  x: [2.3, 3.4, 0.6, 0.8, 1.5, 0.3, 1.6, 1.8]
formula: y ~ x
family: Gamma
