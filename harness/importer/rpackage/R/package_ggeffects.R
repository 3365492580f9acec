# ggeffects

extract_pieces.ggeffects <- function(x, keyword) {
  extract_fields(x, c("predicted", "conf.low", "conf.high"))
}
