# confint(). The methods are hooked, because a package may define its own generic.

# `prefix` starts the names of the statistics.
register_intervals <- function(frame, table, prefix) {
  fit <- get_entry_value(frame, "fit")
  fit_id <- require_fit_id(fit)
  if (is.null(dim(table))) table <- matrix(table, 1, dimnames = list(names(coef(fit)[frame$parm])))
  candidates <- build_interval_candidates(prefix, table)
  bounds <- register_candidates(fit_id, "confint", candidates, list(level = frame$level))
  # Odds ratios and rate ratios.
  register_derived_candidates(fit_id, "", function() {
    lapply(paste0(prefix, c("_low", "_high")), function(statistic) {
      new_derived_candidate(function(lookup) exp(lookup(bounds, statistic)))
    })
  })
}

handle_wald_intervals <- function(frame, table) register_intervals(frame, table, "conf")

handle_profile_intervals <- function(frame, table) register_intervals(frame, table, "profile")

register_function_hook(
  "stats", c("confint.lm", "confint.default"), handle_wald_intervals, alist(fit = object)
)
register_function_hook("stats", "confint.glm", handle_profile_intervals, alist(fit = object))
# Before R 4.4, the method is in MASS.
register_function_hook("MASS", "confint.glm", handle_profile_intervals, alist(fit = object))
