about: "R 4.6 builds a glm's rstandard, rstudent and dffits on Pearson residuals, as statsmodels does; earlier versions start from deviance residuals. The engines follow the version of R in use."
data:
  y: [1, 4, 0, 5, 3, 9, 6, 2, 14, 11, 19, 16]
  x: [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 5.5, 6.0]
formula: y ~ x
family: poisson
also: [standardized_residuals, studentized_residuals, dffits]
