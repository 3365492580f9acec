# Tracks knitr's position in a document, since knitr does not pass line numbers to its hooks.
# An index refers to the document with its includes expanded, and a line number to the user's file.

create_document_cursor <- function(document) {
  cursor <- new.env()
  cursor$lines <- document$lines
  # Prose that follows the last chunk starts at the index after the last line.
  cursor$line_numbers <- c(document$line_numbers, utils::tail(document$line_numbers, 1))
  cursor$origins <- document$origins
  cursor$chunk_headers <- grep(knitr::all_patterns$md$chunk.begin, document$lines)
  cursor$chunk_start <- 0
  cursor$chunk_end <- 0
  # The index of the current chunk's header, or of the current inline code.
  cursor$index <- 0
  cursor$is_before_chunk <- FALSE
  cursor
}

# The cursor stays at the calling chunk while knitr processes a child document.
is_in_child_document <- function() isTRUE(knitr::opts_knit$get("child"))

get_line_number <- function(cursor, index = cursor$index) cursor$line_numbers[pmax(index, 1)]

# Returns the file of the code at `index` as "path:line" or "path", or NULL for the user's file.
get_included_origin <- function(cursor, index = cursor$index) {
  origin <- if (is_in_child_document()) knitr::current_input() else cursor$origins[index]
  if (length(origin) && !is.na(origin) && nzchar(origin)) origin
}

advance_to_next_chunk <- function(cursor) {
  if (is_in_child_document()) return()
  start <- cursor$chunk_headers[cursor$chunk_headers > cursor$chunk_end][1]
  fence <- sub("^([^`]*`+).*", "\\1", cursor$lines[start])
  fence_indices <- which(startsWith(cursor$lines, fence) & seq_along(cursor$lines) > start)
  suffixes <- substring(cursor$lines[fence_indices], nchar(fence) + 1)
  # A chunk that is not closed ends before the next header.
  is_header <- fence_indices %in% cursor$chunk_headers & !startsWith(suffixes, "`")
  ends <- c(fence_indices[!nzchar(trimws(suffixes))], fence_indices[is_header] - 1)
  cursor$is_before_chunk <- FALSE
  cursor$chunk_start <- cursor$index <- start
  cursor$chunk_end <- min(ends, length(cursor$lines))
}

advance_to_inline_code <- function(cursor, first_code_line) {
  if (is_in_child_document()) return()
  candidates <- grep("`r[ #]", cursor$lines)
  candidates <- candidates[candidates >= cursor$index & candidates > cursor$chunk_end]
  matches <- candidates[grepl(first_code_line, cursor$lines[candidates], fixed = TRUE)]
  if (length(matches)) cursor$index <- matches[1]
}

# Returns the index of each of `code_lines` in the current chunk. Code that comes from elsewhere,
# such as a child document or another chunk, has the index of the chunk's header.
locate_chunk_code <- function(cursor, code_lines) {
  if (!is_in_child_document() && length(code_lines)) {
    # knitr removes indentation, and comments out the expressions that `eval` excludes.
    expected <- sub("^## ", "", code_lines)
    for (last_index in cursor$chunk_end - 1:0) {
      indices <- last_index - rev(seq_along(code_lines)) + 1
      if (indices[1] > cursor$chunk_start && all(endsWith(cursor$lines[indices], expected))) {
        return(indices)
      }
    }
  }
  rep(cursor$index, max(1, length(code_lines)))
}
