# Files in this directory represent users' recordings of format 2. Never edit or record them again.
data: datasets::cars
formula: dist ~ speed
family: tweedie(1.5, 0)
