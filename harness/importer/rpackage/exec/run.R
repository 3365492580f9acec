# Runs an import. R_PARITY_CODE is the package's directory, and R_PARITY_IMPORT the scratch
# directory, in which recipes.py has written the catalogue's R expressions.
local({
  compiler::enableJIT(0)
  directory <- Sys.getenv("R_PARITY_CODE")
  load_package <- source(file.path(directory, "exec", "load.R"), local = new.env())$value
  namespace <- load_package(directory)
  sys.source(namespace$get_scratch_path("recipes.R"), namespace)
  namespace$run_import()
})
