# All mutable state: one record for the session, and one for each statement.

new_statement <- function(line) {
  new_record(
    # Source (statements.R)
    id = NULL, line = line, last_line = line, code = NULL, text = NULL, is_inline = FALSE,

    # Execution (statements.R)
    frame_depth = 1, # of run_statement() on the call stack
    is_visible = FALSE, has_plot = FALSE,
    error = NULL, last_warning = NULL, missing_package = NULL,
    condition_texts = NULL, # of its warnings and messages
    cause_line = NULL, # of the earlier failure that explains `error`
    seed_before = NULL, seed_after = NULL,

    # Dependencies (data_flow.R, lineage.R)
    flow = NULL, ancestor_ids = NULL,
    defined_keys = NULL, # those of `flow$reads` that existed before the statement ran
    reads_model = FALSE, computes_on_model = FALSE, compares_model_values = FALSE,
    runs_procedure = FALSE,

    # Fits (fit_capture.R, batches.R, other_models.R)
    makes_model = FALSE, makes_direct_fit = FALSE, makes_other_model = FALSE,
    fit_counts = list(), # by call site
    skipped_fit_counts = list(), # by reason
    last_skipped_fit = NULL, has_lost_fits = FALSE, is_refitting = FALSE, batch = NULL,
    recorded_calls = new.env(), # the results that a replay reuses, and their counts
    fold_fits = NULL, # of the cv.glm() call in progress
    is_searching = FALSE, pending_additions = NULL, chosen_fit_id = NULL, # of step()

    # Values that printed numbers may match (candidates.R, covariances.R, scores.R)
    candidate_sets = NULL, covariances = NULL, predictions = NULL, hypothesis = NULL,
    score_attempt_count = 0,

    # Output (output_capture.R, rounding.R, text_output.R, labels.R)
    output_start = NULL, output_offset = NULL, # in bytes: the first, and the first not yet examined
    pieces = NULL, roundings = NULL, scalar_roundings = NULL, formatted_text_count = 0,
    table_pieces = NULL, # of the last kable()
    interpolated_values = NULL, # of the glue() call in progress
    formatted_vectors = NULL, rounded_magnitudes = NULL, # that packages were seen to format
    is_text_parsed = FALSE, mislabelled = NULL,

    # Replay (replay.R, symbolic_values.R)
    inputs = NULL, outputs = list(), # values by variable name
    masked_functions = NULL, # called functions whose names the script also uses for variables
    input_definitions = NULL, # by variable name, the statement that derived it from a model
    is_from_model = FALSE, overwritten_values = NULL,
    replacements = list(), replacing_values = NULL, # see replacements.R
    replays = list(), # by scenario name
    symbolic_cache = new.env(), used_input_keys = NULL, replay_error = NULL,
    unverified_reason = NULL
  )
}

session <- new_record(
  statement = new_statement(line = 1), # the one that is running, or is being replayed
  history = list(), # finished statements by id
  trait_index = new.env(), # by trait, a logical vector over `history`
  ancestors_by_variable = new.env(), # for each variable, statement ids by key
  definitions = new.env(), # by variable, the statement that last derived it from a model

  process_id = Sys.getpid(), # a forked worker inherits the hooks, but must not report events
  is_in_hook = FALSE, hook_call_count = 0,
  is_compiler_enabled = FALSE, # exec/run.R disables it
  reported_errors = character(),
  undefined_names = new.env(), closure_index = NULL, # of is_undefined_in_package()
  instrumented_packages = character(),

  last_model_frame = NULL,
  memoized_values = hashtab(), # of the current statement
  fit_records = list(), # by fit id
  fit_ids_by_fingerprint = hashtab(),
  batch_entries = hashtab(), # by fit id
  batch_totals = c(fits = 0, cost = 0, cells = 0),
  candidate_set_count = 0,
  prediction_count = 0,
  pieces_by_string = new.env(),

  replay_inputs = new.env(), # by key, each statistic that a symbolic value refers to
  pending_replays = new.env(), # by statement id, the results that await reference values
  sandbox_functions = new.env(parent = emptyenv()),
  sandbox = new_record(
    scenario = NULL, observed_values = list(), read_count = 0, reuse_counts = numeric(),
    has_unknown = FALSE, has_replacements = FALSE, replacement_count = 0, function_scope = NULL
  )
)

get_random_seed <- function() globalenv()$.Random.seed

set_random_seed <- function(seed) {
  if (!is.null(seed)) list2env(list(.Random.seed = seed), globalenv())
}

# The catalogue's R expressions. exec/run.R replaces this with what recipes.py generates.
recipes <- list()
