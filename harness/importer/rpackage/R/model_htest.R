# Class "htest": the classical tests of stats. Each is captured in the function that computes it,
# which a formula method also calls.

# By hooked function, the arguments that hold its data and then those that a case takes.
htest_parameters <- list(
  t.test.default = c("x y paired", "alternative mu var.equal conf.level"),
  wilcox.test.default = c(
    "x y paired", "alternative mu exact correct conf.int conf.level tol.root digits.rank"
  ),
  shapiro.test = c("x", ""),
  var.test.default = c("x y", "ratio alternative conf.level"),
  oneway.test = c("", "var.equal"),
  kruskal.test.default = c("x g", ""),
  bartlett.test.default = c("x g", ""),
  cor.test.default = c("x y", "alternative method exact conf.level continuity"),
  chisq.test = c("x y", "correct p rescale.p"),
  fisher.test = c("x y", "or alternative conf.int conf.level"),
  mcnemar.test = c("x y", "correct"),
  prop.test = c("x n", "p alternative conf.level correct"),
  binom.test = c("x n", "p alternative conf.level")
)
max_examined_skipped_tests <- 200
htest_flags <- c("var.equal", "exact", "correct", "conf.int", "continuity", "rescale.p")
# By a word in the test's title.
unverifiable_htests <- c(
  simulated = "a simulated p-value depends on R's random numbers, so it has no exact value",
  hybrid = "a hybrid p-value depends on the path of R's algorithm, so it has no exact value"
)

# Other functions return this class too, such as ks.test() and lmtest::bptest().
is_model.htest <- function(x) !is.null(get_indexed_ids(get_fit_signature(x)))

# A formula method changes only the names.
get_fit_signature.htest <- function(fit) {
  values <- unlist(fit[c("statistic", "p.value", "estimate", "conf.int")], use.names = FALSE)
  list(coefficients = if (is.numeric(values)) values, method = fit$method)
}

get_unsupported_reason.htest <- function(fit) {
  reasons <- unverifiable_htests[vapply(names(unverifiable_htests), grepl, NA, fit$method)]
  if (length(reasons)) reasons[[1]]
}

extract_pieces.htest <- function(x, keyword) {
  if (!is_model(x)) return(build_pieces(c(x$statistic, x$p.value, x$estimate, x$conf.int), "test"))
  extract_fields(x, c("p.value", "statistic", "parameter", "estimate", "conf.int"))
}

register_fit_candidates.htest <- function(fit, record) {
  results <- record$results <- register_candidates(record$id, "tidy", list(
    new_candidate("p_value", unname(fit$p.value), "p.value"),
    new_candidate("statistic", unname(fit$statistic), "statistic"),
    new_candidate("parameter", unname(fit$parameter), "parameter"),
    new_candidate("estimate", unname(fit$estimate), "estimate"),
    new_candidate("interval_low", unname(fit$conf.int[1]), "conf.int"),
    new_candidate("interval_high", unname(fit$conf.int[2]), "conf.int")
  ))
  if (is.null(fit$stderr)) return()
  # broom shows the difference of a t test's two means.
  effect <- function(lookup) sum(lookup(results, "estimate") * c(1, -1)[seq_along(fit$estimate)])
  error <- function(lookup) (effect(lookup) - fit$null.value) / lookup(results, "statistic")
  register_derived_statistics(record$id, function() c(effect, error))
}

# The data of a default method ----

# The name for the column that holds the argument `code`, such as "mpg" for mtcars$mpg.
get_argument_label <- function(code, default) {
  label <- if (is.name(code)) as.character(code) else if (is.call(code)) get_extracted_name(code)
  if (isTRUE(label == make.names(label)) && !startsWith(label, "..")) label else default
}

build_level_factor <- function(indices, labels) {
  if (is.null(labels) || !all(nzchar(labels), !is.na(labels))) labels <- seq_len(max(indices))
  factor(indices, seq_along(labels), make.unique(as.character(labels)))
}

# Each function below returns a `formula` as text, and its `data`.
arrange_groups <- function(samples) {
  if (any(vapply(samples, is.list, NA))) stop_unsupported("its samples are models or tables")
  group <- build_level_factor(rep(seq_along(samples), lengths(samples)), names(samples))
  list(formula = "value ~ group", data = list(value = as.double(unlist(samples)), group = group))
}

arrange_counts <- function(counts) {
  if (!is.matrix(counts)) {
    level <- build_level_factor(seq_along(counts), names(counts))
    return(list(formula = "count ~ level", data = list(level = level, count = as.double(counts))))
  }
  list(formula = "count ~ row + column", data = list(
    row = build_level_factor(c(row(counts)), rownames(counts)),
    column = build_level_factor(c(col(counts)), colnames(counts)), count = as.double(counts)
  ))
}

arrange_table <- function(name, x, y) {
  if (is.data.frame(x)) x <- as.matrix(x)
  if (is.matrix(x) && min(dim(x)) == 1 && name == "chisq.test") x <- as.vector(x)
  if (is.matrix(x) || is.null(y)) return(arrange_counts(x))
  is_complete <- complete.cases(x, y)
  to_factor <- if (name == "chisq.test") factor else as.factor
  arrange_counts(table(to_factor(x[is_complete]), to_factor(y[is_complete])))
}

arrange_successes <- function(name, x, n) {
  is_table <- is.matrix(x) || (length(x) == 2 && (name == "binom.test" || is.table(x)))
  counts <- if (is_table) x else cbind(success = c(x), failure = c(n) - c(x))
  if (name == "binom.test") counts <- round(counts)
  arrange_counts(if (length(counts) == 2) drop(counts) else na.omit(counts))
}

# `inputs` has the values of the arguments that hold the data, and `call` their code.
arrange_htest_data <- function(name, inputs, call) {
  x <- inputs[["x"]]
  if (name %in% c("prop.test", "binom.test")) return(arrange_successes(name, x, inputs$n))
  if (name %in% c("chisq.test", "fisher.test", "mcnemar.test")) {
    return(arrange_table(name, x, inputs$y))
  }
  if (name %in% c("kruskal.test", "bartlett.test")) {
    return(arrange_groups(if (is.list(x)) x else split(x, inputs$g, drop = TRUE)))
  }
  if (is.list(x) && !is.data.frame(x)) stop_unsupported("its samples are models")
  samples <- lapply(inputs[intersect(c("x", "y"), names(inputs))], \(each) as.double(unlist(each)))
  labels <- vapply(names(samples), function(key) get_argument_label(call[[key]], key), "")
  if (!anyDuplicated(labels)) names(samples) <- labels
  is_paired <- isTRUE(as.logical(inputs$paired))
  if (length(samples) == 2 && !is_paired && name != "cor.test") return(arrange_groups(samples))
  template <- if (is_paired) "Pair(%s, %s) ~ 1" else c("%s ~ 1", "~ %s + %s")[length(samples)]
  list(formula = do.call(sprintf, as.list(c(template, names(samples)))), data = samples)
}

# Capture ----

# The case's `htest`: a call to `name` with the `arguments` that the script gave.
format_htest_call <- function(name, arguments) {
  simplify <- function(value, key) {
    # From R 4.6, a number counts the Edgeworth terms that follow the continuity correction.
    is_term_count <- name == "wilcox.test" && key == "correct" && getRversion() >= "4.6"
    if (is_term_count && is.numeric(value)) return(if (value == 0) TRUE else value)
    if (key %in% htest_flags) return(as.logical(value))
    if (is.character(value)) value[[1]] else as.double(value)
  }
  call <- as.call(c(as.name(name), Map(simplify, arguments, names(arguments))))
  deparse1(call, control = "digits17")
}

# `entry` has the hook's entry values. `model_frame` is NULL unless the test was given a formula.
describe_htest <- function(fit, name, entry, model_frame) {
  if (is.null(model_frame)) {
    arranged <- arrange_htest_data(name, entry$inputs, entry$call)
    data <- list2DF(arranged$data)
    model <- model.frame(as.formula(arranged$formula, asNamespace("stats")), data, na.action = NULL)
    model_frame <- list(model = model, data = data, variables = unname(as.list(model)))
  }
  if (name == "chisq.test" && is.matrix(fit$observed)) entry$arguments$p <- NULL
  describe_formula_fit(list(terms = attr(model_frame$model, "terms")), model_frame, list(
    kind = "htest", call = format_htest_call(name, entry$arguments), title = trimws(fit$method),
    has_default_steps = TRUE, results = list(statistic = fit$statistic, p_value = fit$p.value)
  ))
}

capture_htest <- function(frame, fit, name) {
  # A simulation may run a test 100,000 times, so past this count its calls are only counted.
  counts <- session$statement$skipped_fit_counts
  if (session$statement$has_lost_fits && sum(unlist(counts)) >= max_examined_skipped_tests) {
    session$statement$skipped_fit_counts[[1]] <- counts[[1]] + 1
    return()
  }
  entry <- lapply(setNames(nm = c("inputs", "arguments", "call")), get_entry_value, frame = frame)
  entry[1:2] <- lapply(entry[1:2], Filter, f = Negate(is.null))
  is_frame_of <- function(index, function_name) {
    index > 0 && identical(sys.function(index), asNamespace("stats")[[function_name]])
  }
  # Between a formula method and the default one are the generic, and perhaps do.call().
  index <- get_frame_index(frame)
  formula_index <- Find(function(each) is_frame_of(each, paste0(name, ".formula")), index - 2:3)
  model_frame <- if (length(formula_index) || name == "oneway.test") session$last_model_frame
  index <- min(index, formula_index)
  if (!is_frame_of(index, name) && is_frame_of(index - 1, name)) index <- index - 1
  call <- as.call(c(as.name(name), as.list(sys.call(index))[-1]))
  enclosing <- find_enclosing_function(sys.frame(index))
  capture_fit(fit, call, enclosing, function() describe_htest(fit, name, entry, model_frame))
  reason <- get_unsupported_reason(fit)
  if (!is.null(reason)) session$statement$unverified_reason <- reason
}

register_htest_hook <- function(function_name, parameters) {
  name <- sub(".default", "", function_name, fixed = TRUE)
  # The functions change their arguments, so each one that is not missing is read on entry.
  readers <- lapply(strsplit(parameters, " "), function(keys) {
    symbols <- lapply(setNames(nm = keys), as.name)
    as.call(c(list, lapply(symbols, function(key) bquote(if (!missing(.(key))) .(key)))))
  })
  register_fitters(name)
  register_function_hook(
    "stats", function_name, function(frame, fit) capture_htest(frame, fit, name),
    list(inputs = readers[[1]], arguments = readers[[2]], call = quote(match.call()))
  )
}

invisible(Map(register_htest_hook, names(htest_parameters), htest_parameters))

# A later statement that prints an unverifiable test has the same reason.
register_hook("before_statement", function(record) {
  reasons <- unlist(lapply(filter_lineage("makes_model"), `[[`, "unverified_reason"))
  reasons <- intersect(reasons, unverifiable_htests)
  if (length(reasons)) session$statement$unverified_reason <- reasons[[1]]
})
