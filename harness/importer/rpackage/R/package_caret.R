# caret

unwrap_fit.train <- function(x) x$finalModel

extract_pieces.confusionMatrix <- function(x, keyword) {
  do.call(c, lapply(x[c("table", "overall", "byClass")], build_pieces))
}
