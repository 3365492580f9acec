# Wrappers for R's printing, formatting and averaging functions. Each `wrap_` function takes the
# original, and returns a function that behaves the same and records its arguments.

get_argument_codes <- function(...) as.list(substitute(list(...)))[-1]

wrap_print <- function(original) {
  function(x, ...) record_printing(list(x), original(x, ...), list(substitute(x)), parent.frame())
}

wrap_write_lines <- function(original) {
  function(text, ...) record_printing(list(text), original(text, ...))
}

wrap_cat <- function(original) {
  function(...) record_printing(list(...), original(...), get_argument_codes(...), parent.frame())
}

wrap_message <- function(original) {
  function(...) {
    original(...)
    record_displayed_values(list(...), get_argument_codes(...), parent.frame())
    invisible()
  }
}

wrap_text_builder <- function(original) {
  function(...) {
    text <- original(...)
    if (depends_on_model()) {
      frame <- parent.frame()
      values <- list(...)
      run_guarded(record_formatted_text(text, values, get_argument_codes(...), frame))
    }
    text
  }
}

wrap_rounder <- function(original) {
  function(x, ...) {
    rounded <- original(x, ...)
    if (depends_on_model()) run_guarded(record_rounding(x, rounded))
    rounded
  }
}

wrap_aggregator <- function(original) {
  function(...) {
    value <- original(...)
    is_checked <- depends_on_model() && ...length() &&
      session$statement$score_attempt_count < max_score_attempts
    if (is_checked && (is.numeric(..1) || is.logical(..1))) {
      frame <- parent.frame()
      run_guarded(detect_score(..1, get_argument_codes(...)[[1]], frame, !is.primitive(original)))
    }
    value
  }
}

wrapper_factories <- list(
  print = wrap_print, writeLines = wrap_write_lines, cat = wrap_cat, message = wrap_message,
  paste = wrap_text_builder, paste0 = wrap_text_builder, sprintf = wrap_text_builder,
  format = wrap_text_builder, formatC = wrap_text_builder, format.pval = wrap_text_builder,
  prettyNum = wrap_text_builder, toString = wrap_text_builder, round = wrap_rounder,
  signif = wrap_rounder, mean = wrap_aggregator, sum = wrap_aggregator
)

build_wrapper <- function(name, original) do.call(wrapper_factories[[name]], list(original))

# The script finds the wrappers before base R's functions. Packages do not.
install_output_wrappers <- function() {
  for (name in names(wrapper_factories)) {
    assign(name, build_wrapper(name, baseenv()[[name]]), .AutoloadEnv)
  }
}

# An attached package, such as Matrix, may mask a wrapper with an S4 generic of the same name.
wrap_masking_generics <- function() {
  for (scope in lapply(grep("^package:", search(), value = TRUE), as.environment)) {
    for (name in Filter(function(name) isS4(scope[[name]]), names(wrapper_factories))) {
      unlockBinding(name, scope)
      scope[[name]] <- build_wrapper(name, scope[[name]])
    }
  }
}
