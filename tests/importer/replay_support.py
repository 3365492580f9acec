"""Assertions and mocks for results that are derived from statistics."""

from harness.importer.output_verifier import OutputVerifier


def assert_derived_from(results, expected):
    """Assert that each of `results` is verified, and derived from its `expected` statistics."""
    assert [code for code, each in results.items() if not each] == []
    outcomes = {
        code: (each.reason, set(expected[code].split()) - {t.statistic for t in each.derived_from})
        for code, each in results.items()
    }
    failures = {code: outcome for code, outcome in outcomes.items() if any(outcome)}
    assert not failures, failures
    assert {each.status for each in results.values()} == {"verified"}


def scale_reference_values(monkeypatch, factor):
    """Multiply the reference values that every replay receives by `factor`."""
    compute_reference_inputs = OutputVerifier.compute_reference_inputs
    monkeypatch.setattr(
        OutputVerifier,
        "compute_reference_inputs",
        lambda verifier: {
            key: values * factor for key, values in compute_reference_inputs(verifier).items()
        },
    )
