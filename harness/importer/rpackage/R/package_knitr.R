# knitr's tables. Running a document is in knit.R.

handle_kable <- function(frame, text) {
  if (!depends_on_model()) return()
  table <- get_entry_value(frame, "table")
  # To style a Markdown table, kableExtra parses its text and calls kable() again.
  is_rebuilt <- get_entry_value(frame, "caller") == "kableExtra" &&
    !length(flatten_numbers(table)) && length(filter_lineage("table_pieces"))
  if (!is_rebuilt) session$statement$table_pieces <- record_formatted_text(text, list(table))
}

register_function_hook(
  "knitr", "kable", handle_kable, alist(table = x, caller = environmentName(topenv(parent.frame())))
)

# Styling changes a table's text, but none of its numbers. Otherwise NULL.
get_styled_table_pieces <- function(x) {
  if (!inherits(x, "knitr_kable")) return(NULL)
  source <- get_last(filter_lineage("table_pieces"))
  if (any(startsWith(c(source$flow$function_names, ""), "kable_"))) source$table_pieces
}
