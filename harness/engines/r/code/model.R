# Turns a request into a call to lm or glm, in a scope that holds only what the formula may use.

# A formula sees the data, the functions that its checked tree calls, and nothing else.
operators <- c(
  "+", "-", "*", "/", "^", "%%", "%/%", "%in%", ":", "(", "!", "&", "|", "==", "!=", "<", ">",
  "<=", ">=", "::", "c", "pi", "T", "F", "range.default"
)
sandbox <- list2env(mget(operators, baseenv()), parent = emptyenv())
factor_makers <- c("factor", "as.factor", "ordered", "as.ordered", "droplevels", "relevel", "C")

# Text becomes a factor in the order that we hand over, whatever this machine's locale.
text_as_factor <- function(order) {
  function(x) {
    if (!is.character(x)) return(x)
    present <- unique(x)
    factor(x, levels = union(intersect(order, present), sort(present)))
  }
}

formula_scope <- function(functions, as_factor) {
  scope <- new.env(parent = sandbox)
  for (qualified in strsplit(functions, "::", fixed = TRUE)) {
    name <- qualified[2]
    scope[[name]] <- getExportedValue(qualified[1], name)
    if (name %in% factor_makers) scope[[name]] <- given_a_factor(scope[[name]], as_factor)
  }
  # model.frame gathers the variables with list().
  scope$list <- function(...) lapply(list(...), as_factor)
  scope$interaction <- function(..., sep = ".") {
    do.call(interaction, c(lapply(list(...), as_factor), sep = sep))
  }
  scope
}

given_a_factor <- function(maker, as_factor) {
  force(maker)
  function(...) {
    call <- match.call(maker, sys.call())
    call[[1]] <- maker
    call[[2]] <- as_factor(eval(call[[2]], parent.frame()))
    # C() looks its contrast functions up by name, from where it is called.
    contrasts <- mget(paste0("contr.", c("treatment", "sum", "helmert", "poly", "SAS")), topenv())
    eval(call, contrasts, parent.frame())
  }
}

# na.omit, without its copy of a complete frame.
omit_missing <- function(frame) if (anyNA(frame, recursive = TRUE)) na.omit(frame) else frame

decode_contrasts <- function(contrasts) {
  if (is.character(contrasts)) return(paste0("contr.", contrasts))
  matrix(contrasts$values, ncol = length(contrasts$names), dimnames = list(NULL, contrasts$names))
}

# An argument of lm is code, printed from a checked tree, or a vector for these rows.
argument <- function(given, rows = NULL) {
  if (is.character(given)) return(str2lang(given))
  if (is.null(rows)) decode_column(given) else decode_column(given)[rows]
}
