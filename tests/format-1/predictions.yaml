observed: [12, 14, 16, 18]
predicted: {A: [11, 15, 15, 19], B: 15}
expect:
  mse: {A: 1, B: about 5.0}
