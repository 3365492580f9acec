# effects

register_container_classes("efflist")

extract_pieces.eff <- function(x, keyword) build_pieces(x$transformation$inverse(x$fit))

handle_effect <- function(frame, effect) {
  fit <- frame$mod
  register_contrasts(
    effect$model.matrix, coef(fit), vcov(fit, complete = FALSE),
    df = if (has_fixed_dispersion(fit)) Inf else df.residual(fit),
    level = c(effect$confidence.level, 0.95)[1]
  )
}

register_function_hook("effects", "Effect.lm", handle_effect)
