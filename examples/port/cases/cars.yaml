data: datasets::cars
formula: dist ~ speed
