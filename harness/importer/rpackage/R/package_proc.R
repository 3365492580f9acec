# pROC

get_printed_columns.roc <- function(x) list(as.double(x$auc))
