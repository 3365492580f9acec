# Files in this directory represent users' recordings of format 2. Never edit or record them again.
data:
  y: [4.1, 5.9, 5.2, 8.8, 7.4, 11.3, 9.6, 13.1, 12.2, 16.4, NA, 18.7]
  k: [3, 0, 9, 2, 14, 4, 21, 6, 30, 8, 11, 44]
  x: [1.2, 2, 2.9, 3.7, 4.1, 5.6, 6.3, 7, 8.4, 9.1, 9.8, 11.5]
  g: [lo, hi, lo, hi, hi, lo, lo, hi, lo, hi, lo, hi]
  site: [a, a, a, b, b, b, c, c, c, d, d, d]
formula: y ~ x + g
weights: [1, 2, 1, 3, 1.5, 1, 4, 1, 2, 1, 0.5, 2.5]
versus: y ~ x
vcov: {type: HC1, cluster: site}
level: 0.9
predict: {x: [2.5, 5], g: [lo, hi]}
test: {y: [6, 10.1], x: [2.5, 5], g: [lo, hi]}
folds: [1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3]
also: [all, correlations, robust_correlations]
