"""Where R's plain call prints another value than the exact one, the report says why."""

import numpy as np
import pytest

from support import SAMPLE_DATA, evaluate_in_r, get_engine_values, verify_with_live_r

pytestmark = pytest.mark.live_r

COLUMNS = {name: SAMPLE_DATA[name] for name in "kxg"}


def get_agreeing_notes(result):
    assert result.verdict == "agree", (result.errors, result.differences)
    return "\n".join(result.fits[0].notes)


def format_rounded_expectations(values):
    return [f"about {value:.7g}" for value in values]


def test_confint_is_not_blamed_on_stopping_early():
    low = evaluate_in_r(
        "confint(glm(k ~ x, Gamma('log')))[, 1]", k=[1, 9, 2, 30, 4], x=[1, 2, 3, 4, 5]
    )
    data = {"k": [1, 9, 2, 30, 4], "x": [1, 2, 3, 4, 5]}
    expect = {"profile_low": format_rounded_expectations(low)}
    notes = get_agreeing_notes(
        verify_with_live_r(data=data, formula="k ~ x", family="Gamma(log)", expect=expect)
    )
    (matched,) = (note for note in notes.splitlines() if note.startswith("the expected"))
    assert "(and 1 more)" in matched and "R interpolates confint's ends" in matched
    assert not any("stops early" in note and "profile" in note for note in notes.splitlines())


@pytest.mark.parametrize("family", [None, "quasipoisson"])
def test_unused_cluster_levels_count_only_as_printed(family):
    fit = "glm(k ~ x, quasipoisson" if family else "lm(k ~ x"
    code = f"""g <- factor(g); fit <- {fit}, subset = g != 'ash'); used <- g[g != 'ash']
        se <- function(g) sqrt(diag(sandwich::vcovCL(fit, g, type = 'HC1')))
        c(se(used), se(droplevels(used)))"""
    plain, dropped = np.split(evaluate_in_r(code, **COLUMNS), 2)
    case = {"data": SAMPLE_DATA, "formula": "k ~ x", "subset": "g != 'ash'"}
    case |= {"vcov": {"type": "HC1", "cluster": "g"}, **({"family": family} if family else {})}
    expect = {"robust_std_errors": format_rounded_expectations(plain)}
    result = verify_with_live_r(**case, factors=["g"], expect=expect)
    assert "R counts a factor's unused levels as clusters" in get_agreeing_notes(result)
    assert [*get_engine_values(result)["robust_std_errors"].values()] == pytest.approx(
        dropped, rel=1e-4
    )
    assert verify_with_live_r(**case, expect=expect).verdict == "differ"  # text has no levels


def test_accurate_type2_table_has_no_printed_variant():
    result = verify_with_live_r(
        data=SAMPLE_DATA, formula="y ~ 0 + x * g + z", weights="w", also=["type2_ss"]
    )
    assert result.verdict == "agree" and not result.fits[0].engine_results["r"].as_printed


@pytest.mark.parametrize("keys", [{}, {"weights": "yrs.service", "offset": "log(salary)"}])
def test_type2_table_of_badly_scaled_columns_is_recomputed(keys):
    arguments = "".join(f", {key} = {value}" for key, value in keys.items())
    formula = "yrs.service ~ salary * yrs.since.phd * rank"
    code = f"""d <- carData::Salaries
        squares <- function(formula) car::Anova(lm(formula, d{arguments}))['rank', 1]
        c(squares({formula}), squares({formula.replace("salary", "scale(salary)")}))"""
    printed, sound = evaluate_in_r(code)
    assert abs(printed / sound - 1) > 0.01
    expect = {"type2_ss": {"rank": format_rounded_expectations([printed])[0]}}
    result = verify_with_live_r(data="carData::Salaries", formula=formula, expect=expect, **keys)
    assert "badly scaled columns" in get_agreeing_notes(result)
    assert get_engine_values(result, "r")["type2_ss"]["rank"] == pytest.approx(sound)


def test_another_engines_miss_of_an_expected_value_is_not_blamed_on_r():
    case = {"data": SAMPLE_DATA, "formula": "k ~ x", "family": "quasipoisson"}
    deviance = get_engine_values(verify_with_live_r(**case))["deviance"]

    def fit(problem):
        return {"deviance": deviance + 1}

    fit.families = "all"
    result = verify_with_live_r(**case, expect={"deviance": deviance}, engines=fit, in_process=True)
    assert result.verdict == "differ"
    assert not any(note.startswith("the expected") for note in result.fits[0].notes)
