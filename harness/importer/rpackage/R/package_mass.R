# MASS. See also model_negbin.R, stats_confint.R and stats_step.R.

get_printed_columns.glm.dose <- function(x) list(as.double(x), as.double(attr(x, "SE")))

# The dose at which the response has a given probability, and its error by the delta method.
handle_effective_dose <- function(frame, result) {
  fit_id <- require_fit_id(frame$obj)
  model_covariance <- get_last(list_reachable_covariances(fit_id))
  indices <- frame$cf
  doses_and_errors <- function(lookup) {
    line <- lookup_estimable(lookup, fit_id)[indices]
    doses <- (get_fit(fit_id)$family$linkfun(attr(result, "p")) - line[1]) / line[2]
    covariance <- model_covariance$formula(lookup)[indices, indices]
    c(doses, compute_delta_errors(cbind(1, doses) / line[2], covariance))
  }
  register_derived_statistics(fit_id, function() list(doses_and_errors))
}

register_function_hook("MASS", "dose.p", handle_effective_dose)
