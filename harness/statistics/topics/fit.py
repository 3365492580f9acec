"""The groups that are computed for every model to which they apply."""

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

_NO_DF = (UndefinedCondition.NO_RESIDUAL_DF,)
_NO_SCALE = (UndefinedCondition.NO_DISPERSION,)
_NO_ERRORS = (*_NO_SCALE, UndefinedCondition.PERFECT_FIT)
_NO_LIKELIHOOD = (
    UndefinedCondition.NO_LIKELIHOOD,
    UndefinedCondition.INFINITE_LIKELIHOOD,
    *_NO_ERRORS,
)
_NO_TEST = (*_NO_DF, UndefinedCondition.NO_TERM, UndefinedCondition.PERFECT_FIT)
_CONSTANT = (UndefinedCondition.CONSTANT_RESPONSE,)
_COEFFICIENT = Axis.COEFFICIENT
_COVARIANCE = frozenset({Capability.COVARIANCE})
_RESIDUAL_DF = frozenset({Capability.RESIDUAL_DF})
_LIKELIHOOD = frozenset({Capability.LIKELIHOOD})
_ESTIMATES = frozenset({Capability.COEFFICIENTS})

_MSE_IN_R = t"weighted.mean(({OBSERVED} - {PREDICTED})^2, {WEIGHTS})"
_MSE_IN_PYTHON = t"np.average(({OBSERVED} - {PREDICTED}) ** 2{WEIGHTS_ARGUMENT})"

ERRORS = register_group(
    "errors",
    {Capability.RESIDUALS},
    (
        StatisticDefinition(
            "mse",
            "Prediction MSE: SSE / n. With weights, Σwe² / Σw",
            unit_power=2,
            title="prediction MSE",
            display_name="MSE",
            r_code=_MSE_IN_R,
            python_code=_MSE_IN_PYTHON,
        ),
        StatisticDefinition(
            "rmse",
            "Square root of the prediction MSE",
            unit_power=1,
            display_name="RMSE",
            r_code=t"sqrt({_MSE_IN_R})",
            python_code=t"np.sqrt({_MSE_IN_PYTHON})",
        ),
        StatisticDefinition(
            "n",
            "Rows used, not counting those of weight zero",
            display_name="number of rows",
            r_code=t"sum({WEIGHTS} > 0)",
            python_code=t"np.count_nonzero({WEIGHTS})",
        ),
        StatisticDefinition(
            "sse",
            "Sum of squared errors. With weights, Σwe²",
            unit_power=2,
            display_name="SSE",
            r_code=t"sum({WEIGHTS} * ({OBSERVED} - {PREDICTED})^2)",
            python_code=t"np.sum({WEIGHTS} * ({OBSERVED} - {PREDICTED}) ** 2)",
        ),
        StatisticDefinition(
            "residuals",
            "Observed − predicted, unweighted",
            Axis.ROW,
            1,
            r_code=t"{OBSERVED} - {PREDICTED}",
            python_code=t"{OBSERVED} - {PREDICTED}",
        ),
    ),
)

SUMMARY = register_group(
    "summary",
    (),
    keys=("level",),
    statistics=(
        StatisticDefinition(
            "residual_mse",
            "SSE / (n − rank): sigma(fit)^2 of an lm. For a glm, deviance / df",
            unit_power=2,
            undefined_if=_NO_DF,
            title="residual MSE",
            required_capabilities=_RESIDUAL_DF,
            display_name="residual MSE",
            r_code=t"deviance({FIT}) / df.residual({FIT})",
            python_code=t"{FIT}.deviance / {FIT}.df_resid",
        ),
        StatisticDefinition(
            "sigma",
            "Residual standard error: root of the residual MSE",
            unit_power=1,
            undefined_if=_NO_DF,
            required_capabilities=_RESIDUAL_DF,
            display_name="residual standard error",
            r_code=t"sqrt(deviance({FIT}) / df.residual({FIT}))",
            python_code=t"np.sqrt({FIT}.deviance / {FIT}.df_resid)",
        ),
        StatisticDefinition(
            "df_residual",
            "Residual degrees of freedom: n − rank",
            required_capabilities=_RESIDUAL_DF,
            display_name="number of residual degrees of freedom",
            r_code=t"df.residual({FIT})",
            python_code=t"{FIT}.df_resid",
        ),
        StatisticDefinition(
            "log_likelihood",
            "Log-likelihood at its maximum",
            undefined_if=_NO_LIKELIHOOD,
            required_capabilities=_LIKELIHOOD,
            r_code=t"c(logLik({FIT}))",
            python_code=t"{FIT}.llf",
        ),
        StatisticDefinition(
            "aic",
            "AIC, with any σ or theta as a parameter",
            undefined_if=_NO_LIKELIHOOD,
            required_capabilities=_LIKELIHOOD,
            display_name="AIC",
            r_code=t"AIC({FIT})",
            python_code=t"{FIT}.aic",
        ),
        StatisticDefinition(
            "bic",
            "BIC, with the same parameters",
            undefined_if=_NO_LIKELIHOOD,
            required_capabilities=_LIKELIHOOD,
            display_name="BIC",
            r_code=t"BIC({FIT})",
            python_code=t"{FIT}.bic",
        ),
        StatisticDefinition(
            "coefficients",
            "The estimates",
            _COEFFICIENT,
            1,
            required_capabilities=_ESTIMATES,
            display_name="coefficient",
            r_code=t"coef({FIT})",
            python_code=t"coef({FIT})",
        ),
        StatisticDefinition(
            "std_errors",
            "Standard errors of the estimates",
            _COEFFICIENT,
            1,
            _NO_SCALE,
            required_capabilities=_COVARIANCE,
            display_name="standard error",
            domain=NON_NEGATIVE,
        ),
        StatisticDefinition(
            "t_values",
            "Estimate / standard error: t, or z",
            _COEFFICIENT,
            0,
            _NO_ERRORS,
            required_capabilities=_COVARIANCE,
            display_name="t value",
        ),
        StatisticDefinition(
            "p_values",
            "Two-sided probability of t or z",
            _COEFFICIENT,
            0,
            _NO_ERRORS,
            role=StatisticRole.COEFFICIENT_P_VALUE,
            required_capabilities=_COVARIANCE,
            display_name="p-value",
            domain=UNIT_INTERVAL,
        ),
        StatisticDefinition(
            "conf_low",
            "Lower end of the confidence interval",
            _COEFFICIENT,
            1,
            _NO_SCALE,
            role=StatisticRole.INTERVAL_LOWER_BOUND,
            required_capabilities=_COVARIANCE,
            display_name="lower confidence limit",
        ),
        StatisticDefinition(
            "conf_high",
            "Upper end of the confidence interval",
            _COEFFICIENT,
            1,
            _NO_SCALE,
            required_capabilities=_COVARIANCE,
            display_name="upper confidence limit",
        ),
    ),
)

SQUARES = register_group(
    "squares",
    {Capability.SUMS_OF_SQUARES},
    (
        StatisticDefinition(
            "r_squared",
            "R², about zero when there is no intercept",
            undefined_if=_CONSTANT,
            display_name="R²",
            r_code=t"summary({FIT})$r.squared",
            python_code=t"{FIT}.rsquared",
        ),
        StatisticDefinition(
            "adj_r_squared",
            "R² adjusted for the degrees of freedom",
            undefined_if=_NO_DF + _CONSTANT,
            display_name="adjusted R²",
            r_code=t"summary({FIT})$adj.r.squared",
            python_code=t"{FIT}.rsquared_adj",
        ),
        StatisticDefinition(
            "f_statistic",
            "F for all terms but the intercept",
            undefined_if=_NO_TEST,
            display_name="F statistic",
            r_code=t"summary({FIT})$fstatistic[1]",
            python_code=t"{FIT}.fvalue",
        ),
        StatisticDefinition(
            "f_p_value",
            "Upper-tail probability of F",
            undefined_if=_NO_TEST,
            display_name="p-value of the F test",
            r_code=t"with(summary({FIT}), "
            t"pf(fstatistic[1], fstatistic[2], df[2], lower.tail = FALSE))",
            python_code=t"{FIT}.f_pvalue",
            domain=UNIT_INTERVAL,
        ),
        StatisticDefinition(
            "anova_ss",
            "Sequential sums of squares, as anova(fit) lists them",
            Axis.TERM,
            2,
            role=StatisticRole.SUM_OF_SQUARES,
            anova_type=1,
            display_name="sequential sum of squares",
        ),
        StatisticDefinition(
            "loocv_mse",
            "Prediction MSE with each row left out in turn",
            unit_power=2,
            undefined_if=(UndefinedCondition.FULL_LEVERAGE,),
            display_name="leave-one-out MSE",
            r_code=t"weighted.mean((({OBSERVED} - {PREDICTED})[{WEIGHTS} > 0] "
            t"/ (1 - hatvalues({FIT})))^2, {WEIGHTS}[{WEIGHTS} > 0])",
            python_code=t"np.average(({FIT}.resid / (1 - hatvalues({FIT}))) ** 2"
            t"{WEIGHTS_ARGUMENT})",
            domain=NON_NEGATIVE,
        ),
    ),
)

DEVIANCE = register_group(
    "deviance",
    {Capability.DEVIANCE},
    (
        StatisticDefinition(
            "deviance",
            "Residual deviance",
            title="deviance",
            r_code=t"deviance({FIT})",
            python_code=t"{FIT}.deviance",
        ),
        StatisticDefinition(
            "null_deviance",
            "Deviance with only any intercept and offset",
            r_code=t"{FIT}$null.deviance",
            python_code=t"null_deviance({FIT})",
        ),
        StatisticDefinition(
            "df_null",
            "Degrees of freedom of the null deviance",
            display_name="number of null degrees of freedom",
            r_code=t"{FIT}$df.null",
            python_code=t"{FIT}.nobs - ('Intercept' in {FIT}.params)",
        ),
        StatisticDefinition(
            "dispersion",
            "1, or else Pearson's χ² / (n − rank)",
            undefined_if=_NO_SCALE,
            r_code=t"summary({FIT})$dispersion",
            python_code=t"{FIT}.scale",
        ),
        StatisticDefinition(
            "pearson_chi2",
            "Sum of the squared Pearson residuals",
            display_name="Pearson χ²",
            r_code=t'sum(residuals({FIT}, "pearson")^2)',
            python_code=t"{FIT}.pearson_chi2",
        ),
        StatisticDefinition(
            "theta",
            "The negative binomial's size: the variance is μ + μ² / theta",
            undefined_if=(UndefinedCondition.INFINITE_THETA,),
            required_setting="negative.binomial",
            r_code=t"{FIT}$theta",
            python_code=t"{FIT}.theta",
        ),
        StatisticDefinition(
            "deviance_residuals",
            "Signed root of each row's deviance",
            Axis.ROW,
            r_code=t'residuals({FIT}, "deviance")',
            python_code=t"{FIT}.resid_deviance",
        ),
        StatisticDefinition(
            "pearson_residuals",
            "Residual / root of its variance function, weighted",
            Axis.ROW,
            r_code=t'residuals({FIT}, "pearson")',
            python_code=t"{FIT}.resid_pearson",
        ),
    ),
)

VALIDATION = register_group(
    "validation",
    {Capability.PREDICTION},
    keys=("test", "folds"),
    statistics=(
        StatisticDefinition(
            "test_mse",
            "Prediction MSE on the hold-out rows",
            unit_power=2,
            required_setting="test",
            title="hold-out MSE",
            display_name="hold-out MSE",
            r_code=_MSE_IN_R,
            python_code=_MSE_IN_PYTHON,
            domain=NON_NEGATIVE,
        ),
        StatisticDefinition(
            "cv_mse",
            "Prediction MSE pooled over all folds' rows",
            unit_power=2,
            required_setting="folds",
            title="k-fold MSE",
            display_name="cross-validated MSE",
            r_code=_MSE_IN_R,
            python_code=_MSE_IN_PYTHON,
            domain=NON_NEGATIVE,
        ),
    ),
)
