"""The code for a ridge, lasso or elastic net: NumPy in Python, and `glmnet` in R."""

from collections.abc import Iterator

import numpy as np

from harness.codegen.datasets import format_python_literal
from harness.codegen.matrix_models import MatrixCodeGenerator, MatrixFitCode, generate_r_prints
from harness.codegen.registry import CODE_GENERATORS
from harness.data.code_formatting import format_comment, format_wrapped_list
from harness.diagnosis.models.penalized import format_sklearn_call
from harness.diagnosis.reference_fit import ReferenceFit
from harness.formula.prepare import PreparedModel
from harness.models.kinds.penalized import PenalizedSpec

# By statistic, the fields of the Python fit and of R's.
_PATH_FIELDS = frozendict(
    lambdas=("lambdas", "fit$lambda"),
    nonzero_count_path=("df", "fit$df"),
    deviance_ratio_path=("dev_ratio", "fit$dev.ratio"),
    nonzero_count=("df[0]", "fit$df"),
    deviance_ratio=("dev_ratio[0]", "fit$dev.ratio"),
    cv_error_path=("cvm", "unname(cv$cvm)"),
    cv_se_path=("cvsd", "unname(cv$cvsd)"),
    lambda_min=("lambda_min", "cv$lambda.min"),
    lambda_1se=("lambda_1se", "cv$lambda.1se"),
)
_R_NAMES = frozendict(lambdas="lambda", factors="penalty.factor")
_R_FOLDS = """\
predicted <- numeric(length(train$y))
for (k in unique(train$fold)) {
  is_held <- train$fold == k
  predicted[is_held] <- predict_means(run(glmnet::glmnet, !is_held), train)[is_held]
}"""
_R_PREDICTION = """\
predict_means <- function(fit, rows) {
  predict(fit, rows$x, newoffset = rows$offset, type = "response")
}"""


def _list_options(prepared: PreparedModel) -> dict[str, object]:
    """Return the arguments of the helper `glmnet` that are not its defaults."""
    spec, design = PenalizedSpec.narrow(prepared.model.spec), prepared.design
    penalty, factors = spec.penalty, spec.list_factors(design)[design.has_intercept :]
    options = {
        "family": spec.family and spec.family_name,
        "alpha": spec.alpha,
        "lambdas": None if spec.lambdas is None else np.squeeze(spec.lambdas).tolist(),
        "factors": factors.tolist() if penalty["factors"] else None,
        "standardize": None if penalty["standardize"] else False,
        "nlambda": penalty["nlambda"] and int(penalty["nlambda"]),
        "lambda_min_ratio": penalty["lambda_min_ratio"],
    }
    return {key: value for key, value in options.items() if value is not None}


def _format_r_value(value: object) -> str:
    if isinstance(value, list):
        return format_wrapped_list("c(", map(_format_r_value, value), ")", " " * 6)
    return repr(value).replace("'", '"').replace("inf", "Inf").replace("False", "FALSE")


class PenalizedCodeGenerator(MatrixCodeGenerator):
    """Prints the converged fit at one lambda, or along a path."""

    def build_python_call(self, fit: MatrixFitCode) -> tuple[str, dict[str, str]]:
        options = {
            key: format_wrapped_list("[", map(format_python_literal, value), "]", " " * 8)
            if isinstance(value, list)
            else repr(value)
            for key, value in _list_options(fit.prepared).items()
        }
        return "cv_glmnet" if "lambda_min" in fit.reference.quantities else "glmnet", options

    def build_python_values(self, fit: MatrixFitCode) -> tuple[list[str], dict[str, str]]:
        spec, lines = PenalizedSpec.narrow(fit.prepared.model.spec), []

        def format_means(links: str) -> str:
            return f"family_mean({spec.family_name!r}, {links})" if spec.family else links

        if call := format_sklearn_call(ReferenceFit(fit.prepared, fit.reference)):
            subject = "For each lambda `lam`, the" if spec.is_path else "The"
            lines += [format_comment(f"{subject} same fit in scikit-learn is:"), f"#   {call}"]
        values = {"coefficients": f"{fit.path_code}.iloc[0]", "coefficient_path": fit.path_code}
        values |= {name: f"fit.{field}" for name, (field, _) in _PATH_FIELDS.items()}
        means = {key: format_means(fit.format_predictions(key)) for key in fit.tables}
        values["mse"] = fit.format_mse(means["data"], "data") + "[0]"
        if "test" in means:
            values["test_mse_path"] = fit.format_mse(means["test"], "test")
            values["test_mse"] = values["test_mse_path"] + "[0]"
        if "new" in means:
            values["predictions"] = means["new"] + "[:, 0]"
        if "cv_mse" in fit.reference.quantities:
            lines.append(f"predicted = {fit.format_fold_predictions()}")
            values["cv_mse"] = fit.format_mse(format_means("predicted"), "data") + "[0]"
        return lines, values

    def generate_r_fit(self, prepared: PreparedModel) -> Iterator[str]:
        spec, has_intercept = (
            PenalizedSpec.narrow(prepared.model.spec),
            prepared.design.has_intercept,
        )
        options = _list_options(prepared) | ({} if has_intercept else {"intercept": False})
        y = "cbind(1 - y, y)[rows, ]" if spec.family_name == "binomial" else "y[rows]"
        arguments = [
            *("x[rows, ]", y, "weights = w[rows]", "offset = offset[rows]"),
            *(
                f"{_R_NAMES.get(key, key.replace('_', '.'))} = {_format_r_value(value)}"
                for key, value in options.items()
            ),
        ]
        yield "# Without `control`, glmnet stops early, often with only two correct digits."
        yield "control <- list(thresh = 1e-24, maxit = 1e8)"
        yield 'if (packageVersion("glmnet") >= "5.0") control <- list(control = control)'
        yield "glmnet::glmnet.control(pmin = 1e-15)"
        yield "run <- function(fitter, rows = TRUE, ...) {"
        yield format_wrapped_list("  arguments <- with(train, list(", arguments, "))", "    ")
        yield from ("  do.call(fitter, c(arguments, control, list(...)))", "}")
        yield from (_R_PREDICTION, "fit <- run(glmnet::glmnet)")
        if prepared.fold_count:
            yield "cv <- run(glmnet::cv.glmnet, foldid = train$fold)" if spec.is_path else _R_FOLDS
        path = f"t(as.matrix(coef(fit)){'' if has_intercept else '[-1, , drop = FALSE]'})"
        values = {"coefficients": f"{path}[1, ]", "coefficient_path": path}
        values |= {name: code for name, (_, code) in _PATH_FIELDS.items()}
        mse = "with({0}, unname(apply((y - predict_means(fit, {0}))^2, 2, weighted.mean, w)))"
        values |= dict.fromkeys(("test_mse", "test_mse_path"), mse.format("held_out"))
        values |= {
            "mse": mse.format("train"),
            "cv_mse": "weighted.mean((train$y - predicted)^2, train$w)",
            "predictions": "unname(predict_means(fit, new_rows)[, 1])",
        }
        yield from generate_r_prints(prepared, values)


CODE_GENERATORS.register(PenalizedSpec, PenalizedCodeGenerator())
