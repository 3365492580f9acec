# Derived statistics: numbers that R's functions compute from the catalogue's statistics, such as an
# odds ratio in tidy().
#
# Each is a formula: a function of `lookup`, where `lookup(candidate_set, statistic)` returns a
# statistic's values. A replay passes a `lookup` that returns other values, or NA.

# The `lookup` that returns R's own values.
lookup_r_values <- function(candidate_set, statistic) get_candidate(candidate_set, statistic)$values

# Returns a `lookup(statistic)` for one candidate set.
bind_lookup <- function(lookup, candidate_set) function(statistic) lookup(candidate_set, statistic)

# Returns a candidate, or NULL if `formula` does not apply to the fit.
new_derived_candidate <- function(formula, keywords = NULL) {
  displayed <- try_or_default(as.double(formula(lookup_r_values)))
  if (length(displayed)) {
    list(statistic = "", displayed = displayed, keywords = keywords, formula = formula)
  }
}

# `build_candidates()` is called only if they are needed.
register_derived_candidates <- function(fit_id, keyword, build_candidates) {
  register_candidates(fit_id, keyword, build_candidates, is_derived = TRUE)
}

# For the results of a package's method, such as a Wald test. `build_formulas()` returns a list of
# formulas. `tolerance` is relative, and allows for the package's different order of operations.
# `is_requested` says that the method was seen to run, so that a match needs no keyword.
register_derived_statistics <- function(fit_id, build_formulas, is_requested = TRUE,
                                        tolerance = 1e-8) {
  register_derived_candidates(fit_id, "", function() {
    candidates <- Filter(Negate(is.null), lapply(build_formulas(), new_derived_candidate))
    lapply(candidates, c, tolerance = tolerance, is_requested = is_requested)
  })
}

replace_coefficients <- function(fit, values) {
  fit$coefficients[] <- values
  fit
}

# The coefficients of a fit that are not aliased.
lookup_estimable <- function(lookup, fit_id) {
  lookup(get_results(fit_id), "coefficients")[!is.na(get_fit(fit_id)$coefficients)]
}

# The deviance or residual sum of squares of each fit.
lookup_losses <- function(lookup, fit_ids) {
  vapply(fit_ids, function(id) lookup(get_results(id), get_loss_statistic(get_fit(id))), 0)
}
