"""Rules for the fitted values, predictions and influence measures of a `glm`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.diagnosis.fixed_coefficients import evaluate_at_coefficients, get_family
from harness.diagnosis.lazy_values import build_substitution_rule, compute_reference_quantities
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import (
    CompoundDescription,
    DiagnosisRule,
    combine_descriptions,
    describe_with_detail,
)
from harness.diagnosis.rules.observations import (
    FITTED_OFFSET_DESCRIPTION,
    PREDICTION_OFFSET_DESCRIPTION,
    compute_new_linear_predictor,
    compute_unweighted_leverage,
)
from harness.engines.native.models.glm.links import apply_inverse_link
from harness.models.kinds.glm import PEARSON_INFLUENCE_VERSION, REDEFINED_INFLUENCE_MEASURES

_PEARSON_DESCRIPTION = (
    "Pearson residuals, where R's rstandard and rstudent start from deviance residuals"
)
_R_4_6_DESCRIPTION = CompoundDescription(
    "the definition in R 4.6 and later: Pearson residuals, where this R starts from deviance "
    "residuals",
    (_PEARSON_DESCRIPTION,),
)
_BEFORE_R_4_6_DESCRIPTION = describe_with_detail(
    "the definition before R 4.6", "deviance residuals, where this R starts from Pearson residuals"
)


def generate_glm_fitted_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that omit the offset or the inverse link from the fitted values of `fit`."""
    design = fit.design
    eta = design.x @ np.nan_to_num(fit.values("coefficients"))
    if design.offset is not None:
        fitted = apply_inverse_link(eta, get_family(fit)).mu
        yield DiagnosisRule(FITTED_OFFSET_DESCRIPTION, {"fitted": fitted})
    description = describe_with_detail("the link scale", "the linear predictor for the fitted mean")
    yield DiagnosisRule(description, {"fitted": eta + (design.y - design.y_minus_offset)})


def generate_glm_prediction_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that omit the offset or the inverse link from the predictions of `fit`."""
    rows, family = fit.prepared.new_rows, get_family(fit)
    if rows is None:
        return
    se = fit.values("prediction_se")
    eta, offset = compute_new_linear_predictor(fit, rows)
    link_se = se / np.abs(apply_inverse_link(eta + offset, family).slope)
    on_link_scale = {"predictions": eta + offset, "prediction_se": link_se}
    yield DiagnosisRule(
        'the link scale, predict()\'s default, in place of type = "response"', on_link_scale
    )
    if offset.any():
        mu, _, slope = apply_inverse_link(eta, family)
        yield DiagnosisRule(
            PREDICTION_OFFSET_DESCRIPTION,
            {"predictions": mu, "prediction_se": link_se * np.abs(slope)},
        )


def generate_glm_influence_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that compute the influence measures of `fit` from other residuals or weights."""
    yield _build_other_r_version_rule(fit)
    if not _follows_pearson_definition(fit):
        hat = fit.values("hat_values")
        pearson = fit.values("pearson_residuals") / np.sqrt(fit["dispersion"] * (1 - hat))
        yield DiagnosisRule(
            _PEARSON_DESCRIPTION,
            dict.fromkeys(["standardized_residuals", "studentized_residuals"], pearson)
            | {"dffits": pearson * np.sqrt(hat / (1 - hat))},
            topic=_PEARSON_DESCRIPTION,
        )
    yield from _generate_observed_leverage_rules(fit)
    yield DiagnosisRule(
        "leverage without the working weights", {"hat_values": compute_unweighted_leverage(fit)}
    )


def _follows_pearson_definition(fit: ReferenceFit) -> bool:
    return fit.prepared.model.r_version >= PEARSON_INFLUENCE_VERSION


def _build_other_r_version_rule(fit: ReferenceFit) -> DiagnosisRule:
    """Return the rule for the definitions on the other side of R 4.6 from those of `fit`."""
    is_pearson, names = _follows_pearson_definition(fit), REDEFINED_INFLUENCE_MEASURES
    model = replace(fit.prepared.model, r_version=() if is_pearson else PEARSON_INFLUENCE_VERSION)
    rule = build_substitution_rule(
        fit,
        _BEFORE_R_4_6_DESCRIPTION if is_pearson else _R_4_6_DESCRIPTION,
        {name: name for name in names},
        lambda: compute_reference_quantities(replace(fit.prepared, model=model), names),
    )
    return replace(rule, topic=_PEARSON_DESCRIPTION)


def _generate_observed_leverage_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules for leverage from the observed information, as in statsmodels' `get_influence`.

    With a canonical link it equals the expected information, and no rule is yielded.
    """
    beta = fit.values("coefficients")
    sqrt_weights = np.sqrt(evaluate_at_coefficients(fit, fit.design, beta).observed_information)
    if not np.isfinite(sqrt_weights).all():
        return
    hat = np.square(np.linalg.qr(fit.design.x[:, ~np.isnan(beta)] * sqrt_weights[:, None]).Q).sum(
        axis=1
    )
    if np.allclose(hat, fit.values("hat_values"), equal_nan=True):
        return
    pearson = fit.values("pearson_residuals") / np.sqrt(fit["dispersion"] * (1 - hat))
    description = "leverage from the observed information, where R's uses the expected"
    distance = pearson**2 * hat / (1 - hat) / fit.rank
    changes = {"hat_values": hat, "cooks_distance": distance}
    if _follows_pearson_definition(fit):
        yield DiagnosisRule(description, changes | {"standardized_residuals": pearson})
        return
    yield DiagnosisRule(description, changes)
    yield DiagnosisRule(
        combine_descriptions(description, _PEARSON_DESCRIPTION), {"standardized_residuals": pearson}
    )
