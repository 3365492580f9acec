"""Hypothesis tests in the three built-in engines."""

import json
import math
from fractions import Fraction
from itertools import combinations, product

import mpmath
import numpy as np
import pytest
import yaml

import harness
from harness.casefile.reader import build_case
from harness.casefile.writer import save_case
from harness.engines.native.engine import fit_native
from harness.engines.statsmodels.engine import StatsmodelsEngine
from harness.errors import InvalidInputError
from harness.formula.prepare import build_prepared_model
from harness.runner.recording import record_case

SAMPLES = {
    "y": [2.1, 3.4, 1.9, 5.6, 4.4, 7.3, 6.1, 0.2, 8.8, 3.9, 9.5, None],
    "x": [1.25, 3.9, 0.3, 4.05, 2.7, 9.4, 4.13, 1.5, 5.0, 7.2, 6.07, 2.0],
    "tied": [0, 0, 1, 2, 2, -3, 4, 5, -1, 7, 9, 2],
    "h": list("aaabbbbababa"),
    "g": list("abcabcabcabc"),
}
SIDES = ["", 'alternative = "less", conf.level = 0.9', 'alt = "g", conf.level = 0.8']
SIDED_TESTS = [
    ("y ~ 1", "t.test(mu = 3"),
    ("y ~ h", "t.test(mu = -1"),
    ("y ~ h", "t.test(var.equal = T"),
    ("Pair(y, x) ~ 1", "t.test(paired = TRUE"),
    ("y ~ h", "var.test(ratio = 1/2"),
    *(
        (formula, f"wilcox.test(conf.int = TRUE, {arguments}")
        for formula in ("y ~ 1", "y ~ h", "Pair(y, x) ~ 1", "tied ~ 1", "tied ~ h")
        for arguments in ("mu = 2", "exact = FALSE, correct = FALSE")
    ),
    *(
        (formula, f'cor.test(method = "{method}", {arguments}')
        for formula in ("~ y + x", "~ x + tied")
        for method in ("pearson", "spearman", "kendall")
        for arguments in ("exact = NULL", "exact = FALSE, continuity = TRUE")
    ),
    ("~ h + I(x > 4)", "fisher.test(or = 2"),
    ("~ h + I(x > 4)", "prop.test(correct = TRUE"),
    ("~ I(x > 7)", "prop.test(p = 0.3"),
    ("~ I(x > 7)", "binom.test(p = 2/3"),
]
OTHER_TESTS = [
    ("y ~ 1", "shapiro.test"),
    ("x ~ 1", "shapiro.test()"),
    ("y ~ g", "oneway.test"),
    ("y ~ g", "stats::oneway.test(var.equal = TRUE)"),
    ("tied ~ g", "kruskal.test"),
    ("y ~ g", "bartlett.test"),
    ("~ g + h", "chisq.test"),
    ("x ~ g + h", "chisq.test(simulate.p.value = FALSE)"),
    ("~ h + I(x > 4)", "chisq.test"),
    ("~ h + I(x > 4)", "chisq.test(correct = FALSE)"),
    ("~ g", "chisq.test(p = c(2, 1, 1) / 4)"),
    ("abs(tied) ~ g", "chisq.test(p = rep(2, 3), rescale.p = TRUE)"),
    ("~ g + tied", "fisher.test"),
    ("~ h + I(x > 4)", "mcnemar.test"),
    ("~ g + cut(x, 3)", "mcnemar.test"),
    ("~ g + h", "prop.test"),
    ("~ g + h", "prop.test(p = c(0.2, 0.5, 0.6))"),
    ("Pair(x, x - 0.1 * sign(tied)) ~ 1", "wilcox.test(digits.rank = 7)"),
]


def build_table(rows):
    cells = list(product(range(len(rows)), range(len(rows[0]))))
    a, b = map(list, zip(*cells, strict=True))
    return {"data": {"a": a, "b": b, "n": [rows[i][j] for i, j in cells]}, "formula": "n ~ a + b"}


def build_groups(*samples):
    groups = [index for index, each in enumerate(samples) for _ in each]
    return {"data": {"y": np.concatenate(samples), "g": groups}, "formula": "y ~ g"}


def prepare(r_version="4.5", **keys):
    (model,) = build_case(keys).models.values()
    return build_prepared_model(model.with_r_version(r_version))


def get_values(result):
    return {name: each.values.tolist() for name, each in result.quantities.items()}


def verify(**keys):
    report = harness.verify(**keys, r="live")
    report.assert_agrees()
    return report.cases[0].fits[0]


def assert_engines_agree_closely(**keys):
    fit = verify(**keys)
    expected = get_values(fit.reference)
    for engine in ("statsmodels", "r"):
        actual = get_values(fit.engine_results[engine])
        assert actual.keys() == expected.keys()
        for name, values in expected.items():
            tolerance = {"rel": 1e-7, "abs": 0 if name == "p_value" else 1e-12, "nan_ok": True}
            assert actual[name] == pytest.approx(values, **tolerance), (engine, name)
    return fit


@pytest.mark.live_r
@pytest.mark.parametrize(("formula", "call"), SIDED_TESTS)
def test_each_alternative_agrees(formula, call):
    for side in SIDES:
        htest = f"{call}, {side})" if side else f"{call})"
        assert_engines_agree_closely(data=SAMPLES, formula=formula, htest=htest)


@pytest.mark.live_r
@pytest.mark.parametrize(("formula", "htest"), OTHER_TESTS)
def test_omnibus_test_agrees(formula, htest):
    assert_engines_agree_closely(data=SAMPLES, formula=formula, htest=htest)


ASCENDING = {"x": np.arange(40.0), "y": np.array([1, 0, *range(2, 40)], float)}
FAR_TAILS = {
    "t.test": build_groups(np.arange(40.0), np.arange(40.0) + 300),
    "wilcox.test": build_groups(np.arange(45.0) + 50, np.arange(45.0)),
    "var.test": build_groups(np.arange(40.0) * 100, np.arange(40.0)),
    'cor.test(method = "kendall")': {"data": ASCENDING, "formula": "~ x + y"},
    "fisher.test": build_table([[300, 2], [1, 250]]),
    "fisher.test(workspace = 1e6)": build_table([[40, 2, 0], [1, 50, 3]]),
    "chisq.test": build_table([[300, 2], [1, 250]]),
    "mcnemar.test": build_table([[3, 400], [1, 2]]),
    "binom.test(p = 0.4)": {"data": {"a": [1, 2], "n": [3, 400]}, "formula": "n ~ a"},
}


@pytest.mark.live_r
@pytest.mark.parametrize("htest", FAR_TAILS)
def test_far_tail_is_compared_relatively(htest):
    keys = FAR_TAILS[htest] | {"htest": htest}
    p_value = float(assert_engines_agree_closely(**keys).reference.quantities["p_value"])
    assert 0 < p_value < 1e-20
    for wrong in (p_value / 1e9, 1e-10, 1.01 * p_value):

        def fit(problem, wrong=wrong):
            return {"p_value": wrong}

        fit.models = ["htest"]
        assert harness.verify(**keys, r="live", engines=fit, in_process=True).exit_status == 1


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("keys", "htest"),
    [
        (build_groups([1.0], [2.0, 4.0]), "t.test(var.equal = TRUE)"),
        (build_groups([1.0], [2.0]), "wilcox.test(conf.int = TRUE)"),
        (build_groups([1.0, 2, 4], [3.0, 5, 6]), 'wilcox.test(conf.int = TRUE, alt = "l")'),
        (build_groups([1e70, 3e69], [1e69, 2e69, 7e69]), "t.test"),
        (build_groups([1e-70, 3e-69], [1e-69, 2e-69, 7e-69]), "oneway.test"),
        ({"data": {"y": [1e-30, 3e-30, 9e-30, 4e-30]}, "formula": "y ~ 1"}, "shapiro.test"),
        ({"data": {"y": [3.0, 0]}, "formula": "y ~ 1"}, "wilcox.test(conf.int = TRUE)"),
        ({"data": {"y": [1, 2.5, 4]}, "formula": "y ~ 1"}, "wilcox.test(conf.int = T, exact = F)"),
        ({"data": {"y": [1, 2, 4]}, "formula": "y ~ 1"}, "shapiro.test"),
        ({"data": {"a": [1], "b": [3]}, "formula": "Pair(a, b) ~ 1"}, "wilcox.test"),
        ({"data": {"a": [1, 2, 3], "b": [3, 5, 4]}, "formula": "~ a + b"}, "cor.test"),
        ({"data": SAMPLES, "formula": "~ x + y", "subset": "x < 5"}, 'cor.test(method = "s")'),
        (build_table([[0, 5], [4, 0]]), "fisher.test"),
        (build_table([[0, 0], [4, 3]]), "fisher.test"),
        (build_table([[1, 0, 3], [4, 0, 1]]), "fisher.test"),
        (build_table([[0, 5], [4, 0]]), "prop.test"),
        (build_table([[7, 3], [3, 2]]), "mcnemar.test"),
        (build_table([[200_000, 199_000], [150_000, 151_000]]), "fisher.test"),
    ],
)
def test_edge_input_agrees(keys, htest):
    assert_engines_agree_closely(**keys, htest=htest)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("keys", "htest", "reason"),
    [
        (build_table([[1, 0], [4, 0]]), "chisq.test", "an expected count is zero"),
        (build_table([[1, 0], [0, 4]]), "mcnemar.test", "opposite cells are both zero"),
        (build_groups([1.0, 2], [0.1, 0.1, 0.1]), "var.test", "statistic is infinite"),
        ({"data": ASCENDING, "formula": "~ x + I(x / 10)"}, "cor.test", "statistic is infinite"),
    ],
)
def test_undefined_p_value_has_a_reason_and_admits_no_other_number(keys, htest, reason):
    assert reason in verify(**keys, htest=htest).reference.undefined_reasons["p_value"]

    def fit(problem):
        return {"p_value": 0.4}

    fit.models = ["htest"]
    report = harness.verify(**keys, htest=htest, r="live", engines=fit, in_process=True)
    assert report.exit_status == 1


@pytest.mark.live_r
def test_only_a_factor_keeps_a_level_without_rows():
    keys = {"data": SAMPLES, "formula": "~ g", "subset": 'g != "c"', "htest": "chisq.test"}
    assert float(verify(**keys).reference.quantities["parameter"]) == 1
    assert float(verify(**keys, factors="g").reference.quantities["parameter"]) == 2


@pytest.mark.live_r
def test_loosely_solved_value_is_kept_as_printed():
    keys = build_table([[12, 7], [5, 16]]) | {"htest": "fisher.test"}
    fit = verify(**keys, expect={"interval_high": 27.3037})
    assert float(fit.reference.quantities["interval_high"]) == pytest.approx(27.3059, abs=5e-5)
    printed = fit.engine_results["r"].as_printed["interval_high"]
    assert float(printed) == pytest.approx(27.3037, abs=5e-5)


@pytest.mark.live_r
def test_kruskal_test_of_values_that_differ_in_the_last_bit():
    fit = verify(**build_groups([0.1 + 0.2, 1, 2], [0.3, 2, 3]), htest="kruskal.test")
    printed = fit.engine_results["r"].as_printed["statistic"]
    assert float(printed) > 1.01 * float(fit.reference.quantities["statistic"])


@pytest.mark.live_r
@pytest.mark.parametrize(("htest", "library"), [("t.test", "statsmodels"), ("var.test", "SciPy")])
def test_report_names_the_library_that_computes_the_test(htest, library):
    text = harness.verify(data=SAMPLES, formula="y ~ h", htest=htest, r="live").to_text()
    assert f"{library} {__import__(library.lower()).__version__} computes" in text


@pytest.mark.live_r
def test_statistic_that_r_does_not_give_cannot_be_expected():
    keys = {"data": SAMPLES, "formula": "y ~ g", "htest": "kruskal.test", "r": "live"}
    (result,) = harness.verify(**keys, expect={"interval_low": 1}).cases
    assert "R gives no `interval_low`" in result.errors[0].message


# From R 4.6.1: the statistic, the p-value, the estimate and the interval.
ONE_SAMPLE = {"data": {"y": [0, 0, 1, 2, 2, -3, 4, 5, -1, 7, 9]}, "formula": "y ~ 1"}
TWO_SAMPLES = build_groups(ONE_SAMPLE["data"]["y"], [1.0, 3, 3, 5, 8, 8, 9, 12])
R_4_6_RESULTS = [
    (ONE_SAMPLE, "", [52.5, 0.0625, 2, 0, 4.5]),
    (ONE_SAMPLE, ', alt = "g"', [52.5, 0.03125, 2, 0.5, math.inf]),
    (ONE_SAMPLE, ", exact = FALSE", [38.5, 0.065839978, 2, 0, 5]),
    (TWO_SAMPLES, "", [19.5, 0.042708581, -4, -8, 0]),
    (TWO_SAMPLES, ', alt = "l"', [19.5, 0.021354291, -4, -math.inf, -1]),
    (build_groups([1, 2.5, 4], [0.2, 7]), "", [3, 1, -1.1, -math.inf, math.inf]),
]


@pytest.mark.parametrize(("keys", "arguments", "expected"), R_4_6_RESULTS)
def test_wilcox_test_follows_r_4_6(keys, arguments, expected):
    prepared = prepare("4.6.1", **keys, htest=f"wilcox.test(conf.int = TRUE{arguments})")
    names = ("statistic", "p_value", "estimate", "interval_low", "interval_high")
    for result in (fit_native(prepared), StatsmodelsEngine().start_fit(prepared)()):
        assert [float(result.quantities[name]) for name in names] == pytest.approx(expected)


@pytest.mark.live_r
def test_each_recording_is_compared_under_its_own_version(tmp_path):
    path = save_case(tmp_path / "case.yaml", ONE_SAMPLE | {"htest": "wilcox.test"})
    (result,) = harness.verify(path, r="live").cases
    record_case(result, "r")
    (recording,) = tmp_path.rglob("*.json")
    content = json.loads(recording.read_text())
    ((old_version, entry),) = content["answers"].items()
    content["answers"]["4.6"] = entry = json.loads(json.dumps(entry)) | {"r": "4.6.1"}
    entry["models"][""]["groups"]["htest"]["values"] = {"statistic": 52.5, "p_value": 0.0625}
    recording.write_text(json.dumps(content))
    for versions, statistic in (([old_version, "4.6"], 38.5), (["4.6", old_version], 52.5)):
        report = harness.verify(path, r="recorded", r_versions=versions)
        report.assert_agrees()
        assert float(report.cases[0].fits[0].reference.quantities["statistic"]) == statistic


@pytest.mark.live_r
@pytest.mark.parametrize(
    "keys",
    [
        {"data": {"y": [0, 0, 0]}, "formula": "y ~ 1"},
        {"data": {"y": [2, 2, 2, 2]}, "formula": "y ~ 1"},
        {"data": {"x": [1, 2], "y": [1, 2]}, "formula": "Pair(x, y) ~ 1"},
    ],
)
def test_degenerate_location_estimate_is_recorded_and_replayed(keys, tmp_path):
    path = save_case(tmp_path / "case.yaml", keys | {"htest": "wilcox.test(conf.int = TRUE)"})
    record_case(harness.verify(path, r="live").cases[0], "r")
    harness.verify(path, r="recorded").assert_agrees()


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("htest", "expect", "exit_status"),
    [
        ('t.test(alt = "less")', {"interval_low": "-Inf"}, 0),
        ('t.test(alt = "less")', {"interval_low": -math.inf}, 0),
        ('t.test(alt = "less")', {"interval_low": "Inf"}, 1),
        ("t.test", {"interval_low": "-Inf"}, 1),
        ("var.test", {"statistic": "Inf", "p_value": "< 2.2e-16"}, 0),
        ("var.test", {"statistic": "-Inf"}, 1),
        ("t.test(mu = 1e9)", {"p_value": "< 2.2e-16"}, 0),
        ("t.test(mu = 1e6)", {"p_value": "< 2.2e-16"}, 1),
        ("t.test", {"p_value": "<0.001"}, 1),
        ("t.test", {"p_value": "< 0"}, 2),
    ],
)
def test_expected_value_may_be_infinite_or_an_upper_bound(htest, expect, exit_status, tmp_path):
    data = {"y": [1, 2, 4, 3, 3, 3], "g": list("aaabbb")}
    keys = {"data": data, "formula": "y ~ g", "htest": htest, "expect": expect}
    (path := tmp_path / "case.yaml").write_text(yaml.safe_dump(keys))
    assert harness.verify(path, r="live").exit_status == exit_status


def test_exact_rank_sum_equals_the_fraction_of_all_splits():
    x, y = [1.0, 4, 6, 9, 11], [2.0, 3, 5, 7, 8, 10]
    sums = list(map(sum, combinations(range(1, 12), 5)))
    expected = Fraction(sum(total >= sum(x) for total in sums), len(sums))
    result = fit_native(prepare(**build_groups(x, y), htest='wilcox.test(alt = "greater")'))
    assert float(result.quantities["p_value"]) == float(expected)


@mpmath.workdps(50)
def test_t_test_has_15_digits_on_data_with_a_large_mean():
    texts = [f"100000000.{digit}" for digit in (1, 2, 4, 3, 9, 7)]
    values = list(map(mpmath.mpf, texts))
    mean = sum(values) / 6
    t = (mean - 10**8 + 20) / mpmath.sqrt(sum((each - mean) ** 2 for each in values) / 30)
    p_value = mpmath.betainc(2.5, 0.5, 0, 5 / (5 + t * t), regularized=True)
    keys = {"data": {"y": list(map(float, texts))}, "formula": "y ~ 1"}
    actual = get_values(fit_native(prepare(**keys, htest="t.test(mu = 99999980)")))
    assert (actual["statistic"], actual["p_value"]) == ([float(t)], [float(p_value)])


@pytest.mark.parametrize(
    ("formula", "htest"),
    [
        ("y ~ g", "t.test"),
        ("y ~ g", "var.test"),
        ("y ~ g", "wilcox.test(conf.int = TRUE)"),
        ("Pair(x, y) ~ 1", "wilcox.test"),
        ("y ~ g", "kruskal.test"),
        ("~ x + y", "cor.test"),
        ("~ x + y", 'cor.test(method = "kendall")'),
        ("~ x + y", 'cor.test(method = "spearman")'),
    ],
)
def test_large_sample_agrees_with_the_second_engine(formula, htest):
    x, y, g = np.random.default_rng(0).normal(size=(3, 25_000)).round(2)
    prepared = prepare(data={"x": x, "y": y, "g": g > 0}, formula=formula, htest=htest)
    actual = get_values(StatsmodelsEngine().start_fit(prepared)())
    for name, values in get_values(fit_native(prepared)).items():
        assert actual[name] == pytest.approx(values, rel=1e-8), name


LONG = {"y": np.arange(6000.0), "x": np.arange(6000.0)[::-1], "g": np.arange(6000) % 2}


@pytest.mark.parametrize(
    ("keys", "htest", "message"),
    [
        ("y ~ h", "ttest", "unknown test"),
        ("y ~ h", "t.test(y, x)", "a name and a constant value"),
        ("y ~ h", "t.test(mu = x)", "a name and a constant value"),
        ("y ~ h", "t.test(mu = 1, mu = 2)", "given twice"),
        ("y ~ h", "t.test(mu = c(1, 2))", "must be a number"),
        ("y ~ h", "t.test(mu = NA)", "missing"),
        ("y ~ h", "t.test(equal_var = TRUE)", "not an argument of t.test"),
        ("y ~ h", "t.test(conf.level = 95)", "between 0 and 1, not 95"),
        ("y ~ h", 't.test(alternative = "two-sided")', "not a value of `alternative`"),
        ("y ~ h", "t.test(paired = TRUE)", "`paired` contradicts"),
        ("y ~ h", "wilcox.test(conf = 0.9)", "ambiguous"),
        ("y ~ h", "wilcox.test(correct = 2)", "TRUE or FALSE"),
        ("~ g + h", "chisq.test(simulate.p.value = TRUE)", "random numbers"),
        ("~ g + h", "fisher.test(simulate = T, B = 100)", "random numbers"),
        ("y ~ g", "t.test", "exactly 2 groups"),
        ("y ~ x", "oneway.test", "at least 2 complete rows"),
        ("y ~ g * h", "oneway.test", "does not take this formula"),
        ("y ~ x", "cor.test", "does not take this formula"),
        ("g ~ h", "t.test", "must be numbers"),
        ("cbind(y, x) ~ 1", "t.test", "several columns"),
        ("log(abs(tied)) ~ 1", "t.test", "must be finite"),
        ("Pair(x, x + 0.1) ~ 1", "t.test", "differences are constant"),
        ("tied ~ g", "chisq.test", "0 or more"),
        ("~ g", "chisq.test(p = c(1, 1, 2))", "must sum to 1"),
        ("~ g", "chisq.test(p = c(0.5, 0.5))", "needs 3 values"),
        ("~ g", "binom.test", "needs 2 levels"),
        ("x ~ h", "binom.test", "whole counts"),
        ("~ g + h", "mcnemar.test", "square table"),
        ({"data": SAMPLES, "formula": "y ~ h", "weights": "x"}, "t.test", "has no meaning"),
        ({"data": LONG, "formula": "y ~ 1"}, "shapiro.test", "the limit is 5,000"),
        ({"data": LONG, "formula": "y ~ g"}, "wilcox.test(exact = TRUE)", "the limit is 10,000"),
        ({"data": LONG, "formula": "y ~ 1"}, "wilcox.test(exact = T, mu = -1)", "limit is 1,000"),
        ({"data": LONG, "formula": "~ x + y"}, 'cor.test(method = "k", exact = T)', "limit is 170"),
        ({"data": LONG, "formula": "~ x + y"}, "chisq.test", "cells in a contingency table"),
        (build_table([[900] * 6] * 6), "fisher.test", "partial tables"),
    ],
)
def test_invalid_test_is_refused_before_any_engine_runs(keys, htest, message):
    keys = {"data": SAMPLES, "formula": keys} if isinstance(keys, str) else keys
    with pytest.raises(InvalidInputError, match=message):
        prepare(**keys, htest=htest)


@pytest.mark.parametrize("keys", [{"formula": "~ x"}, {"formula": "y ~ x", "weights": "~ x"}])
def test_one_sided_formula_is_refused_outside_a_test(keys):
    with pytest.raises(InvalidInputError, match="is not allowed here"):
        prepare(data=SAMPLES, **keys)
