# How well the predictions tell successes from failures.

groups$classification <- function(fit, job) {
  # Probabilities near 1 lose their order in doubles, so those are ranked by the linear predictor.
  by_link <- isTRUE(fit$family$link %in% c("logit", "probit", "cauchit", "cloglog"))
  tie <- if (fit$rank) 1e-10 else 0
  scored <- function(rows, rank_by) {
    successes <- rows$w * rows$y
    failures <- rows$w - successes
    wrong <- ifelse(rows$predicted > 0.5 + tie, failures, successes)
    list(area_under_curve(rank_by, successes, failures, tie), sum(wrong) / sum(rows$w))
  }
  y <- if (inherits(fit, "glm")) fit$y else model.response(fit$model)
  rows <- list(y = to_doubles(y), predicted = to_doubles(fitted(fit)), w = prior_weights(fit))
  values <- list()
  values[c("auc", "error_rate")] <- scored(rows, if (by_link) predict(fit) else rows$predicted)
  if (!is.null(job$request$holdout)) {
    rows <- test_rows(fit, job$request)
    rank_by <- if (by_link) test_rows(fit, job$request, "link")$predicted else rows$predicted
    values[c("test_auc", "test_error_rate")] <- scored(rows, rank_by)
  }
  values
}

area_under_curve <- function(score, successes, failures, tie) {
  if (!length(score) || !all(is.finite(score))) return(NA)
  rising <- order(score)
  score <- as.double(score)[rising]
  rank <- cumsum(c(TRUE, diff(score) > tie * pmax(1, abs(score[-1]))))
  counts <- rowsum(cbind(successes, failures)[rising, , drop = FALSE], rank)
  sum(counts[, 1] * (cumsum(counts[, 2]) - counts[, 2] / 2)) / prod(colSums(counts))
}
