name: Exercise 3
about: Three equal outcomes, where the largest miss gives four fifths of the SSE.
source: A lesson on mean squared error for SOA Exam PA
units: dollars
observed: [100, 100, 100]
predicted: [95, 100, 110]
expect:
  mse: 125/3
