# The entry point. R_PARITY_IMPORT names the scratch directory, which holds the code to run.

run_import <- function() {
  if (capabilities("ICU")) icuSetCollate(locale = "en_US")
  disable_side_effects()
  install_registered_hooks()
  install_output_wrappers()
  initialize_sandbox()
  for (name in c("plot.new", "grid.newpage")) {
    setHook(name, function() session$statement$has_plot <- TRUE)
  }

  is_document <- file.exists(get_scratch_path("code.Rmd"))
  text <- readLines(get_scratch_path(if (is_document) "code.Rmd" else "code.R"), encoding = "UTF-8")
  tryCatch(
    if (is_document) run_document(text) else run_lines(text, seq_along(text)),
    script_quit = function(condition) report_event("quit"),
    error = function(error) {
      report_internal_error(error)
      stop(error)
    }
  )
  run_extension_hooks("script_end")
  report_event("end")
  replay_on_reference_values()
  report_event("replay_end")
}
