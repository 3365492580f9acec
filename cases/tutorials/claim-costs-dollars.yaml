name: Claim costs in dollars
about: The same claims in a unit 1,000 times smaller, so the MSE is 1,000,000 times larger.
source: A lesson on mean squared error for SOA Exam PA
units: dollars
observed: [100000, 120000, 80000, 150000]
predicted: [110000, 100000, 90000, 130000]
expect:
  mse: 250000000
