# The interface of a model class.
#
# To support a new class, add one file with methods for the generics below and for
# extract_pieces(). It calls register_fitters(), and register_function_hook() with a callback that
# passes each fit to capture_fit(). model_lm.R is the full example.

# Whether `x` is of a class whose fits are captured.
is_model <- function(x) UseMethod("is_model")

is_model.default <- function(x) FALSE

# A list that is identical for two fits only if they are the same fit. It has `coefficients`.
get_fit_signature <- function(fit) UseMethod("get_fit_signature")

# Registers the statistics that every fit of the class has. Sets `record$results` to their set.
register_fit_candidates <- function(fit, record) UseMethod("register_fit_candidates")

# Why `fit` cannot be written as a case, or NULL.
get_unsupported_reason <- function(fit) UseMethod("get_unsupported_reason")

get_unsupported_reason.default <- function(fit) NULL

# The cost of verifying `fit` in a batch, relative to lm(); NA if it cannot be part of a batch.
get_batch_cost <- function(fit) UseMethod("get_batch_cost")

get_batch_cost.default <- function(fit) NA

# The fit that `x` wraps, or `x` itself.
unwrap_fit <- function(x) UseMethod("unwrap_fit")

unwrap_fit.default <- function(x) x
