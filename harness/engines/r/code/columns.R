# Columns to and from Python, and R's data sets.

decode_column <- function(column) {
  if (!is.list(column)) {
    # NaN is not NA: factor() would make it a level.
    if (anyNA(column)) column[is.na(column)] <- NA
    return(column)
  }
  if (!is.null(column$date)) return(.Date(decode_column(column$date)))
  if (!is.null(column$logical)) return(as.logical(column$logical))
  if (is.null(column$class)) return(column$levels[column$codes])
  structure(as.integer(column$codes), levels = column$levels, class = column$class,
            contrasts = if (!is.null(column$contrasts)) decode_contrasts(column$contrasts))
}

decode_table <- function(columns, integers = NULL) {
  columns <- lapply(columns, decode_column)
  for (name in integers) {
    if (is.double(columns[[name]])) columns[[name]] <- as.integer(columns[[name]])
  }
  list2DF(columns)
}

# addNA() makes NA a level.
level_names <- function(levels) enc2utf8(replace(levels, is.na(levels), "<NA>"))

# The form that data/codec.py reads.
encode_column <- function(x) {
  if (is.factor(x)) {
    levels <- level_names(levels(x))
    list(kind = if (is.ordered(x)) "ordered" else "factor", levels = levels, values = levels[x])
  } else if (is.character(x)) {
    list(kind = "text", values = enc2utf8(as.vector(x)))
  } else if (typeof(x) %in% c("double", "integer", "logical")) {
    kind <- if (inherits(x, "Date")) "date" else if (is.double(x)) "number" else typeof(x)
    list(kind = kind, values = as.double(unclass(x)))
  } else {
    list(kind = "unsupported", class = class(x)[1])
  }
}

dataset <- function(request) {
  if (!nzchar(system.file(package = request$package))) return(list(no_package = "yes"))
  index <- utils::data(package = request$package)$results[, "Item"]
  item <- index[sub(" .*", "", index) == request$name]
  if (!length(item)) return(list(choices = sub(" .*", "", index)))
  loaded <- new.env()
  file <- sub(".*\\((.*)\\)", "\\1", item[1])
  utils::data(list = file, package = request$package, envir = loaded)
  frame <- do.call(data.frame, c(as.data.frame(loaded[[request$name]]), check.names = FALSE))
  # A factor may carry contrasts of its own, which lm() would use.
  with_contrasts <- function(x) {
    own <- if (is.factor(x) && !is.null(attr(x, "contrasts"))) contrasts(x)
    if (is.null(own)) return(encode_column(x))
    names <- if (is.null(colnames(own))) seq_len(ncol(own)) else colnames(own)
    c(encode_column(x), list(contrasts = list(values = as.double(own), names = as.character(names))))
  }
  list(columns = lapply(frame, with_contrasts))
}
