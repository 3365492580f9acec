# margins and marginaleffects: average marginal effects.
#
# Both differentiate numerically, so their numbers are matched with a wide tolerance. Like any
# others, they must then agree with the reference values.

extract_pieces.margins <- function(x, keyword) {
  build_pieces(colMeans(as.data.frame(x)[startsWith(names(x), "dydx_")]))
}

extract_pieces.slopes <- function(x, keyword) {
  extract_fields(
    x, c("estimate", "std.error", "statistic", "p.value", "s.value", "conf.low", "conf.high")
  )
}

extract_pieces.comparisons <- extract_pieces.slopes

extract_pieces.predictions <- extract_pieces.slopes

# The model matrix of `data`, with the variable `name` set to `values`.
build_counterfactual_design <- function(fit, data, name, values) {
  data[[name]] <- values
  terms <- delete.response(fit$terms)
  model_frame <- model.frame(terms, data, xlev = fit$xlevels)
  model.matrix(terms, model_frame, fit$contrasts)[, !is.na(fit$coefficients), drop = FALSE]
}

# For each effect, the two model matrices that it compares, and the step size between them.
list_design_changes <- function(fit, data) {
  do.call(c, lapply(all.vars(delete.response(fit$terms)), function(name) {
    x <- data[[name]]
    build_change <- function(from, to, step_size = 1) {
      list(
        from = build_counterfactual_design(fit, data, name, from),
        to = build_counterfactual_design(fit, data, name, to), step_size = step_size
      )
    }
    step_size <- if (is.numeric(x)) sd(x) * 1e-4
    # This fails if the formula converts the variable to a factor.
    slope <- if (is.numeric(x)) {
      try_or_default(list(build_change(x - step_size / 2, x + step_size / 2, step_size)))
    }
    levels <- if (is.null(slope) || all(x %in% 0:1)) sort(unique(x))
    c(slope, lapply(seq_along(levels)[-1], function(index) build_change(levels[1], levels[index])))
  }))
}

build_marginal_effects <- function(record, covariances) {
  fit <- record$fit
  family <- get_family(fit)
  data <- get_all_vars(fit$terms, record$data)[rownames(fit$model), , drop = FALSE]
  changes <- list_design_changes(fit, data)
  # Returns a row for each effect. `average` takes a model matrix and its linear predictor.
  compute_slopes <- function(lookup, average) {
    coefficients <- lookup_estimable(lookup, record$id)
    evaluate <- function(x) average(x, drop(x %*% replace(coefficients, is.na(coefficients), 0)))
    slopes <- lapply(changes, function(change) {
      (evaluate(change$to) - evaluate(change$from)) / change$step_size
    })
    # The last term propagates NA.
    do.call(rbind, slopes) + 0 * sum(coefficients)
  }
  estimates <- function(lookup) {
    drop(compute_slopes(lookup, function(x, links) mean(family$linkinv(links))))
  }
  do.call(c, lapply(covariances, function(covariance) {
    errors <- function(lookup) {
      gradients <- compute_slopes(lookup, function(x, links) colMeans(x * family$mu.eta(links)))
      compute_delta_errors(gradients, covariance$formula(lookup))
    }
    s_values <- function(lookup) -log2(2 * pnorm(-abs(estimates(lookup) / errors(lookup))))
    c(build_inferences(estimates, errors, Inf, 0.95, seq_along(changes)), s_values)
  }))
}

handle_marginal_effects <- function(frame, result) {
  record <- get_fit_record(require_fit_id(get_entry_value(frame, "fit")))
  covariances <- list_reachable_covariances(record$id)
  build_formulas <- function() build_marginal_effects(record, covariances)
  register_derived_statistics(record$id, build_formulas, tolerance = 5e-4)
}

register_function_hook(
  "margins", c("margins.lm", "margins.glm"), handle_marginal_effects, alist(fit = model)
)
register_function_hook(
  "marginaleffects", "comparisons", handle_marginal_effects, alist(fit = model)
)
