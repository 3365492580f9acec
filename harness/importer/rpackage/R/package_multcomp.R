# multcomp

extract_pieces.glht <- function(x, keyword) build_pieces(coef(x))

handle_general_hypothesis <- function(frame, result) {
  register_contrasts(
    result$linfct, result$coef, result$vcov, df = if (result$df > 0) result$df else Inf,
    level = c(attr(result$confint, "conf.level"), 0.95)[1], null_values = result$rhs
  )
}

register_function_hook("multcomp", c("glht.matrix", "confint.glht"), handle_general_hypothesis)
