# The channel to the Python process: events go out as lines of JSON, and one request comes in.

get_scratch_path <- function(name) file.path(Sys.getenv("R_PARITY_IMPORT"), name)

max_inline_numbers <- 100

# A named list becomes an object, and any other list or vector an array, even of length 1.
# `encode_long` encodes a numeric vector that is longer than `max_inline_numbers`.
encode_json <- function(x, encode_long = encode_numbers) {
  if (is.null(x)) return("null")
  if (!length(x) && is.null(names(x))) return("[]")
  if (is.character(x)) return(encode_array(encode_strings(x)))
  if (!is.list(x)) return(if (length(x) > max_inline_numbers) encode_long(x) else encode_numbers(x))
  items <- encode_elements(x, encode_long)
  if (is.null(names(x))) return(encode_array(items))
  paste0("{", paste0('"', names(x), '":', items, collapse = ",", recycle0 = TRUE), "}")
}

# Most elements of an event are NULL or scalars, which are encoded together.
encode_elements <- function(x, encode_long) {
  x <- unclass(x)
  types <- vapply(x, typeof, "", USE.NAMES = FALSE)
  items <- rep("null", length(x))
  is_scalar <- lengths(x, use.names = FALSE) == 1
  is_string <- is_scalar & types == "character"
  is_number <- is_scalar & types %in% c("double", "integer", "logical")
  if (any(is_string)) items[is_string] <- paste0("[", encode_strings(unlist(x[is_string])), "]")
  if (any(is_number)) {
    items[is_number] <- paste0("[", format_numbers(vapply(x[is_number], as.double, 0)), "]")
  }
  for (index in which(!is_string & !is_number & types != "NULL")) {
    items[index] <- encode_json(x[[index]], encode_long)
  }
  items
}

encode_array <- function(items) paste0("[", paste(items, collapse = ","), "]")

encode_strings <- function(x) {
  items <- enc2utf8(x)
  if (!all(validUTF8(items))) items <- iconv(items, "UTF-8", "UTF-8", sub = "byte")
  items <- gsub("\\", "\\\\", items, fixed = TRUE)
  items <- gsub("\n", "\\n", gsub('"', '\\"', items, fixed = TRUE), fixed = TRUE)
  replace(paste0('"', items, '"', recycle0 = TRUE), is.na(x), "null")
}

encode_numbers <- function(x) encode_array(format_numbers(as.double(x)))

format_numbers <- function(x) {
  items <- sprintf("%.17g", x)
  if (all(is.finite(x))) items else sub("NA", "NaN", sub("Inf", "Infinity", items))
}

# Appends `x` to the scratch file of doubles, which is far quicker than formatting it. Returns an
# object with its byte offset and its length.
store_numbers <- function(x) {
  path <- get_scratch_path("doubles")
  connection <- file(path, "ab")
  on.exit(close(connection))
  reference <- sprintf('{"$doubles":[%.0f,%.0f]}', file.size(path), length(x))
  writeBin(as.double(x), connection)
  reference
}

# The pipe is opened for each event, because the script may call closeAllConnections().
report_event <- function(event, ..., line = session$statement$line) {
  if (Sys.getpid() != session$process_id) return(invisible())
  text <- encode_json(list(event = event, line = line, ...), store_numbers)
  connection <- file(Sys.getenv("R_PARITY_EVENTS"), "ab", raw = TRUE)
  on.exit(close(connection))
  writeLines(gsub("\r", "\\r", text, fixed = TRUE), connection, useBytes = TRUE)
}

# Blocks until Python sends the reference values, and returns them by key. The request is a line
# count, followed by lines of a key and its values.
receive_reference_values <- function() {
  connection <- file(Sys.getenv("R_PARITY_REQUESTS"), "r", raw = TRUE)
  on.exit(close(connection))
  line_count <- as.integer(readLines(connection, 1))
  fields <- strsplit(readLines(connection, line_count), " ", fixed = TRUE)
  values <- lapply(fields, function(each) as.double(each[-1]))
  list2env(setNames(values, vapply(fields, `[`, "", 1)))
}
