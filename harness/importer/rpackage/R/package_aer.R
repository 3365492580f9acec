# AER

# Cameron and Trivedi's test: the variance is the mean plus a multiple of it, or of its square.
handle_dispersion_test <- function(frame, test) {
  fit_id <- require_fit_id(frame$object)
  y <- get_fit(fit_id)$y
  build_test <- function(power) {
    function(lookup) {
      means <- lookup(get_results(fit_id), "fitted")
      excess <- ((y - means)^2 - y) / means
      x <- means^power
      slope <- sum(x * excess) / sum(x^2)
      z <- slope / sqrt(sum((excess - slope * x)^2) / (length(y) - 1) / sum(x^2))
      c(slope, slope + 1, z, pnorm(c(z, -z)), 2 * pnorm(-abs(z)))
    }
  }
  register_derived_statistics(fit_id, function() lapply(0:1, build_test))
}

register_function_hook("AER", "dispersiontest", handle_dispersion_test)
