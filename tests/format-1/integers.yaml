data: integers.csv
formula: y ~ factor(k) + I(x * 2L)
