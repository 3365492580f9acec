"""Groups on request that test terms and coefficients."""

from harness.statistics.capabilities import Capability
from harness.statistics.definition import (
    NON_NEGATIVE,
    UNIT_INTERVAL,
    Axis,
    StatisticDefinition,
    StatisticGroup,
    StatisticRole,
    UndefinedCondition,
    register_group,
)
from harness.statistics.placeholders import FIT

_NO_TEST = (UndefinedCondition.NO_DISPERSION, UndefinedCondition.PERFECT_FIT)
_NO_RESIDUALS = (UndefinedCondition.NO_RESIDUAL_DF, UndefinedCondition.PERFECT_FIT)
_TERM, _COEFFICIENT = Axis.TERM, Axis.COEFFICIENT
_DEVIANCE = frozenset({Capability.DEVIANCE})
_SQUARES = frozenset({Capability.SUMS_OF_SQUARES})

ANOVA = register_group(
    "anova",
    {Capability.NESTED_TESTS},
    on_request=True,
    statistics=(
        StatisticDefinition(
            "anova_deviance",
            "By how much each term in turn lowers the deviance",
            _TERM,
            required_capabilities=_DEVIANCE,
            anova_type=1,
            display_name="sequential deviance",
        ),
        StatisticDefinition(
            "anova_f",
            "F for each term after those before it, as anova(fit) lists them",
            _TERM,
            0,
            _NO_TEST,
            anova_type=1,
            display_name="sequential F value",
        ),
        StatisticDefinition(
            "anova_p",
            "Upper-tail probability of that F, or of χ² if the dispersion is fixed",
            _TERM,
            0,
            _NO_TEST,
            anova_type=1,
            display_name="sequential p-value",
            domain=UNIT_INTERVAL,
        ),
    ),
)


def _register_car_anova(anova_type: int, adjusted_for: str) -> StatisticGroup:
    name, numeral = f"type{anova_type}", "I" * anova_type
    return register_group(
        name,
        {Capability.NESTED_TESTS},
        on_request=True,
        r_packages=("car",),
        statistics=(
            StatisticDefinition(
                f"{name}_ss",
                f"Each term's sum of squares after {adjusted_for}",
                _TERM,
                2,
                _NO_TEST,
                required_capabilities=_SQUARES,
                role=StatisticRole.SUM_OF_SQUARES,
                anova_type=anova_type,
                display_name=f"type {numeral} sum of squares",
            ),
            StatisticDefinition(
                f"{name}_deviance",
                f"LR χ²: each term's deviance after {adjusted_for}, / dispersion",
                _TERM,
                0,
                _NO_TEST,
                required_capabilities=_DEVIANCE,
                anova_type=anova_type,
                display_name=f"type {numeral} deviance",
            ),
            StatisticDefinition(
                f"{name}_f",
                f"F for each term after {adjusted_for}",
                _TERM,
                0,
                _NO_TEST,
                anova_type=anova_type,
                display_name=f"type {numeral} F value",
            ),
            StatisticDefinition(
                f"{name}_p",
                "Upper-tail probability of that F; for any glm, of that χ²",
                _TERM,
                0,
                _NO_TEST,
                anova_type=anova_type,
                display_name=f"type {numeral} p-value",
                domain=UNIT_INTERVAL,
            ),
        ),
    )


TYPE2 = _register_car_anova(2, "all terms that do not contain it")
TYPE3 = _register_car_anova(3, "all other terms")

VIF = register_group(
    "vif",
    {Capability.COVARIANCE, Capability.NESTED_TESTS},
    on_request=True,
    r_packages=("car",),
    statistics=(
        StatisticDefinition(
            "vif",
            "Variance inflation factor; for a term of several columns, car's GVIF",
            _TERM,
            0,
            _NO_TEST,
            display_name="variance inflation factor",
            r_code=t"car::vif({FIT})",
        ),
    ),
)

ROBUST = register_group(
    "robust",
    {Capability.ROBUST_COVARIANCE},
    on_request=True,
    keys=("vcov",),
    r_packages=("sandwich", "lmtest"),
    statistics=(
        StatisticDefinition(
            "robust_std_errors",
            "Standard errors from the covariance matrix that vcov names",
            _COEFFICIENT,
            1,
            _NO_RESIDUALS,
            required_setting="vcov",
            display_name="robust standard error",
            domain=NON_NEGATIVE,
        ),
        StatisticDefinition(
            "robust_t_values",
            "Estimate / robust standard error",
            _COEFFICIENT,
            0,
            _NO_RESIDUALS,
            required_setting="vcov",
            display_name="robust t value",
        ),
        StatisticDefinition(
            "robust_p_values",
            "Two-sided probability of that: t for lm, z for any glm",
            _COEFFICIENT,
            0,
            _NO_RESIDUALS,
            required_setting="vcov",
            role=StatisticRole.COEFFICIENT_P_VALUE,
            display_name="robust p-value",
            domain=UNIT_INTERVAL,
        ),
    ),
)

PROFILE = register_group(
    "profile",
    {Capability.PROFILE_LIKELIHOOD},
    on_request=True,
    keys=("level",),
    r_packages=("MASS",),  # defines confint's glm method before R 4.4
    statistics=(
        StatisticDefinition(
            "profile_low",
            "Lower end of the profile-likelihood interval",
            _COEFFICIENT,
            0,
            _NO_TEST,
            role=StatisticRole.INTERVAL_LOWER_BOUND,
            display_name="lower profile-likelihood limit",
        ),
        StatisticDefinition(
            "profile_high",
            "Upper end of the profile-likelihood interval",
            _COEFFICIENT,
            0,
            _NO_TEST,
            display_name="upper profile-likelihood limit",
        ),
    ),
)

CORRELATIONS = register_group(
    "correlations",
    {Capability.COVARIANCE},
    on_request=True,
    by_name_only=True,
    statistics=(
        StatisticDefinition(
            "correlations",
            "Correlation of two estimates: cov2cor(vcov(fit))",
            Axis.PAIR,
            0,
            _NO_TEST,
            display_name="correlation",
            r_code=t"cov2cor(vcov({FIT}, complete = FALSE))",
            python_code=t"correlations({FIT})",
        ),
    ),
)

ROBUST_CORRELATIONS = register_group(
    "robust_correlations",
    {Capability.ROBUST_COVARIANCE},
    on_request=True,
    by_name_only=True,
    keys=("vcov",),
    r_packages=("sandwich",),
    statistics=(
        StatisticDefinition(
            "robust_correlations",
            "The same from the covariance matrix that vcov names",
            Axis.PAIR,
            0,
            _NO_RESIDUALS,
            required_setting="vcov",
            display_name="robust correlation",
        ),
    ),
)
