# The keys by which new rows are recognised as training rows.

training <- data.frame(x = c(0.3, 1, 1, NA), g = factor(c("a", "b", "a", "a")))
new_rows <- list(x = c(1L, 0.1 + 0.2, NA, 2), g = c("a", "a", "a", "b"))
keys <- build_row_keys(training, new_rows)
stopifnot(!anyDuplicated(keys[1:4]), identical(match(keys[5:8], keys[1:4]), c(3L, 1L, 4L, NA)))
