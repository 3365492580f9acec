# Files in this folder stand for users' files of format 1. Never edit or record them again.
format: 1
name: Every key
about: A regression that uses each optional key.
source: Invented
units: g
data:
  y: [4.1, 5.9, 5.2, 8.8, 7.4, 11.3, 9.6, 13.1, 12.2, 16.4, NA, 18.7]
  x: [1.2, 2, 2.9, 3.7, 4.1, 5.6, 6.3, 7, 8.4, 9.1, 9.8, 11.5]
  g: [lo, hi, lo, hi, hi, lo, lo, hi, lo, hi, lo, hi]
  b: [true, false, false, true, false, true, true, false, false, true, true, false]
formula: y ~ I(x * 0.1) + g + b
weights: [1, 2, 0, 3, 1.5, 1, 4, 1, 2, 1, 0.5, 2.5]
offset: x / 2
subset: x > 1.5
tol: 1e-9
factors:
  g: {levels: [lo, hi], ordered: true, contrasts: [[-1], [2]]}
test: |
  y,x,g,b
  6,2.5,lo,TRUE
  10.1,5,hi,FALSE
folds: [1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3]
known: {engine: "absent:fit", statistics: [aic], reason: It does not count sigma.}
expect:
  n: 18/2
