# Class "negbin", from MASS::glm.nb(), where it differs from "glm".

register_fitters("glm.nb")
register_function_hook("MASS", "glm.nb", function(frame, fit) capture_lm(frame, fit))
register_function_hook(
  "MASS", "anova.negbin", function(frame, table) handle_anova(frame, table), alist(fit = object)
)

has_fixed_dispersion.negbin <- function(fit) TRUE

describe_family.negbin <- function(fit) sprintf('negative.binomial(link = "%s")', fit$family$link)

extract_pieces.negbin <- function(x, keyword) extract_pieces.glm(x, keyword)

extract_pieces.summary.negbin <- function(x, keyword) {
  c(extract_pieces.summary.glm(x, keyword), extract_fields(x, c("theta", "SE.theta", "twologlik")))
}

build_derived_candidates.negbin <- function(fit, results) {
  c(NextMethod(), list(derive_from_results(results, build_theta_error(fit, results))))
}

# The standard error of theta, from the observed information. R computes it before its last
# iteration, so the two need agree only to four decimals, and the formula keeps their ratio.
build_theta_error <- function(fit, results) {
  compute_error <- function(value) {
    theta <- value("theta")
    means <- value("fitted")
    information <- trigamma(theta) - trigamma(theta + fit$y) - means / (theta * (theta + means)) +
      (means - fit$y) / (theta + means)^2
    sum(fit$prior.weights * information)^-0.5
  }
  error <- compute_error(bind_lookup(lookup_r_values, results))
  is_consistent <- isTRUE(abs(error - fit$SE.theta) < 5e-5 * min(1, 10 * error))
  function(value) if (is_consistent) fit$SE.theta * (compute_error(value) / error)
}
