# Files in this directory represent users' recordings of format 2. Never edit or record them again.
observed: [12, 14, 16, 18]
predicted: {A: [11, 15, 15, 19], B: 15}
also: mae
