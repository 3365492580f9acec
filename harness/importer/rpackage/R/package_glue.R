# glue

handle_interpolation <- function(frame, value) {
  # The text may be empty, or have several expressions.
  code <- try_or_default(str2lang(frame$text))
  if (is_unrelated_to_models(code, globalenv())) return()
  statement <- session$statement
  statement$interpolated_values <- c(statement$interpolated_values, list(value))
}

handle_glued_text <- function(frame, text) {
  statement <- session$statement
  if (depends_on_model()) record_formatted_text(text, statement$interpolated_values)
  statement$interpolated_values <- NULL
}

register_function_hook("glue", "identity_transformer", handle_interpolation)
register_function_hook("glue", "glue_data", handle_glued_text)
