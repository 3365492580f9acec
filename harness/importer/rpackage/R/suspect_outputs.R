# Converts what a statement prints into outputs: lists of numeric `values` and their `label`.

pass_through_names <- c(
  "(", "print", "cat", "message", "round", "signif", "format", "unname", "as.numeric", "paste"
)

record_outputs <- function(outputs) {
  outputs <- c(suspect_state$outputs, outputs)
  suspect_state$outputs <- utils::head(outputs, suspect_limits$outputs)
  invisible()
}

# Returns the name of the variable or script function whose value `code` prints, or "".
find_value_name <- function(code) {
  if (is.name(code)) return(as.character(code))
  if (!is.call(code) || length(code) < 2 || !is.name(code[[1]])) return("")
  name <- as.character(code[[1]])
  if (name %in% c(pass_through_names, "<-", "=")) return(find_value_name(code[[2]]))
  if (name == "$") return(as.character(code[[3]]))
  if (is_script_function(globalenv()[[name]])) name else ""
}

# Returns the formatted value of which `value` is a rounding to `decimals` places, or else NA.
resolve_rounded_value <- function(value, decimals) {
  candidates <- suspect_state$formatted_values
  candidates <- candidates[which(abs(candidates - value) <= 0.5000001 * 10^-decimals)]
  if (decimals <= 0) candidates <- c(candidates[candidates == value], candidates)
  c(Filter(function(each) decimals <= 0 || each != value, candidates), candidates, NA)[[1]]
}

# Returns an output for each result in `text`, labelled with the words that precede it.
# A number that no formatter received, as in "Model 2", is a part of a label.
parse_text_outputs <- function(text, default_label) {
  outputs <- list()
  text <- utils::head(text[!is.na(text) & validUTF8(text)], suspect_limits$outputs)
  pattern <- "(?<![\\w.^])-?\\d+(\\.\\d+)?(e[-+]?\\d+)?"
  for (line in utils::head(unlist(strsplit(text, "\n", fixed = TRUE)), suspect_limits$outputs)) {
    starts <- gregexpr(pattern, line, perl = TRUE)
    tokens <- regmatches(line, starts)[[1]]
    label_start <- 1
    for (index in seq_along(tokens)) {
      token <- tokens[index]
      exponent <- if (grepl("e", token)) as.double(sub(".*e", "", token)) else 0
      decimals <- nchar(sub("^[^.]*\\.?", "", sub("e.*", "", token))) - exponent
      shown <- as.double(token)
      value <- if (nchar(token) > 12) shown else resolve_rounded_value(shown, decimals)
      if (is.na(value)) next
      label <- substr(line, label_start, starts[[1]][index] - 1)
      # In "3.1 is the RMSE, and 9.6 the MSE", the words before the comma describe 3.1.
      if (label_start > 1) label <- sub(".*([,;)]|\\band\\b) ", "", label)
      if (!grepl("[[:alpha:]]", line)) label <- default_label
      outputs <- c(outputs, list(list(values = value, label = label, decimals = decimals)))
      # A loop's counter or a threshold, as in "MSE of fold 2:", does not end the label.
      is_label_part <- has_few_digits(value, 2) && startsWith(
        trimws(substring(line, starts[[1]][index] + nchar(token))), ":"
      )
      if (is_label_part) outputs[[length(outputs)]]$label <- ""
      if (!is_label_part) label_start <- starts[[1]][index] + nchar(token)
    }
    # A line such as "MSE:" labels a number on the next line.
    default_label <- if (grepl("[:=] *$", line)) line else if (!nzchar(line)) default_label else ""
  }
  outputs
}

# Returns the outputs for a printed `value`. Its own names take precedence over `label`.
list_value_outputs <- function(value, label) {
  if (inherits(value, "confusionMatrix")) value <- value[c("table", "overall")]
  if (is.character(value)) return(parse_text_outputs(value, label))
  if (is.factor(value) || is.logical(value)) value <- setNames(as.integer(value), names(value))
  if (is.matrix(value) && !is.table(value) && !is.null(colnames(value))) {
    value <- as.data.frame(value)
  }
  if (is.data.frame(value)) return(list_table_outputs(value))
  if (is.list(value) && !is.object(value)) {
    labels <- if (is.null(names(value))) label else names(value)
    parts <- utils::head(value, suspect_limits$outputs)
    return(do.call(c, unname(Map(list_value_outputs, parts, rep_len(labels, length(parts))))))
  }
  if (!is.numeric(value) || isS4(value) || !length(value)) return(list())
  names <- if (length(value) <= 20 && is.null(dim(value))) names(value)
  build_labelled_outputs(as.double(value), label, names)
}

list_table_outputs <- function(table) {
  row_labels <- Find(function(column) is.character(column) || is.factor(column), table)
  if (is.null(row_labels) && .row_names_info(table) > 0) row_labels <- rownames(table)
  if (nrow(table) > 20) row_labels <- NULL
  columns <- Filter(function(column) is.numeric(column) && is.null(dim(column)), as.list(table))
  do.call(c, unname(Map(function(column, name) {
    build_labelled_outputs(as.double(column), name, as.character(row_labels))
  }, columns, names(columns))))
}

# Returns an output for each of `values` if one of `names` is a statistic's, or else one for all.
build_labelled_outputs <- function(values, label, names) {
  is_rounded <- length(values) <= 20 & values == round(values, 6) & values %% 1 != 0
  for (index in which(is_rounded)) {
    decimals <- match(values[index], round(values[index], 1:6))
    values[index] <- c(na.omit(resolve_rounded_value(values[index], decimals)), values[index])[1]
  }
  # R itself names a coefficient "(Intercept)", whatever the statistic.
  names <- sub("(Intercept)", "", names, fixed = TRUE)
  # Parsing is slow, and most names, such as those of rows, have none of these words.
  words <- normalize_label(names)
  statistic_pattern <- paste0("\\b(", paste(statistic_name_patterns, collapse = "|"), ")")
  statistic_labels <- names[grepl(statistic_pattern, words, perl = TRUE)]
  holdout_labels <- names[grepl(holdout_name_pattern, gsub(non_holdout_name_pattern, "", words))]
  has_labels <- any(nzchar(vapply(statistic_labels, parse_statistic_name, ""))) ||
    any(vapply(holdout_labels, is_holdout_name, NA))
  if (!has_labels) return(list(list(values = values, label = label, is_identifier = TRUE)))
  unname(Map(function(value, name) {
    list(values = value, label = trimws(paste(label, name)), is_identifier = TRUE)
  }, values, names))
}
