# Disables functions that would wait for input, open a window, save a plot or install software.

return_invisible_null <- function(...) invisible(NULL)

disable_side_effects <- function() {
  replace_functions("utils", c(
    "install.packages", "update.packages", "remove.packages", "chooseCRANmirror", "setRepositories",
    "View", "fix", "data.entry", "file.edit", "page", "help", "?", "??", "help.search",
    "help.start", "RSiteSearch", "browseURL", "browseVignettes", "vignette", "demo", "savehistory"
  ), return_invisible_null)
  replace_functions("utils", "edit", function(name = NULL, ...) invisible(name))
  replace_functions("base", c("browser", "file.show", "save.image"), return_invisible_null)
  replace_functions("base", c("q", "quit"), function(...) {
    stop(structure(class = c("script_quit", "condition"), list(message = "quit", call = NULL)))
  })
  disable_graphics_devices()
}

disable_graphics_devices <- function() {
  open_pdf_device <- grDevices::pdf
  open_null_device <- function(...) open_pdf_device(NULL)
  replace_functions("grDevices", c(
    "pdf", "png", "jpeg", "bmp", "tiff", "svg", "postscript", "cairo_pdf", "cairo_ps", "xfig",
    "bitmap", "X11", "x11", "quartz", "dev.copy"
  ), open_null_device)
  copying_functions <- c("dev.print", "dev.copy2pdf", "dev.copy2eps", "savePlot")
  replace_functions("grDevices", copying_functions, return_invisible_null)
  attach(list(windows = open_null_device, win.graph = open_null_device), name = "other platforms")
  options(device = open_null_device)
}

# ggsave() may use a device from another package.
register_load_hook("ggplot2", function() {
  replace_functions("ggplot2", "ggsave", return_invisible_null)
})
