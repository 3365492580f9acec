# R spends half of a small fit on labels and tables for printing. These definitions run R's own
# code for every number, and skip only that formatting.

# Returns the function `name` of stats, in which the functions in `...` replace those that it calls.
replace_callees <- function(name, ...) {
  original <- asNamespace("stats")[[name]]
  environment(original) <- list2env(list(...), parent = environment(original))
  original
}

# anova() of an lm, as a matrix. It is a vector if it has only the row of the residuals.
compute_anova_matrix <- replace_callees(
  "anova.lm", data.frame = cbind, structure = function(table, ...) table
)

# confint() of an lm that has its `covariance` attached, without column names.
compute_t_intervals <- replace_callees(
  "confint.lm",
  vcov = function(fit) fit$covariance,
  .format_perc = function(...) NULL,
  format.perc = function(...) NULL
)

# lm.influence(), of which only `hat` may be used: it sorts the residuals for its other results.
compute_leverage <- replace_callees("lm.influence", median = function(values) 0)

# residuals() of a glm, for a `type` that is spelt in full. pmax.int() copies no row names.
compute_glm_residuals <- replace_callees("residuals.glm", match.arg = identity, pmax = pmax.int)

# summary() of a glm, without its deviance residuals.
compute_glm_summary <- replace_callees("summary.glm", residuals = function(...) NULL)

# glm.fit() without row names, which each iteration would subset several times. The family has no
# class meanwhile, because `$` would search for a method.
fit_glm_matrix <- function(x, y, ..., family) {
  dimnames(x) <- list(NULL, dimnames(x)[[2]])
  if (is.matrix(y)) dimnames(y) <- NULL else names(y) <- NULL
  fit <- glm.fit(x, y, ..., family = unclass(family))
  fit$family <- family
  fit
}

fit_glm_formula <- replace_callees("glm", glm.fit = fit_glm_matrix)

# Returns `family`, in which the inverse of a log link copies no attributes at each iteration.
accelerate_family <- function(family) {
  if (family$link == "log") {
    scope <- list2env(list(pmax = pmax.int), parent = environment(family$linkinv))
    environment(family$linkinv) <- environment(family$mu.eta) <- scope
  }
  family
}

# model.frame() and model.matrix() deparse each variable, and most variables are plain names.
local({
  namespace <- asNamespace("stats")
  deparse_call <- namespace$deparse2
  if (is.function(deparse_call)) {
    unlockBinding("deparse2", namespace)
    namespace$deparse2 <- function(x) if (is.symbol(x)) as.character(x) else deparse_call(x)
  }
})
