# Dispatches a request to the file in models/ that registered the request's `kind`.

model_kinds <- new.env()

# Registers the kind of model `name`.
#
# `fit` is function(call_fitter, job) and returns the fitted model. call_fitter(fitter, ...) calls
# `fitter` with lm()'s formula, data, subset, weights, offset, na.action and contrasts, and `...`.
# The spec's fields are in job$request$settings. The result must behave like that of lm() or glm();
# fit_model_matrix() builds such a result from coefficients.
#
# `calculators` has a function(fit, job) for each group that the kind computes itself, by the
# group's name. Each returns a named list of numeric vectors, and replaces the shared calculator.
#
# `build_reply` is function(job), for a kind that also reports the results of R's default call.
register_model_kind <- function(name, fit, calculators = list(), build_reply = fit_and_compute) {
  model_kinds[[name]] <- list(fit = fit, calculators = calculators, build_reply = build_reply)
}

# Returns the registration of the kind `name`, and stops if there is none.
get_model_kind <- function(name) {
  if (is.null(name)) stop("the request has no `kind`", call. = FALSE)
  if (is.null(model_kinds[[name]])) {
    stop(sprintf("the R engine has no models/%s.R for %s models", name, name), call. = FALSE)
  }
  model_kinds[[name]]
}

# Returns the job for `request`: its decoded data, the formula and its scope, and the model's kind.
build_job <- function(request) {
  scope <- formula_scope(as.character(request$functions), text_as_factor(request$labels))
  job <- list(
    request = request,
    kind = get_model_kind(request[["kind"]]),
    data = decode_table(request$data, request$integers),
    scope = scope,
    formula = structure(str2lang(request$formula), class = "formula", .Environment = scope),
    contrasts = if (length(request$contrasts)) lapply(request$contrasts, decode_contrasts)
  )
  set_fit_mode(job, is_default = FALSE)
}

# Returns `job` with a `fit_on` that refits the model: as R's default call does if `is_default`,
# and otherwise to convergence.
set_fit_mode <- function(job, is_default) {
  job$is_default <- is_default
  job$fit_on <- function(data, rows) job$kind$fit(bind_fit_arguments(job, data, rows, NULL), job)
  job
}

# Returns call_fitter for `data`. `rows` are its indices in the request's data; NULL means all.
bind_fit_arguments <- function(job, data = job$data, rows = NULL,
                               subset = argument(job$request$subset)) {
  arguments <- list(
    formula = job$formula, data = quote(data), subset = subset,
    weights = argument(job$request$weights, rows), offset = argument(job$request$offset, rows),
    na.action = omit_missing, contrasts = job$contrasts
  )
  force(data)
  function(fitter, ...) eval(as.call(c(list(fitter), arguments, list(...))))
}

# Returns the fit of the model of `job` to the request's data.
fit_job <- function(job) job$kind$fit(bind_fit_arguments(job), job)

# Returns the fit of the `versus` model, in the same mode as `job`.
fit_versus_model <- function(job) {
  fit_job(set_fit_mode(build_job(job$request$versus), job$is_default))
}

# Returns the statistics of the groups `group_names`, packed in one vector because each R object
# costs rpy2 more time than a small fit costs R.
compute_statistics <- function(fit, job, group_names = job$request$groups) {
  delayedAssign("fit_summary", summarize_fit(fit))
  job$summary <- function() fit_summary
  values <- do.call(c, lapply(group_names, function(name) get_calculator(job, name)(fit, job)))
  list(
    names = paste(names(values), collapse = " "),
    sizes = as.double(lengths(values)),
    values = as.double(unlist(values, use.names = FALSE)),
    coefficients = as.character(names(fit$coefficients)),
    terms = as.character(unlist(lapply(values, attr, "terms")))
  )
}

# Returns summary(fit), without the parts that only printing needs.
summarize_fit <- function(fit) {
  if (class(fit)[1] == "glm") return(compute_glm_summary(unclass(fit)))
  # summary.lm() copies the names of the fitted values, which creates a string for every row.
  if (inherits(fit, "lm")) fit$fitted.values <- to_doubles(fit$fitted.values)
  summary(fit)
}

# Returns the kind's calculator for the group `group_name`, or else the shared one.
get_calculator <- function(job, group_name) {
  calculator <- job$kind$calculators[[group_name]]
  if (is.null(calculator)) calculator <- shared_calculators[[group_name]]
  if (is.null(calculator)) {
    template <- "the R engine has no calculator of the group `%s` for %s models"
    stop(sprintf(template, group_name, job$request$kind), call. = FALSE)
  }
  calculator
}

# The default `build_reply`: returns the requested statistics of the fitted model.
fit_and_compute <- function(job) {
  fit <- fit_job(job)
  compute_statistics(fit, job)
}

# Serves the task "fit".
fit_model <- function(request) {
  for (package in request$packages) {
    if (!requireNamespace(package, quietly = TRUE)) return(list(no_package = package))
  }
  job <- build_job(request)
  job$kind$build_reply(job)
}

# Serves the task "matrix": returns the model matrix, with its column names.
model_matrix <- function(request) {
  job <- build_job(request)
  frame <- build_model_frame(bind_fit_arguments(job))
  x <- model.matrix(terms(frame), frame, job$contrasts)
  list(names = as.character(colnames(x)), values = as.double(x))
}
