name: Claim costs
about: Four claims and their predictions. Each error is squared before the average is taken.
source: A lesson on mean squared error for SOA Exam PA
units: thousand dollars
observed: [100, 120, 80, 150]
predicted: [110, 100, 90, 130]
expect:
  mse: 250
  sse: 1000
