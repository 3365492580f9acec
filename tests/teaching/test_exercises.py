import pytest

from harness.teaching.exercises import generate_exercises

from support import verify_with_live_r


@pytest.mark.live_r
@pytest.mark.parametrize("seed", range(8))
def test_exercises_have_small_values_and_agree_with_r(seed):
    exercises = list(generate_exercises(seed, 1))
    assert len({exercise.kind for exercise in exercises}) == 6
    for exercise in exercises:
        columns = [cells for table in exercise.tables.values() for cells in table.values()]
        assert all(0 <= value < 100 for cells in columns for value in cells)
        assert verify_with_live_r(**exercise.case_keys).verdict == "agree"
        for question in exercise.questions:
            assert question.statistic or sum(bool(result) for _, result in question.choices) == 1


def test_practice_is_seeded_and_its_cases_run_without_r(cli, tmp_path, no_r):
    for directory, seed in {"a": 1, "b": 1, "c": 2}.items():
        assert cli("practice", "--seed", seed, "--count", 1, "--out", directory).returncode == 0
    a, b, c = (
        (tmp_path / directory / "index.html").read_text(encoding="utf-8") for directory in "abc"
    )
    assert a == b != c
    assert cli("run", "a", **no_r).returncode == 0
    assert cli("practice", "--out", "d", **no_r).returncode == 3
