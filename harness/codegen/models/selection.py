"""The code for a subset selection: NumPy in Python, and `leaps::regsubsets` in R."""

from collections.abc import Iterator

from harness.codegen.matrix_models import MatrixCodeGenerator, MatrixFitCode, generate_r_prints
from harness.codegen.registry import CODE_GENERATORS
from harness.engines.native.engine import fit_native
from harness.formula.prepare import PreparedModel
from harness.models.kinds.selection import SelectionSpec

_SUMMARY_FIELDS = frozendict(
    subset_rss="rss",
    subset_r_squared="rsq",
    subset_adj_r_squared="adjr2",
    subset_cp="cp",
    subset_bic="bic",
)
_R_FUNCTIONS = """\
search <- function(rows) {{
  x <- train$x[rows, , drop = FALSE]
  fit <- leaps::regsubsets(
    x, train$y[rows], train$w[rows], nvmax = {size}, method = "{method}",
    intercept = {intercept}, really.big = TRUE
  )
  # Without an intercept, leaps leaves the weights out of the total sum of squares.
  if (!fit$intercept) fit$nullrss <- sum((train$w * train$y^2)[rows])
  fit <- summary(fit)
  # coef() can name the wrong columns if some are dependent, so each subset is fitted again.
  x <- {matrix}
  fit$path <- sapply(seq_len({size}), function(size) {{
    used <- colnames(x) %in% names(which(fit$which[size, ]))
    b <- lm.wfit(x[, used, drop = FALSE], train$y[rows], train$w[rows], tol = 1e-12)$coefficients
    replace(setNames(numeric(ncol(x)), colnames(x)), used, b)
  }})
  fit
}}
predict_sizes <- function(fit, x) {matrix} %*% fit$path
fit <- search(TRUE)
print(fit$outmat)"""
_R_FOLDS = """\
predicted <- matrix(NA, length(train$y), ncol(fit$path))
for (k in unique(train$fold)) {
  is_held <- train$fold == k
  predicted[is_held, ] <- predict_sizes(search(!is_held), train$x[is_held, , drop = FALSE])
}"""


def _count_sizes(prepared: PreparedModel) -> int:
    return len(fit_native(prepared).quantities["subset_rss"].values)


class SelectionCodeGenerator(MatrixCodeGenerator):
    """Prints the criteria and the coefficients of each size."""

    def build_python_call(self, fit: MatrixFitCode) -> tuple[str, dict[str, str]]:
        method = SelectionSpec.narrow(fit.prepared.model.spec).method
        return "regsubsets", {"nvmax": str(_count_sizes(fit.prepared)), "method": repr(method)}

    def build_python_values(self, fit: MatrixFitCode) -> tuple[list[str], dict[str, str]]:
        lines, values = [], {name: f"fit.{field}" for name, field in _SUMMARY_FIELDS.items()}
        values["subset_coefficients"] = fit.path_code
        if "test" in fit.tables:
            values["subset_test_mse"] = fit.format_mse(fit.format_predictions("test"), "test")
        if fit.prepared.fold_count:
            lines.append(f"predicted = {fit.format_fold_predictions()}")
            values["subset_cv_mse"] = fit.format_mse("predicted", "data")
        return lines, values

    def generate_r_fit(self, prepared: PreparedModel) -> Iterator[str]:
        has_intercept, size_count = prepared.design.has_intercept, _count_sizes(prepared)
        yield _R_FUNCTIONS.format(
            size=size_count,
            method=SelectionSpec.narrow(prepared.model.spec).method,
            intercept=str(has_intercept).upper(),
            matrix='cbind("(Intercept)" = 1, x)' if has_intercept else "x",
        )
        yield from [_R_FOLDS] * bool(prepared.fold_count)
        values = {name: f"fit${field}[1:{size_count}]" for name, field in _SUMMARY_FIELDS.items()}
        mse = "with({}, apply((y - {})^2, 2, weighted.mean, w))"
        values |= {
            "subset_coefficients": "t(fit$path)",
            "subset_test_mse": mse.format("held_out", "predict_sizes(fit, x)"),
            "subset_cv_mse": mse.format("train", "predicted"),
        }
        yield from generate_r_prints(prepared, values)


CODE_GENERATORS.register(SelectionSpec, SelectionCodeGenerator())
