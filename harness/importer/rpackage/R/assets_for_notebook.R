# Saves the script's data frames and figures for its notebook, if one was requested.
# harness/codegen/notebook/assets.py reads them.

asset_state <- list2env(list(data_frames = list(), figures = character(), device_count = 0))
max_saved_data_frames <- 200
max_saved_cells <- 5e6
max_saved_fits_per_statement <- 5
subsetting_functions <- c(
  "[", "[[", "$", "(", "-", "+", "!", ":", "&", "|", "==", "!=", "<", "<=", ">", ">=", "%in%",
  "c", "seq", "nrow", "which"
)

# The importer replaces png() with a null device, so the original is read from R's own library.
load_original_png <- function() {
  functions <- new.env()
  lazyLoad(system.file("R", package = "grDevices") |> file.path("grDevices"), functions)
  functions$png
}

get_asset_directory <- function() Sys.getenv("PARITY_NOTEBOOK_ASSETS")

append_asset_entry <- function(file_name, number, name = "") {
  entry <- sprintf("%s\t%d\t%s\n", file_name, as.integer(number), gsub("\\s", " ", name))
  cat(entry, file = file.path(get_asset_directory(), "index"), append = TRUE)
}

# Returns the kind of `column` and then its cells, or NULL if it is not a vector.
format_asset_column <- function(column) {
  if (!is.atomic(column) || length(column) != NROW(column)) return(NULL)
  if (is.logical(column) || is.numeric(column) || inherits(column, "difftime")) {
    kind <- if (is.logical(column)) "logical" else "number"
    return(c(kind, sprintf("%.17g", as.double(unclass(column)))))
  }
  labels <- as.character(if (is.character(column)) unclass(column) else column)
  c("text", ifelse(is.na(labels), "", paste0("=", enc2utf8(labels))))
}

# Writes `data` as CSV, unless it is too large or has already been saved under `name`.
save_data_frame <- function(data, name) {
  if (!is.data.frame(data) || prod(dim(data)) > max_saved_cells) return()
  saved <- asset_state$data_frames
  entry <- list(name, data)
  if (length(saved) >= max_saved_data_frames || any(vapply(saved, identical, NA, entry))) return()
  asset_state$data_frames <- c(saved, list(entry))
  row_names <- attr(data, "row.names")
  columns <- c(if (is.character(row_names)) list(row_name = row_names), as.list(unclass(data)))
  columns <- Filter(length, lapply(columns[nzchar(names(columns))], format_asset_column))
  if (!length(columns)) return()
  file_name <- sprintf("data-%d.csv", length(saved) + 1)
  path <- file.path(get_asset_directory(), file_name)
  utils::write.csv(do.call(cbind, columns), path, row.names = FALSE)
  append_asset_entry(file_name, nrow(data), name)
}

# Returns the arguments such as `d[-train, ]` of each call to predict() in `code`. They call only
# `subsetting_functions`, so evaluating them again has no side effect.
find_prediction_subsets <- function(code) {
  if (!is.call(code) || !"predict" %in% all.names(code)) return(list())
  arguments <- Filter(is.call, as.list(code)[-1])
  is_subset <- function(argument) {
    function_names <- setdiff(all.names(argument), all.vars(argument))
    is_call_to(argument, "[") && all(function_names %in% subsetting_functions)
  }
  nested <- unlist(lapply(arguments, find_prediction_subsets), recursive = FALSE)
  c(if (is_call_to(code, "predict")) Filter(is_subset, arguments), nested)
}

save_statement_data_frames <- function(record) {
  for (each in utils::head(record$fits, max_saved_fits_per_statement)) {
    argument <- each$fit$call$data
    save_data_frame(each$data, if (is.name(argument)) as.character(argument) else "")
  }
  if (length(record$fits) || is_call_to(record$code, "attach")) {
    for (name in Filter(nzchar, record$read_variables)) {
      save_data_frame(get0(name, globalenv()), name)
    }
    for (code in find_prediction_subsets(record$code)) {
      # It may refer to a function's local variable.
      save_data_frame(tryCatch(eval(code, globalenv()), error = function(error) NULL), "")
    }
  }
}

# Has the size of the null device, so that a script behaves the same on both.
open_figure_device <- function(...) {
  asset_state$device_count <- asset_state$device_count + 1
  file_name <- sprintf("figure-%03d-%%04d.png", asset_state$device_count)
  directory <- gsub("%", "%%", get_asset_directory(), fixed = TRUE)
  load_original_png()(file.path(directory, file_name), 7, 7, units = "in", res = 72)
}

# The device creates a page's file when the page starts, and fills it when the page ends.
record_new_figures <- function(record) {
  file_names <- list.files(get_asset_directory(), "\\.png$")
  for (name in setdiff(file_names, asset_state$figures)) append_asset_entry(name, record$line)
  asset_state$figures <- file_names
}

# knitr opens a null device for each chunk. Its replacement has the same number, so knitr closes it.
replace_chunk_device <- function() {
  label <- if (isTRUE(getOption("knitr.in.progress"))) knitr::opts_current$get("label")
  if (is.null(label) || identical(label, asset_state$chunk_label)) return()
  asset_state$chunk_label <- label
  if (names(grDevices::dev.cur()) == "pdf") {
    grDevices::dev.off()
    open_figure_device()
  }
}

register_hook("before_statement", function(record) {
  if (!nzchar(get_asset_directory()) || !capabilities("png")) return()
  options(device = open_figure_device)
  if (!record$is_inline) replace_chunk_device()
})

register_hook("after_statement", function(record) {
  if (!nzchar(get_asset_directory())) return()
  save_statement_data_frames(record)
  record_new_figures(record)
})

register_hook("script_end", function() {
  if (nzchar(get_asset_directory())) grDevices::graphics.off()
})
