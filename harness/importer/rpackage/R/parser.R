# Splits code into statements.

# Returns each statement's `code`, `text`, `first_index` and `last_index` in `lines`. A syntax error
# becomes a statement that fails, and parsing resumes after it.
parse_statements <- function(lines) {
  if (!length(lines)) return(list())
  statements <- try_or_default(parse_line_range(lines, 1, length(lines)))
  if (!is.null(statements)) return(statements)
  statements <- list()
  first <- last <- 1
  while (first <= length(lines)) {
    parsed <- try_or_default(parse_line_range(lines, first, last), conditionMessage)
    is_incomplete <- is.character(parsed) && grepl("end of input|INCOMPLETE_STRING", parsed)
    if (is_incomplete && last < length(lines)) {
      last <- last + 1
      next
    }
    if (is.character(parsed)) {
      # The lines after an unclosed parenthesis may be valid by themselves.
      if (!any(grepl("{", lines[first], fixed = TRUE))) last <- first
      text <- paste(lines[first:last], collapse = "\n")
      code <- build_failing_code(text, parsed)
      parsed <- list(list(code = code, text = text, first_index = first, last_index = last))
    }
    statements <- c(statements, parsed)
    first <- last <- last + 1
  }
  statements
}

parse_line_range <- function(lines, first, last) {
  code <- parse(text = lines[first:last], keep.source = TRUE, encoding = "UTF-8")
  describe <- function(index, source_reference) {
    list(
      code = code[[index]], text = paste(as.character(source_reference), collapse = "\n"),
      first_index = source_reference[7] + first - 1, last_index = source_reference[8] + first - 1
    )
  }
  Map(describe, seq_along(code), attr(code, "srcref"))
}

# Returns code that fails with `message`, and that has the assignment and the fit of `text`.
build_failing_code <- function(text, message) {
  message <- sub("^<text>:[0-9:]+ ", "syntax error: ", strsplit(message, "\n")[[1]][1])
  code <- call("{", call("stop", message))
  fitter_pattern <- paste0("\\Q", registry$fitter_names, "\\E", collapse = "|")
  if (grepl(paste0("(?s)\\b(", fitter_pattern, ")\\(.*~"), text, perl = TRUE)) {
    code[[3]] <- quote(lm())
  }
  assignment_pattern <- "^\\s*([A-Za-z.][\\w.]*)[^\\s(]*\\s*(<-|=)"
  target <- regmatches(text, regexec(assignment_pattern, text, perl = TRUE))[[1]]
  if (length(target)) call("<-", as.name(target[2]), code) else code
}
