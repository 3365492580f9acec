data: datasets::PlantGrowth
formula: weight ~ group
