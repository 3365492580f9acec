# The generalised linear model, both as R's default call fits it and at convergence.

# Returns the fit in the mode of `job`. A failure to converge has the class "cannot_refit".
fit_glm <- function(call_fitter, job) {
  if (job$is_default) return(default_glm(job$request, call_fitter))
  tryCatch(
    converge_glm(suppressWarnings(default_glm(job$request, call_fitter)), job),
    error = function(error) stop(errorCondition(conditionMessage(error), class = "cannot_refit"))
  )
}

shared_families <- new.env()

# Returns the family object for `settings`. It is constant, so the requests share it.
get_shared_family <- function(settings) {
  key <- paste(settings$name, settings$link)
  shared <- shared_families[[key]]
  if (!identical(shared$settings, settings)) {
    shared <- list(settings = settings, family = accelerate_family(family_of(settings)))
    shared_families[[key]] <- shared
  }
  shared$family
}

# Returns `default_fit` iterated to convergence.
converge_glm <- function(default_fit, job) {
  suppressWarnings(converged_glm(default_fit, job$request$family))
}

# Returns the reply for a fit that failed with `message`. `key` locates the error in the case file.
build_glm_failure <- function(message) {
  hint <- "give `start`, a first guess at each coefficient, or choose another link"
  list(cannot_fit = message, hint = hint, key = "family")
}

# Returns the statistics at convergence, and under `as_printed` those of the default call.
build_glm_reply <- function(job) {
  call_fitter <- bind_fit_arguments(job)
  log <- new.env()
  record_warning <- function(condition) {
    log$warnings <- c(log$warnings, conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
  fit <- tryCatch(
    {
      default_fit <- withCallingHandlers(
        default_glm(job$request, call_fitter),
        warning = record_warning
      )
      converge_glm(default_fit, job)
    },
    error = identity
  )
  if (inherits(fit, "error")) return(build_glm_failure(conditionMessage(fit)))
  reply <- tryCatch(
    compute_statistics(fit, job),
    cannot_refit = identity, cannot_fit_versus = identity
  )
  if (inherits(reply, "cannot_fit_versus")) {
    message <- paste("for `versus`,", conditionMessage(reply))
    hint <- "make that model the `formula`, with `start`"
    return(list(cannot_fit = message, hint = hint, key = "versus"))
  }
  if (inherits(reply, "error")) {
    return(build_glm_failure(paste("in a refit, such as a fold's:", conditionMessage(reply))))
  }
  # R's other functions can reject a default fit that has diverged.
  default_job <- set_fit_mode(job, is_default = TRUE)
  reply$as_printed <- tryCatch(
    compute_statistics(default_fit, default_job),
    error = function(error) compute_statistics(default_fit, default_job, "errors")
  )
  reply$default_call <- compute_default_call(default_fit, default_job)
  reply$fit_warnings <- as.character(unique(log$warnings))
  reply
}

register_model_kind("glm", fit_glm, calculators = groups, build_reply = build_glm_reply)
