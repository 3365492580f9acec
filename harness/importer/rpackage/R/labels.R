# Detects a model's numbers that the script has put under the wrong names.
#
# Numbers are matched by value, so coef(fit) would match with its names reversed. A label of the
# script's own, such as "slope", is accepted. One that names another term or column is wrong.

max_labelled_values <- 5000

list_term_names <- function(fit) c(names(fit$coefficients), attr(fit$terms, "term.labels"))

list_reachable_term_names <- function() {
  unique(unlist(lapply(list_fits(list_reachable_sets()), list_term_names)))
}

# The `values` in `x`, with the names of their `rows` and `columns`. A data frame's rows are named
# by its first text column.
extract_labelled_numbers <- function(x) {
  if (is.data.frame(x)) {
    if (prod(dim(x)) > max_labelled_values) return(NULL)
    text <- Find(function(column) is.character(column) || is.factor(column), as.list(x))
    row_names <- if (is.null(text)) rownames(x) else as.character(text)
    x <- do.call(cbind, Filter(function(column) is.double(column) && !is.array(column), as.list(x)))
    if (is.matrix(x)) rownames(x) <- row_names
  }
  if (!is.double(x) || length(x) > max_labelled_values) return(NULL)
  x <- as.matrix(unclass(x))
  expand <- function(names, indices) {
    if (is.null(names)) rep("", length(indices)) else trimws(names)[c(indices)]
  }
  list(values = c(x), rows = expand(rownames(x), row(x)), columns = expand(colnames(x), col(x)))
}

record_mislabelling <- function(expected, actual) {
  if (!length(expected)) return()
  statement <- session$statement
  statement$mislabelled <- rbind(statement$mislabelled, cbind(expected, actual))
}

check_assigned_labels <- function(statement) {
  if (!depends_on_model()) return()
  for (name in unique(get_variable_name(statement$flow$assigns))) {
    try_or_default(check_labels(globalenv()[[name]]))
  }
}

# In a copy of a fit, any other name for a coefficient is wrong.
check_coefficient_names <- function(fit) {
  for (original in list_fits(list_reachable_sets())) {
    if (!identical(unname(original$coefficients), unname(fit$coefficients))) next
    expected <- names(original$coefficients)
    actual <- names(fit$coefficients)
    return(record_mislabelling(expected[expected != actual], actual[expected != actual]))
  }
}

# `x` may be any object of the script's, so callers use try_or_default().
check_labels <- function(x) {
  if (is_model(x)) return(if (is.na(find_fit_id(x))) check_coefficient_names(x))
  if (inherits(x, c("summary.lm", "summary.glm"))) x <- x$coefficients
  numbers <- extract_labelled_numbers(x)
  if (!any(nzchar(c(numbers$rows, numbers$columns)))) return()
  is_renaming <- any(sub("<-", "", renaming_functions) %in% session$statement$flow$function_names)
  # In R's own table, one term's deviance may equal another's residual deviance.
  if (inherits(x, "anova") && !is_renaming) return()
  expected <- actual <- rep(NA, length(numbers$values))
  # A number with few digits may equal a statistic by chance.
  is_accepted <- is_low_precision(numbers$values)
  sorted_values <- sort.int(numbers$values, method = "quick")
  for (candidate_set in Filter(function(each) !each$is_derived, list_reachable_sets())) {
    record <- get_fit_record(candidate_set$fit_id)
    term_names <- list_term_names(record$fit)
    unused_columns <- if (is_renaming) setdiff(names(record$data), all.vars(record$fit$terms))
    if (!any(c(numbers$rows, numbers$columns) %in% c(term_names, unused_columns))) next
    for (candidate in list_near_candidates(candidate_set, sorted_values)) {
      if (!length(candidate$labels) || length(candidate$transformation)) next
      if (!all(candidate$labels %in% term_names)) next
      # A column of p-values may be named `p`, even if the data has such a column.
      reserved <- c(candidate$labels, if (candidate$statistic == "coefficients") unused_columns)
      true_labels <- candidate$labels[find_positions(numbers$values, candidate)]
      for (labels in numbers[c("rows", "columns")]) {
        is_reserved <- !is.na(true_labels) & labels %in% reserved
        expected[is_reserved] <- true_labels[is_reserved]
        actual[is_reserved] <- labels[is_reserved]
        # The label is right if its term has this value; two may, as with the VIFs of a pair.
        ratios <- candidate$values[match(labels, candidate$labels)] / numbers$values
        is_accepted[which(abs(ratios - 1) <= 2 * match_tolerance)] <- TRUE
      }
    }
  }
  is_wrong <- !is_accepted & !is.na(expected)
  record_mislabelling(expected[is_wrong], actual[is_wrong])
}

# Detects a line of `text` that starts with one coefficient's name and shows another's value.
check_labels_in_text <- function(text) {
  estimates <- unlist(lapply(list_fits(list_reachable_sets()), `[[`, "coefficients"))
  for (line in head(strsplit(text, "\n", fixed = TRUE)[[1]], max_labelled_values)) {
    label <- sub("^[| ]*([^ |&]+).*", "\\1", line)
    if (!label %in% names(estimates)) next
    remainder <- sub("^[| ]*[^ |&]+[ |&$]*", "", line)
    if (!grepl("^-?[0-9]*\\.[0-9]{2}", remainder)) next
    first <- lapply(parse_numbers(remainder), `[`, 1)
    true_labels <- names(which(abs(estimates - first$values) <= first$tolerances))
    # The line may show another statistic, and a few digits may match by chance.
    is_conclusive <- abs(first$values) > 100 * first$tolerances
    if (length(true_labels) && !label %in% true_labels && is_conclusive) {
      record_mislabelling(true_labels[1], label)
    }
  }
}

# For the sandbox, where the numbers may no longer be statistics, as odds ratios are not.
build_checked_renamer <- function(original) {
  get_all_names <- function(x) c(if (is.null(dim(x))) names(x), unlist(dimnames(x)))
  function(...) {
    renamed <- original(...)
    expected <- get_all_names(..1)
    actual <- get_all_names(renamed)
    if (length(expected) == length(actual)) {
      is_moved <- expected != actual & actual %in% expected &
        expected %in% list_reachable_term_names()
      record_mislabelling(expected[which(is_moved)], actual[which(is_moved)])
    }
    renamed
  }
}

# A message if the current statement's lineage renamed a value with one of these `labels`.
describe_mislabelling <- function(labels) {
  for (statement in list_lineage()) {
    if (is.null(statement$mislabelled)) next
    index <- which(statement$mislabelled[, "expected"] %in% labels)[1]
    if (is.na(index)) next
    pair <- statement$mislabelled[index, ]
    return(sprintf("line %d gives the value for %s the name %s", statement$line, pair[1], pair[2]))
  }
}
