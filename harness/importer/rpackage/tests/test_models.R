# One check of the methods of every model class, and the matching of numbers.

fits <- list(
  lm = lm(mpg ~ wt, mtcars), aov = aov(mpg ~ factor(cyl), mtcars),
  glm = glm(am ~ wt, binomial, mtcars), negbin = MASS::glm.nb(Days ~ Sex, MASS::quine)
)
for (fit in fits) {
  candidates <- Filter(Negate(is.null), build_linear_candidates(fit))
  results <- new_candidate_set(1, "", candidates)
  derived <- build_derived_candidates(fit, results)
  stopifnot(
    is_model(fit), is.null(get_unsupported_reason(fit)), get_batch_cost(fit) >= 1,
    is_same_fit(fit, fit), sum(vapply(fits, is_same_fit, NA, fit)) == 1,
    get_model_kind(fit) %in% class(fit),
    identical(describe_results(fit)$coefficients, coef(fit)),
    lookup_r_values(results, get_loss_statistic(fit)) == deviance(fit),
    lookup_r_values(results, get_variance_statistic(fit)) > 0,
    length(get_training_values(fit)$y) == nobs(fit),
    length(get_piece_values(extract_pieces(fit))) > 0,
    !anyNA(get_piece_values(extract_pieces(summary(fit)))),
    length(Filter(Negate(is.null), derived)) > 10
  )
}

# A subclass has its own print method, so its numbers are not assumed.
subclass_pieces <- extract_pieces(structure(fits$lm, class = c("custom", "lm")))
stopifnot(!is_model(mtcars), is.na(get_piece_values(subclass_pieces)))
stopifnot(identical(get_piece_values(extract_pieces(data.frame(factor("a"), 0.5))), 0.5))

candidate_sets <- list(new_candidate_set(1, "", list(new_candidate("n", c(32, pi), "nobs"))))
count_matches <- function(value, keywords = "") {
  length(find_matches(value, keywords, is_direct = TRUE, candidate_sets))
}
stopifnot(
  count_matches(pi * (1 + 1e-13)) == 1, count_matches(pi * (1 + 1e-9)) == 0,
  count_matches(32) == 0, count_matches(32, "nobs") == 1,
  identical(parse_numbers("x1 -1,234.50 p<0.05 3e-2")$values, c(-1234.5, 0.03))
)

# The search for near candidates omits none that find_positions() matches.
set.seed(1)
numbers <- c(rnorm(20) * 10^(-15:4), 0, Inf, -Inf, NA)
near_set <- new_candidate_set(1, "", c(
  lapply(numbers, new_candidate, statistic = "sse"), list(new_candidate("fitted", c(0, 1e6))),
  lapply(numbers, \(x) c(new_candidate("", x), tolerance = 1e-8, is_requested = TRUE))
))
for (value in na.omit(c(outer(numbers, 1 + c(0, -9e-12, 9e-12, 9e-9)), numbers + 3e-15, 9e-8))) {
  is_match <- function(candidate) !is.na(find_positions(value, candidate))
  near <- list_near_candidates(near_set, value)
  stopifnot(identical(Filter(is_match, near), Filter(is_match, get_candidates(near_set))))
}
stopifnot(length(list_near_candidates(near_set, 123)) == 0)
