# The fitted values.

groups$fitted <- function(fit, job) list(fitted = fitted(fit))
