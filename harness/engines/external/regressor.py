"""Drives a scikit-learn-style regressor or classifier as an engine."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from harness.data.table import FloatArray
from harness.engines.external.problem import Problem
from harness.errors import Unsupported
from harness.models.families import Family


def is_regressor(candidate: object) -> TypeGuard[type]:
    """Return whether `candidate` is a class with scikit-learn's `fit` and `predict`."""
    return (
        isinstance(candidate, type) and hasattr(candidate, "fit") and hasattr(candidate, "predict")
    )


def fit_regressor(
    regressor: type, problem: Problem, setting_names: Collection[str]
) -> dict[str, FloatArray | float]:
    """Fit the class `regressor` to `problem`, and return its statistics by name.

    The attributes of `problem` in `setting_names` are passed to a constructor that accepts them.

    Raises:
        Unsupported: The class cannot express the model. Its `links` must list the model's link,
            and default to the one that scikit-learn uses for the family.
    """
    family = problem.family
    if family is None and hasattr(regressor, "families"):
        families = regressor.families
        if not {"gaussian", "all"} & ({families} if isinstance(families, str) else set(families)):
            raise Unsupported("its `families` do not include gaussian")
    if family is not None:
        default_link = (
            "logit" if family.is_binomial else "identity" if family.var_power == 0 else "log"
        )
        links = getattr(regressor, "links", default_link)
        if links != "all" and family.link not in ([links] if isinstance(links, str) else links):
            raise Unsupported(f"its `links` do not include {family.link}")
    return EstimatorDriver(regressor, family, setting_names).compute_statistics(problem)


@dataclass(frozen=True)
class EstimatorDriver:
    """Fits the class `regressor` with `family`, or by least squares if that is None."""

    regressor: Any
    family: Family | None
    setting_names: Collection[str] = ()  # of the model's kind, for the constructor

    def compute_statistics(self, problem: Problem) -> dict[str, FloatArray | float]:
        """Fit `problem`, and return its residual statistics and any coefficients by name."""
        estimator = self._fit_estimator(problem)
        residuals, weights = self._compute_residuals(estimator, problem), _get_weights(problem)
        if self.family and self.family.is_binomial:
            residuals -= problem.y * (weights == 0)  # R sets such a response to 0.
        sse = weights @ residuals**2
        mse = sse / weights.sum()
        values = {"mse": mse, "rmse": np.sqrt(mse), "sse": sse, "residuals": residuals}
        if hasattr(estimator, "coef_") and (
            hasattr(estimator, "intercept_") or not problem.intercept
        ):
            intercept = np.ravel(estimator.intercept_ if problem.intercept else [])
            values["coefficients"] = np.concatenate([intercept, np.ravel(estimator.coef_)])
        if problem.test:
            values["test_mse"] = self._compute_pooled_mse([(estimator, problem.test)])
        if problem.folds:
            values["cv_mse"] = self._compute_pooled_mse(
                [(self._fit_estimator(a), b) for a, b in problem.folds]
            )
        return values

    @property
    def _is_classifier(self) -> bool:
        is_binomial = self.family is not None and self.family.is_binomial
        return is_binomial and hasattr(self.regressor, "predict_proba")

    def _create_estimator(self, problem: Problem) -> Any:
        """Instantiate the class with the settings that it accepts. It adds the intercept."""
        parameters, family = inspect.signature(self.regressor).parameters, self.family
        if not problem.intercept and "fit_intercept" not in parameters:
            raise Unsupported("the regressor has no `fit_intercept` to turn off")
        settings: dict[str, object] = {"fit_intercept": problem.intercept}
        settings |= {name: getattr(problem, name) for name in self.setting_names}
        if family is None and hasattr(self.regressor, "families"):
            family = Family("gaussian", "identity", 0.0)
        if family is not None:
            settings |= {"family": family.name, "link": family.link}
            settings |= {"power": family.var_power, "theta": family.theta}
            if family.theta and "theta" not in parameters:
                raise Unsupported("the regressor has no `theta` to set")
            if (
                family.name == "tweedie"
                and family.var_power not in (1, 2)
                and "power" not in parameters
            ):
                raise Unsupported("the regressor has no `power` to set")
        return self.regressor(
            **{k: v for k, v in settings.items() if k in parameters and v is not None}
        )

    def _fit_estimator(self, problem: Problem) -> Any:
        features = _get_features(problem)
        if not features.shape[1]:
            raise Unsupported("a regressor needs at least one predictor")
        estimator, (target, weights) = self._create_estimator(problem), self._absorb_offset(problem)
        if self._is_classifier:
            if not np.isin(target, (0, 1)).all():  # Split each row into successes and failures.
                weights = np.concatenate([target, 1 - target]) * np.tile(_get_weights(problem), 2)
                features, target = np.tile(features, (2, 1)), np.repeat([1, 0], len(target))
            if np.ptp(target) == 0:
                raise Unsupported("a classifier needs both successes and failures")
            target = target.astype(int)
        if weights is None:
            estimator.fit(features, target)
        elif "sample_weight" in inspect.signature(estimator.fit).parameters:
            estimator.fit(features, target, sample_weight=weights.copy())
        else:
            raise Unsupported("the regressor's fit takes no `sample_weight`")
        return estimator

    def _absorb_offset(self, problem: Problem) -> tuple[FloatArray, FloatArray | None]:
        """Return a response and weights that give the fit of `problem` without an offset."""
        family = self.family
        if problem.offset is None:
            return problem.y.copy(), problem.weights
        if family is None or (family.link, family.var_power) == ("identity", 0):
            return problem.y - problem.offset, problem.weights
        if family.link != "log" or family.var_power is None:
            raise Unsupported(f"a regressor has no offset for {family}")
        # Fit rates weighted by exposure, as scikit-learn's insurance examples do.
        exposure = np.exp(problem.offset)
        return problem.y / exposure, _get_weights(problem) * exposure ** (2 - family.var_power)

    def _compute_residuals(self, estimator: Any, problem: Problem) -> FloatArray:
        features = _get_features(problem)
        if self._is_classifier:
            means = np.asarray(estimator.predict_proba(features), dtype=float)[:, 1]
        else:
            means = np.asarray(estimator.predict(features), dtype=float).reshape(len(problem.y))
        if problem.offset is not None and self.family and self.family.link == "log":
            return np.asarray(problem.y - means * np.exp(problem.offset))
        return np.asarray(problem.y - (0 if problem.offset is None else problem.offset) - means)

    def _compute_pooled_mse(self, splits: list[tuple[Any, Problem]]) -> float:
        sse = sum(
            _get_weights(rows) @ self._compute_residuals(estimator, rows) ** 2
            for estimator, rows in splits
        )
        return float(sse / sum(_get_weights(rows).sum() for _, rows in splits))


def _get_features(problem: Problem) -> FloatArray:
    return problem.X.to_numpy(copy=True)[:, int(problem.intercept) :]


def _get_weights(problem: Problem) -> FloatArray:
    return np.ones(len(problem.y)) if problem.weights is None else problem.weights
