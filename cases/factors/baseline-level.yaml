about: A desktop R sorts control before Treated and Python sorts it after, so the effect changes sign.
data:
  y: [1, 4, 2, 6, 3, 5]
  g: [control, Treated, control, Treated, control, Treated]
formula: y ~ g
expect:
  coefficients: {(Intercept): 2, gTreated: 3}
