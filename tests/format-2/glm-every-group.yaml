# Files in this directory represent users' recordings of format 2. Never edit or record them again.
data:
  y: [4.1, 5.9, 5.2, 8.8, 7.4, 11.3, 9.6, 13.1, 12.2, 16.4, NA, 18.7]
  k: [3, 0, 9, 2, 14, 4, 21, 6, 30, 8, 11, 44]
  x: [1.2, 2, 2.9, 3.7, 4.1, 5.6, 6.3, 7, 8.4, 9.1, 9.8, 11.5]
  g: [lo, hi, lo, hi, hi, lo, lo, hi, lo, hi, lo, hi]
  site: [a, a, a, b, b, b, c, c, c, d, d, d]
formula: k ~ x + g
family: negative.binomial
start: [1, 0.2, 0]
versus: k ~ x
vcov: HC3
predict: {x: [2.5, 5], g: [lo, hi]}
also: [all, correlations, robust_correlations]
