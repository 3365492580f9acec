name: Gamma claim severity
about: Average claim sizes are positive and skewed. Each is weighted by the number of claims behind it.
source: Invented data.
units: dollars
data: |
  severity  claims  age     use
  2510      21      young   private
  2875      14      young   business
  3420      5       young   delivery
  1980      62      middle  private
  2330      48      middle  business
  2540      17      middle  delivery
  1735      39      older   private
  2160      22      older   business
  2205      6       older   delivery
formula: severity ~ age + use
family: Gamma(link = "log")
weights: claims
factors:
  age: [young, middle, older]
  use: [private, business, delivery]
expect: {df_residual: 4}
