"""Groups on request that are about rows: scores, predictions, diagnostics and nested models."""

from harness.statistics.capabilities import Capability
from harness.statistics.definition import (
    NON_NEGATIVE,
    UNIT_INTERVAL,
    Axis,
    StatisticDefinition,
    StatisticRole,
    UndefinedCondition,
    register_group,
)
from harness.statistics.placeholders import FIT, OBSERVED, PREDICTED, WEIGHTS, WEIGHTS_ARGUMENT

_NO_SCALE = (UndefinedCondition.NO_DISPERSION,)
_NO_SPREAD = (UndefinedCondition.NO_RESIDUAL_DF, UndefinedCondition.PERFECT_FIT)
_NEW = Axis.NEW_ROW

# Predictions of a 0/1 response that are nearer than this differ only by rounding, and are tied.
TIE_TOLERANCE = 1e-10
_PREDICTION = frozenset({Capability.PREDICTION})
_SQUARES = frozenset({Capability.SUMS_OF_SQUARES})
_COVARIANCE = frozenset({Capability.COVARIANCE})

_MAE_IN_R = t"weighted.mean(abs({OBSERVED} - {PREDICTED}), {WEIGHTS})"
_MAE_IN_PYTHON = t"np.average(abs({OBSERVED} - {PREDICTED}){WEIGHTS_ARGUMENT})"
_AUC_IN_R = t"""{{  # A tie counts half.
  counts <- rowsum({WEIGHTS} * cbind({OBSERVED}, 1 - {OBSERVED}), round({PREDICTED}, 13))
  sum(counts[, 1] * (cumsum(counts[, 2]) - counts[, 2] / 2)) / prod(colSums(counts))
}}"""
_AUC_IN_PYTHON = t"auc({OBSERVED}, {PREDICTED}{WEIGHTS_ARGUMENT})"
_ERROR_RATE_IN_R = (
    t"weighted.mean(ifelse({PREDICTED} > 0.5, 1 - {OBSERVED}, {OBSERVED}), {WEIGHTS})"
)
_ERROR_RATE_IN_PYTHON = t"error_rate({OBSERVED}, {PREDICTED}{WEIGHTS_ARGUMENT})"

SCORES = register_group(
    "scores",
    {Capability.RESIDUALS},
    on_request=True,
    statistics=(
        StatisticDefinition(
            "mae",
            "Mean absolute error. With weights, Σw·abs(e) / Σw",
            unit_power=1,
            display_name="mean absolute error",
            r_code=_MAE_IN_R,
            python_code=_MAE_IN_PYTHON,
        ),
        StatisticDefinition(
            "test_mae",
            "Mean absolute error on the hold-out rows",
            unit_power=1,
            required_setting="test",
            required_capabilities=_PREDICTION,
            display_name="hold-out mean absolute error",
            r_code=_MAE_IN_R,
            python_code=_MAE_IN_PYTHON,
            domain=NON_NEGATIVE,
        ),
    ),
)

CLASSIFICATION = register_group(
    "classification",
    {Capability.RESIDUALS},
    on_request=True,
    statistics=(
        StatisticDefinition(
            "auc",
            "Probability that a success is predicted higher than a failure; a tie counts half",
            display_name="AUC",
            r_code=_AUC_IN_R,
            python_code=_AUC_IN_PYTHON,
            domain=UNIT_INTERVAL,
        ),
        StatisticDefinition(
            "error_rate",
            "Fraction misclassified when a prediction above 0.5 means success",
            r_code=_ERROR_RATE_IN_R,
            python_code=_ERROR_RATE_IN_PYTHON,
            domain=UNIT_INTERVAL,
        ),
        StatisticDefinition(
            "test_auc",
            "AUC on the hold-out rows",
            required_setting="test",
            required_capabilities=_PREDICTION,
            display_name="hold-out AUC",
            r_code=_AUC_IN_R,
            python_code=_AUC_IN_PYTHON,
            domain=UNIT_INTERVAL,
        ),
        StatisticDefinition(
            "test_error_rate",
            "Error rate on the hold-out rows",
            required_setting="test",
            required_capabilities=_PREDICTION,
            display_name="hold-out error rate",
            r_code=_ERROR_RATE_IN_R,
            python_code=_ERROR_RATE_IN_PYTHON,
            domain=UNIT_INTERVAL,
        ),
    ),
)

FITTED_VALUES = register_group(
    "fitted",
    {Capability.PREDICTION},
    on_request=True,
    statistics=(
        StatisticDefinition(
            "fitted",
            "Fitted values, on the response's scale",
            Axis.ROW,
            1,
            r_code=t"fitted({FIT})",
            python_code=t"{PREDICTED}",
        ),
    ),
)

INFLUENCE = register_group(
    "influence",
    {Capability.LEVERAGE},
    on_request=True,
    statistics=(
        StatisticDefinition(
            "hat_values", "Leverage: hatvalues(fit)", Axis.ROW, domain=UNIT_INTERVAL
        ),
        StatisticDefinition(
            "standardized_residuals",
            "Residual / its standard error: rstandard(fit)",
            Axis.ROW,
            0,
            _NO_SPREAD,
        ),
        StatisticDefinition(
            "studentized_residuals",
            "The same, with σ from the other rows: rstudent(fit)",
            Axis.ROW,
            0,
            _NO_SPREAD,
        ),
        StatisticDefinition(
            "cooks_distance",
            "How far the row moves the coefficients: cooks.distance(fit)",
            Axis.ROW,
            0,
            _NO_SPREAD,
            domain=NON_NEGATIVE,
        ),
        StatisticDefinition(
            "dffits",
            "How far the row moves its own fitted value: dffits(fit)",
            Axis.ROW,
            0,
            _NO_SPREAD,
        ),
    ),
)

PREDICTION = register_group(
    "prediction",
    {Capability.PREDICTION},
    on_request=True,
    keys=("predict", "level"),
    statistics=(
        StatisticDefinition(
            "predictions",
            "Predicted mean, on the response's scale",
            _NEW,
            1,
            required_setting="predict",
        ),
        StatisticDefinition(
            "prediction_se",
            "Standard error of the predicted mean: predict's se.fit",
            _NEW,
            1,
            _NO_SCALE,
            "predict",
            _COVARIANCE,
            domain=NON_NEGATIVE,
        ),
        StatisticDefinition(
            "mean_low",
            "Lower end of the confidence interval for the mean",
            _NEW,
            1,
            _NO_SCALE,
            "predict",
            _SQUARES,
            role=StatisticRole.INTERVAL_LOWER_BOUND,
        ),
        StatisticDefinition(
            "mean_high",
            "Upper end of the confidence interval for the mean",
            _NEW,
            1,
            _NO_SCALE,
            "predict",
            _SQUARES,
        ),
        StatisticDefinition(
            "prediction_low",
            "Lower end of the prediction interval for a new row of weight 1",
            _NEW,
            1,
            _NO_SCALE,
            "predict",
            _SQUARES,
            role=StatisticRole.INTERVAL_LOWER_BOUND,
        ),
        StatisticDefinition(
            "prediction_high",
            "Upper end of the prediction interval for a new row of weight 1",
            _NEW,
            1,
            _NO_SCALE,
            "predict",
            _SQUARES,
        ),
    ),
)

NESTED = register_group(
    "nested",
    {Capability.NESTED_TESTS},
    on_request=True,
    keys=("versus",),
    statistics=(
        StatisticDefinition(
            "nested_statistic",
            "anova(small, large): χ² if the dispersion is fixed, else F",
            required_setting="versus",
            display_name="test statistic for the nested models",
        ),
        StatisticDefinition(
            "nested_p_value",
            "Its upper-tail probability",
            required_setting="versus",
            display_name="p-value for the nested models",
            domain=UNIT_INTERVAL,
        ),
    ),
)

ASSUMPTIONS = register_group(
    "assumptions",
    {Capability.RESIDUAL_TESTS},
    on_request=True,
    r_packages=("lmtest",),
    statistics=(
        StatisticDefinition(
            "breusch_pagan",
            "Studentised test of constant variance: lmtest::bptest(fit)",
            display_name="Breusch-Pagan statistic",
            r_code=t"lmtest::bptest({FIT})$statistic",
            domain=NON_NEGATIVE,
        ),
        StatisticDefinition(
            "breusch_pagan_p",
            "Its upper-tail probability",
            display_name="Breusch-Pagan p-value",
            r_code=t"lmtest::bptest({FIT})$p.value",
            domain=UNIT_INTERVAL,
        ),
        StatisticDefinition(
            "durbin_watson",
            "Near 2 if successive errors are uncorrelated: lmtest::dwtest(fit)",
            display_name="Durbin-Watson statistic",
            r_code=t"lmtest::dwtest({FIT}, exact = FALSE)$statistic",
            domain=NON_NEGATIVE,
        ),
    ),
)
