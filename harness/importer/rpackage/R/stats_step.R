# drop1(), add1() and step(), and their equivalents in MASS.

# drop1() performs the type III tests, and shows each smaller model's deviance and AIC.
handle_term_deletions <- function(frame, table) {
  fit <- frame$object
  fit_id <- require_fit_id(fit)
  results <- get_results(fit_id)
  terms <- table[rownames(table) != "<none>", , drop = FALSE]
  is_glm <- inherits(fit, "glm")
  statistic <- if (is_glm) "type3_deviance" else "type3_ss"
  changes <- if (is_glm) {
    (get_column(terms, "^Deviance") - deviance(fit)) / summary(fit)$dispersion
  } else {
    get_column(terms, "^Sum of Sq")
  }
  # A case tests a glm's terms with chi-squared, on the fit's own dispersion.
  has_f <- any(startsWith(names(terms), "F"))
  uses_likelihood <- is_gaussian(fit) && !has_f
  is_standard <- !uses_likelihood && (!is_glm || !(has_f || isTRUE(frame$scale > 0)))
  tests <- register_candidates(fit_id, "anova", list(
    new_candidate(statistic, changes),
    if (is_standard) new_candidate("type3_f", get_column(terms, "^F")),
    if (is_standard) new_candidate("type3_p", get_column(terms, "^Pr"))
  ))
  dispersion <- build_dispersion_formula(frame$scale, fit_id)
  reductions <- function(lookup) {
    lookup(tests, statistic) * if (is_glm) lookup(results, "dispersion") else 1
  }
  losses <- function(lookup) {
    changes <- c(0, reductions(lookup))
    lookup_losses(lookup, fit_id) + changes
  }
  criteria <- build_deletion_criteria(fit_id, losses, dispersion, frame$k, terms$Df)
  register_derived_candidates(fit_id, "anova", function() {
    lapply(c(losses, criteria), new_derived_candidate)
  })
  if (is_standard) return()
  if (uses_likelihood) {
    ratios <- function(lookup) nobs(fit) * log(losses(lookup)[-1] / losses(lookup)[1])
    register_derived_statistics(fit_id, function() build_chi_squared_tests(ratios, terms$Df))
  }
  if (!is_glm) return()
  divisor <- if (has_f) build_dispersion_estimate(fit_id, "deviance") else dispersion
  register_scaled_tests(fit_id, reductions, terms$Df, divisor)
}

# A formula for the AIC column. `losses` is one for the deviances, the full model's first.
build_deletion_criteria <- function(fit_id, losses, dispersion, penalty, df) {
  fit <- get_fit(fit_id)
  results <- get_results(fit_id)
  function(lookup) {
    n <- lookup(results, "n")
    full_penalty <- penalty * extractAIC(fit)[1]
    saved_penalties <- penalty * c(0, df)
    scaled <- if (is_gaussian(fit)) {
      n * log(losses(lookup) / n)
    } else {
      losses(lookup) / dispersion(lookup)
    }
    if (!inherits(fit, "glm")) return(scaled + full_penalty - saved_penalties)
    # The AIC of glm.nb() counts theta as a parameter, and that of a search does not.
    aic <- lookup(results, "aic") - 2 * inherits(fit, "negbin")
    aic + full_penalty * (1 - 2 / penalty) + scaled - scaled[1] - saved_penalties
  }
}

# add1() keeps none of the larger models, so they are fitted again in order to be verified. In a
# search, that is deferred until the tables are known to have been printed.
handle_term_additions <- function(frame, table) {
  statement <- session$statement
  addition <- list(fit = frame$object, table = table, penalty = frame$k)
  statement$pending_additions <- c(statement$pending_additions, list(addition))
  if (!statement$is_searching) register_pending_additions()
}

register_pending_additions <- function() {
  statement <- session$statement
  additions <- statement$pending_additions
  statement$pending_additions <- NULL
  for (addition in additions) {
    fit <- addition$fit
    if (!length(find_fit_ids(fit))) next
    # This evaluates the script's call, whose variables may no longer exist.
    larger_ids <- try_or_default(vapply(rownames(addition$table)[-1], refit_with_term, 0, fit))
    if (is.null(larger_ids)) next
    register_additions(c(max(find_fit_ids(fit)), larger_ids), addition$table, addition$penalty)
  }
}

# Returns the id of `fit` with one more term.
refit_with_term <- function(term, fit) {
  call <- update(fit, paste("~ . +", term), evaluate = FALSE)
  larger <- eval(call, environment(fit$terms))
  if (!length(find_fit_ids(larger))) capture_refit(eval(call, environment(fit$terms)))
  fit_ids <- find_fit_ids(larger)
  if (!length(fit_ids)) stop_unsupported("the larger model was not captured")
  max(fit_ids)
}

# `fit_ids` has an id for each row of `table`.
register_additions <- function(fit_ids, table, penalty) {
  fit <- get_fit(fit_ids[1])
  # A case compares two models with F, unless the dispersion is fixed.
  is_standard <- has_fixed_dispersion(fit) != any(startsWith(names(table), "F"))
  for (row in setdiff(which(fit_ids > 0 & fit_ids[1] > 0 & is_standard), 1)) {
    statistic <- get_column(table[row, ], "^F|^LRT")
    register_nested_test(fit_ids[row], fit_ids[1], statistic, get_column(table[row, ], "^Pr"))
  }
  # The first fit may be in a batch, for which register_candidates() does nothing.
  build_candidates <- function() {
    lapply(build_addition_formulas(fit_ids, table$Df[-1], penalty), new_derived_candidate)
  }
  add_candidate_set(new_candidate_set(fit_ids[1], "anova", build_candidates, is_derived = TRUE))
}

build_addition_formulas <- function(fit_ids, df, penalty) {
  fit <- get_fit(fit_ids[1])
  is_glm <- inherits(fit, "glm")
  n <- nobs(fit)
  ranks <- vapply(fit_ids, function(id) get_fit(id)$rank, 0)
  df_residual <- n - ranks[-1]
  losses <- function(lookup) lookup_losses(lookup, fit_ids)
  reductions <- function(lookup) losses(lookup)[1] - losses(lookup)[-1]
  criteria <- function(lookup) {
    if (!is_glm) return(n * log(losses(lookup) / n) + penalty * ranks)
    vapply(fit_ids, function(id) lookup(get_results(id), "aic"), 0) + (penalty - 2) * ranks
  }
  variances <- function(lookup) losses(lookup)[-1] / df_residual
  dispersion <- build_dispersion_estimate(fit_ids[1], "dispersion")
  c(
    build_chi_squared_tests(function(lookup) n * log(losses(lookup)[1] / losses(lookup)[-1]), df),
    losses, criteria, build_scaled_tests(reductions, df, variances, df_residual),
    if (is_glm) build_scaled_tests(reductions, df, dispersion, df_residual)
  )
}

begin_search <- function() {
  run_guarded(record_unwrapped_output())
  session$statement$is_searching <- TRUE
}

# A search prints a table at each step. Its headings repeat the tables' AICs, except for the last.
handle_printed_table <- function(frame, table) {
  if (session$statement$is_searching) append_pieces(extract_pieces(table))
}

end_search <- function(frame, fit) {
  statement <- session$statement
  fit_id <- find_fit_id(fit)
  if (!is.na(fit_id)) statement$chosen_fit_id <- fit_id
  if (get_output_size() > statement$output_offset) {
    register_pending_additions()
    if (is.list(fit)) append_pieces(build_pieces(tail(fit$anova$AIC, 1), "anova"))
  }
  statement$output_offset <- get_output_size()
  statement$is_searching <- FALSE
  statement$pending_additions <- NULL
}

register_function_hook("stats", c("drop1.lm", "drop1.glm"), handle_term_deletions)
register_function_hook("MASS", c("dropterm.lm", "dropterm.glm"), handle_term_deletions)
register_function_hook("stats", c("add1.lm", "add1.glm"), handle_term_additions)
register_function_hook("MASS", c("addterm.lm", "addterm.glm"), handle_term_additions)
register_function_hook("stats", "step", end_search, entry_callback = begin_search)
register_function_hook("MASS", "stepAIC", end_search, entry_callback = begin_search)
register_function_hook("stats", "print.anova", handle_printed_table)
