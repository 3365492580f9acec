# Reads the settings that quarto_options.py resolved for a document, and applies them to knitr.

# Returns `text`, which is YAML settings, a line "..." and the document, as a list of the settings
# and the document's `lines`. A value that is tagged `!expr` becomes an unevaluated expression.
parse_document_input <- function(text) {
  settings_range <- seq_len(match("...", text))
  document <- yaml::yaml.load(text[settings_range], handlers = list(expr = parse_option_expression))
  # knitr does not recognize Quarto's syntax for inline code.
  document$lines <- gsub("(?<!`)`\\{r\\} ", "`r ", text[-settings_range], perl = TRUE)
  document
}

# A syntax error is raised when knitr evaluates the option, since yaml would only warn of it.
parse_option_expression <- function(code) {
  bquote(base::eval(base::str2expression(.(code)), base::globalenv()))
}

apply_document_settings <- function(document) {
  for (name in names(document$environment)) {
    do.call(Sys.setenv, document$environment[name])
  }
  knitr::opts_knit$set(rmarkdown.pandoc.to = document$output_format)
  knitr::opts_knit$set(lapply(document$knit_options, eval, envir = globalenv()))
  knitr::opts_chunk$set(error = FALSE)
  # knitr evaluates an expression in these options before each chunk.
  knitr::opts_chunk$set(document$chunk_options)
  knitr::opts_chunk$set(fig.path = get_scratch_path("figure/"))
  parameters <- knitr::knit_params_yaml(document$parameters)
  if (length(parameters)) {
    assign("params", lapply(parameters, function(parameter) parameter$value), globalenv())
  }
}
