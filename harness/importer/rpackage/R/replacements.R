# Finds the calls in a replay that overwrite a statistic, as replace(coef(fit), 2, -3.5) does.
#
# The first replay records which elements each call changes. If the call still sets one to the same
# value when every statistic is unknown, neither its index nor its value comes from the model. So
# `x[x < 15] <- 15`, `x[] <- round(x)` and pmax() remain arithmetic.

selection_functions <- c("ifelse", "if_else")
column_functions <- c("mutate", "transform")
replacement_functions <- c(selection_functions, column_functions, "replace", "[<-", "[[<-")
max_checked_replacements <- 100 # per replay, so that a loop keeps the speed of the primitives

# Returns `original`, which the script knows as `name`, with its changes recorded.
build_checked_replacer <- function(name, original) {
  function(...) {
    # transform() looks up variables in its caller's frame.
    result <- if (name == "transform") {
      eval.parent(as.call(c(original, list(..1), eval(substitute(alist(...)))[-1])))
    } else {
      original(...)
    }
    sandbox <- session$sandbox
    sandbox$replacement_count <- sandbox$replacement_count + 1
    if (sandbox$replacement_count > max_checked_replacements) {
      assign(name, original, sandbox$function_scope)
      return(result)
    }
    indices <- order_arguments(original, ...length(), ...names())
    first <- ...elt(indices[1])
    if (!name %in% selection_functions) {
      after <- if (name %in% column_functions) as.list(result)[names(first)] else result
      check_replacement(first, after, is_selection = FALSE)
    } else if (is.logical(first) && !anyNA(first) && any(first) && !all(first)) {
      # Under such a test, both branches have been evaluated.
      is_first_longer <- length(...elt(indices[2])) > length(...elt(indices[3]))
      check_replacement(...elt(indices[3 - is_first_longer]), result, is_selection = TRUE)
    }
    result
  }
}

# The indices of a call's `count` arguments with these `names`, in the order of the parameters of
# `original`. A primitive takes them by position.
order_arguments <- function(original, count, names) {
  if (is.primitive(original)) return(seq_len(count))
  call <- as.call(c(original, setNames(as.list(seq_len(count)), names)))
  unlist(as.list(match.call(original, call))[-1])
}

# Records, or compares with the record, the numbers that differ between `before` and `after`.
check_replacement <- function(before, after, is_selection) {
  statement <- session$statement
  sandbox <- session$sandbox
  key <- as.character(sandbox$replacement_count)
  recorded <- statement$replacements[[key]]
  is_first_replay <- !length(statement$replays)
  if (!is_first_replay && (is.null(recorded) || sandbox$scenario$name != "unknown FALSE")) return()
  before <- flatten_plain_numbers(before)
  after <- flatten_plain_numbers(after)
  if (!length(before) || length(before) != length(after)) return()
  if (is_first_replay) {
    indices <- which(before != after)
    if (!length(indices)) return()
    sandbox$has_replacements <- TRUE
    statement$replacements[[key]] <- list(
      size = length(before), indices = indices, before = before[indices], after = after[indices]
    )
  } else if (length(before) == recorded$size) {
    indices <- which(is.na(before[recorded$indices]) & after[recorded$indices] == recorded$after)
    # A formula may have a constant branch, as the weights ifelse(treated, 1, p / (1 - p)) do.
    if (is_selection && length(indices)) {
      indices <- indices[get_matched_indices(match_statistics(recorded$before[indices]))]
    }
    statement$replacing_values <- c(statement$replacing_values, recorded$after[indices])
  }
}

# Like flatten_numbers(), but it reads no model.
flatten_plain_numbers <- function(x) {
  if (is.list(x)) x <- unlist(Filter(is.numeric, unclass(x)), use.names = FALSE)
  if (is.numeric(x)) as.double(x)
}

# The replayed statement that overwrites a statistic on the way to the current one's printed
# `values`, or NULL. A zero removes a term, so it counts only if it is printed.
find_replacing_statement <- function(values) {
  if (!session$sandbox$has_replacements) return(NULL)
  steps <- plan_replay(session$statement, list(name = "none"))
  steps <- Filter(function(step) length(step$replacements), steps)
  if (length(steps)) replay_without_statistics(uses_sentinels = FALSE)
  Find(function(step) any(step$replacing_values != 0 | step$replacing_values %in% values), steps)
}
