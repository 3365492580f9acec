# A symbolic value is a function that takes a scenario, and returns an R value in which the
# scenario's numbers replace the model's.
#
# Each number is an element of a statistic, or data, or unknown. A scenario has a `name`;
# `get_values(input)`, which returns a statistic's values or NA; and `uses_sentinels`, which says
# whether an unknown becomes a sentinel number or NA.

sentinel_numbers <- c(1234567.891, -7654321.987, 0.001234567)

# The current statement builds each symbolic value once, in its first scenario.
get_cached <- function(key, build) {
  cache <- session$statement$symbolic_cache
  if (is.null(cache[[key]])) cache[[key]] <- build()
  cache[[key]]
}

# Returns the record of a statistic that the current statement uses.
register_replay_input <- function(candidate_set, candidate) {
  key <- make.names(paste(
    candidate_set$id, candidate$statistic, candidate$transformation, length(candidate$displayed)
  ))
  if (is.null(session$replay_inputs[[key]])) {
    session$replay_inputs[[key]] <- new_record(
      key = key, candidate_set = candidate_set, candidate = candidate, is_reported = FALSE
    )
  }
  statement <- session$statement
  keys <- statement$used_input_keys
  if (!any(keys == key)) statement$used_input_keys <- c(keys, key)
  session$replay_inputs[[key]]
}

# The displayed values of `candidate` in `scenario`.
evaluate_candidate <- function(scenario, candidate_set, candidate) {
  if (!is.null(candidate$formula)) {
    lookup <- function(candidate_set, statistic) {
      evaluate_candidate(scenario, candidate_set, get_candidate(candidate_set, statistic))
    }
    return(as.double(candidate$formula(lookup)))
  }
  values <- scenario$get_values(register_replay_input(candidate_set, candidate))
  if (is.null(candidate$transformation)) return(values)
  if (anyNA(values)) NA * candidate$displayed else candidate$displayed
}

# The vectors that the current statement's lineage reads, and that no model produced.
list_reachable_data <- function() {
  candidate_sets <- list_reachable_sets()
  inputs <- lapply(list_lineage(), function(statement) {
    is_data <- !names(statement$inputs) %in% names(statement$input_definitions)
    c(statement$inputs[is_data], list_package_data(statement$flow))
  })
  new_rows <- lapply(candidate_sets, function(each) list(each$case_keys$predict$data))
  training_rows <- lapply(list_fits(candidate_sets), function(fit) {
    list(fit$model, fit$y, fit$prior.weights, fit$offset)
  })
  columns <- split_into_columns(do.call(c, c(inputs, new_rows, training_rows)))
  lapply(Filter(is.atomic, columns), as.vector)
}

is_plain_value <- function(x) is.atomic(x) || is.data.frame(x) || (is.list(x) && !is.object(x))

# A proxy hides a model or its summary, whose numbers only the sandbox's accessors can then read.
new_proxy <- function(x, fit_ids) {
  structure(list(), class = "r_parity_proxy", get_target = function() x, fit_ids = fit_ids)
}

is_proxy <- function(x) inherits(x, "r_parity_proxy")

unwrap_proxy <- function(x) if (is_proxy(x)) attr(x, "get_target")() else x

# The candidate sets of `fit_ids`, or all reachable ones if it is NULL, after `preferred_set`. They
# are grouped in tiers, because a batch's later sets are expensive and seldom needed.
list_candidate_tiers <- function(fit_ids, preferred_set) {
  case_sets <- if (is.null(fit_ids) || any(fit_ids > 0)) list_reachable_sets()
  if (is.null(fit_ids)) {
    batch_sets <- lapply(rev(filter_lineage("batch")), function(each) each$batch$candidate_sets)
  } else {
    case_sets <- Filter(function(each) each$fit_id %in% fit_ids, case_sets)
    batch_sets <- lapply(fit_ids[fit_ids < 0], function(id) get_fit_record(id)$batch_sets)
  }
  tier_count <- max(1, lengths(batch_sets))
  tiers <- lapply(seq_len(tier_count), function(index) lapply(batch_sets, `[[`, index))
  tiers[[1]] <- c(preferred_set, case_sets, tiers[[1]])
  tiers
}

# Returns the symbolic value of `x`, which `keywords` asked for of the fits with `fit_ids`.
# `is_from_accessor` says that its labels are the model's own; others may be predicted classes.
build_symbolic_value <- function(x, keywords = NULL, fit_ids = NULL, is_from_accessor = FALSE,
                                 preferred_set = NULL) {
  delayedAssign("tiers", list_candidate_tiers(fit_ids, preferred_set))
  delayedAssign("data_vectors", list_reachable_data())
  is_data <- function(x) length(x) > 1 && any(vapply(data_vectors, identical, NA, as.vector(x)))
  build <- function(x, name = "") {
    if (!length(x) || is.language(x) || is.function(x)) return(build_constant(x))
    if (isS4(x) && inherits(x, "dMatrix")) x <- as.matrix(x)
    if (!is_plain_value(x)) {
      return(build_constant(new_proxy(x, if (is_model(x)) find_fit_ids(x) else fit_ids)))
    }
    if (is.list(x)) {
      elements <- Map(build, unclass(x), if (is.null(names(x))) "" else names(x))
      return(function(scenario) {
        `attributes<-`(lapply(elements, function(element) element(scenario)), attributes(x))
      })
    }
    # An accessor mostly returns statistics, and any other value is mostly data.
    is_constant <- if (is_from_accessor) {
      is.character(x) || is.factor(x) || is_count_column(x, name)
    } else {
      is_data(x)
    }
    if (is_constant) return(build_constant(x))
    matches <- if (is.numeric(x)) match_by_column(x, c(keywords, name), is_from_accessor, tiers)
    if (is_from_accessor && !is_fully_matched(x, matches) && is_data(x)) return(build_constant(x))
    if (!is.numeric(x)) return(build_symbolic_labels(x))
    is_estimate <- function(value) is.double(value) && !all(is_low_precision(value))
    build_symbolic_numbers(x, matches, lapply(Filter(is_estimate, attributes(x)), build))
  }
  build(x)
}

build_constant <- function(x) {
  force(x)
  function(scenario) x
}

# Strings, factors and logical values that may depend on the model are unknown.
build_symbolic_labels <- function(x) {
  function(scenario) {
    session$sandbox$has_unknown <- TRUE
    x[] <- if (!scenario$uses_sentinels) NA else if (is.logical(x)) TRUE else rev(x)[1]
    x
  }
}

# Like find_matches(), for each column of `x` and each of `tiers` in turn.
match_by_column <- function(x, keywords, is_direct, tiers) {
  has_columns <- is.matrix(x) && ncol(x) <= max_matrix_columns
  columns <- if (has_columns) split(seq_along(x), col(x)) else list(seq_along(x))
  do.call(c, lapply(columns, function(indices) {
    matches <- list()
    remaining <- as.double(x)[indices]
    for (tier in tiers) {
      if (all(is.na(remaining))) break
      for (match in find_matches(remaining, keywords, is_direct, tier, include_derived = TRUE)) {
        remaining[match$indices] <- NA
        match$indices <- indices[match$indices]
        matches <- c(matches, list(match))
      }
    }
    matches
  }))
}

# The matches of `numbers` in every reachable set, except a batch's expensive ones by row.
match_statistics <- function(numbers) {
  tiers <- head(list_candidate_tiers(NULL, NULL), length(list_fit_statistic_builders()))
  match_by_column(numbers, NULL, FALSE, tiers)
}

# `symbolic_attributes` are the symbolic values of the attributes of `x` that hold estimates.
build_symbolic_numbers <- function(x, matches, symbolic_attributes) {
  force(matches)
  is_present <- !is.na(x)
  force(symbolic_attributes)
  function(scenario) {
    result <- rep(NA_real_, length(x))
    for (match in matches) {
      values <- evaluate_candidate(scenario, match$candidate_set, match$candidate)[match$positions]
      # The script's number may differ from the candidate's in its last bits.
      is_unchanged <- values == match$candidate$displayed[match$positions]
      result[match$indices] <- ifelse(is_unchanged, as.double(x)[match$indices], values)
    }
    is_unknown <- is.na(result) & is_present
    if (any(is_unknown)) session$sandbox$has_unknown <- TRUE
    if (scenario$uses_sentinels) result[is_unknown] <- rep_len(sentinel_numbers, sum(is_unknown))
    attributes(result) <- attributes(x)
    for (name in names(symbolic_attributes)) {
      attr(result, name) <- symbolic_attributes[[name]](scenario)
    }
    result
  }
}
