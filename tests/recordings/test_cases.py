import json
import shutil

import pytest

import harness
from harness.comparison.settings import Settings
from harness.recordings.migration import RECORDING_FORMAT_VERSION
from harness.runner.recording import record_case
from harness.runner.runner import Runner
from harness.statistics.topics.fit import SQUARES

from support import CASES_DIRECTORY, LEAF_CASE_YAML, PROJECT_ROOT

SMALL_CASE_YAML = "data: {x: [1, 2, 3, 5, 8], y: [2.1, 3.9, 6.2, 9.7, 16.4]}\nformula: y ~ x"


def record_live_results(path, **options):
    return record_case(Runner(Settings("live", **options)).run_case(path), "r")


def verify_recorded(path, **options):
    return harness.verify(path, r="recorded", **options)


@pytest.fixture
def leaf(write):
    path = write("leaf.yaml", LEAF_CASE_YAML)
    assert record_live_results(path)
    return path


def edit_recording(path, change):
    recording = path.with_suffix(".r.json")
    content = json.loads(recording.read_text())
    (entry,) = content["answers"].values()
    groups = [group["values"] for group in entry["models"][""]["groups"].values()]
    values = {name: value for group in groups for name, value in group.items()}
    change(content, entry, values)
    for group in groups:
        names = [name for name in group if name in values]
        group.clear()
        group.update({name: values[name] for name in names})
    recording.write_text(json.dumps(content, indent=1) + "\n")


def test_every_bundled_case_has_a_current_recording():
    report = harness.verify(CASES_DIRECTORY, r="recorded")
    report.assert_agrees()
    assert {case["engines"]["r"]["source"] for case in report.to_dict()["cases"]} == {"recorded"}


@pytest.mark.parametrize(("format_version", "case_count"), [(1, 4), (2, 4)])
def test_frozen_recordings_of_each_format_agree(format_version, case_count):
    directory = PROJECT_ROOT / f"tests/format-{format_version}"
    formats = {json.loads(path.read_bytes())["format"] for path in directory.glob("*.r.json")}
    assert formats == {format_version}
    report = verify_recorded(directory)
    report.assert_agrees()
    assert len(report.cases) == case_count


def test_bundled_recordings_have_the_current_format():
    paths = [*CASES_DIRECTORY.rglob("*.r.json"), *PROJECT_ROOT.glob("examples/**/*.r.json")]
    assert {json.loads(path.read_bytes())["format"] for path in paths} == {RECORDING_FORMAT_VERSION}


@pytest.mark.live_r
def test_new_group_is_missing_from_a_format_1_recording_until_recorded(tmp_path):
    for name in ("every-key.yaml", "every-key.r.json"):
        shutil.copy(PROJECT_ROOT / "tests/format-1" / name, tmp_path)
    case, recording = tmp_path / "every-key.yaml", tmp_path / "every-key.r.json"
    frozen = recording.read_bytes()
    report = verify_recorded(case, also="mae")
    assert report.exit_status == 3
    assert "not recorded" in report.to_text()
    assert "record --also test_mae" in report.to_text()
    assert harness.verify(case, r="live", also="mae").cases[0].fits[0].drift == ()
    assert not record_live_results(case)
    assert recording.read_bytes() == frozen
    assert record_live_results(case, also=("mae",))
    assert json.loads(recording.read_text())["format"] == 2
    assert not record_live_results(case)  # The unrequested group is kept.
    assert verify_recorded(case, also="mae").agrees


@pytest.mark.live_r
def test_recording_with_a_missing_statistic_is_unverified(leaf):
    edit_recording(leaf, lambda _, __, values: values.pop("aic"))
    assert verify_recorded(leaf).exit_status == 3
    assert "does not contain aic" in verify_recorded(leaf).to_text()


@pytest.mark.live_r
def test_auto_mode_uses_the_recording_when_an_r_package_is_missing(leaf, monkeypatch):
    monkeypatch.setitem(vars(SQUARES), "r_packages", ("nosuchpackage",))
    live = harness.verify(leaf, r="live")
    assert live.exit_status == 3
    assert "install-r --package nosuchpackage" in live.to_text()
    auto = harness.verify(leaf)
    assert auto.agrees
    assert auto.to_dict()["cases"][0]["engines"]["r"]["source"] == "recorded"


@pytest.mark.live_r
def test_partly_recorded_run_does_not_claim_that_r_was_not_run(leaf, write, monkeypatch):
    monkeypatch.setitem(vars(SQUARES), "r_packages", ("nosuchpackage",))
    write("predictions.yaml", "observed: [1, 4]\npredicted: 2")
    text = harness.verify(leaf.parent).to_text()
    assert "2 cases: 2 agree" in text
    assert "Some of R's results are from recordings" in text
    assert "R was not run" not in text


@pytest.mark.live_r
def test_recording_notice_suggests_installing_r_only_if_there_is_none(leaf, monkeypatch):
    report = verify_recorded(leaf)
    assert "For live R: --r live" in report.to_text()
    monkeypatch.setattr("harness.reporting.terminal.find_installations", list)
    assert "For live R: r-parity install-r" in report.to_text()


@pytest.mark.live_r
def test_recording_leaves_no_lock_file(write, tmp_path, monkeypatch):
    path = write("small.yaml", SMALL_CASE_YAML)
    result = Runner(Settings("live")).run_case(path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert record_case(result, "r")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["small.r.json", "small.yaml"]


def test_missing_recording_is_unverified(write):
    report = verify_recorded(write("leaf.yaml", LEAF_CASE_YAML))
    assert report.exit_status == 3
    assert "r-parity record" in report.to_text()
    assert harness.verify(observed=[1], predicted=[2], r="recorded").exit_status == 3


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.9,", "0.90000000001,"),
        ("~ thickness", "~ thickness - 1"),
        *[
            ("expect:", f"{key}\nexpect:")
            for key in ["tol: 1e-8", "weights: thickness", "offset: thickness"]
        ],
        *[
            ("expect:", f"{key}\nexpect:")
            for key in ["subset: 2:10", "folds: [1,2,1,2,1,2,1,2,1,2]"]
        ],
        ("expect:", "test: {weight: [1], thickness: [5]}\nexpect:"),
    ],
)
def test_changed_input_makes_the_recording_stale(leaf, old, new):
    leaf.write_text(LEAF_CASE_YAML.replace(old, new).partition("expect:")[0])
    assert verify_recorded(leaf).exit_status == 3
    assert "stale" in verify_recorded(leaf).to_text()
    assert "stale" in harness.verify(leaf, r="live").cases[0].fits[0].drift[0]


@pytest.mark.live_r
def test_changed_levels_or_contrasts_make_the_recording_stale(write):
    text = "data: {y: [1, 2, 4, 8], g: [a, b, a, b]}\nformula: y ~ g\nfactors: {g: %s}"
    record_live_results(write("a.yaml", text % "{}"))
    for factor in ("[b, a]", "{ordered: true}", "{contrasts: sum}"):
        assert verify_recorded(write("a.yaml", text % factor)).exit_status == 3


@pytest.mark.live_r
def test_edits_that_keep_the_inputs_keep_the_recording_valid(leaf):
    edited = (
        LEAF_CASE_YAML.replace("about: A", "about: One").replace("~ ", "~").replace("0.9,", "0.90,")
    )
    leaf.write_text(edited)
    assert verify_recorded(leaf).exit_status == 0
    leaf.write_text(edited.replace("1.0123", "1.5"))
    assert verify_recorded(leaf).exit_status == 1
    assert not record_live_results(leaf)


@pytest.mark.live_r
def test_last_digit_noise_is_not_rewritten_but_a_real_change_is(leaf):
    recording = leaf.with_suffix(".r.json")
    fresh = recording.read_bytes()
    edit_recording(leaf, lambda _, __, values: values.update(mse=values["mse"] * (1 + 1e-15)))
    noisy = recording.read_bytes()
    assert not record_live_results(leaf)
    assert recording.read_bytes() == noisy != fresh
    for change in ({"mse": 0.8098096}, {"residuals": [0.0]}, {"coefficients": {"a": 1, "b": 2}}):
        edit_recording(leaf, lambda _, __, values, change=change: values.update(change))
        assert record_live_results(leaf)
        assert recording.read_bytes() == fresh


@pytest.mark.live_r
def test_drift_is_reported_live_and_fails_when_replayed(leaf):
    assert harness.verify(leaf, r="live").cases[0].fits[0].drift == ()
    edit_recording(leaf, lambda _, __, values: values.update(r_squared=0.5, residuals=[1.0]))
    live = harness.verify(leaf, r="live")
    assert live.agrees
    assert "drifted from the recording" in live.to_text()
    assert "in r_squared, residuals;" in live.to_dict()["cases"][0]["drift"][0]
    assert verify_recorded(leaf).exit_status == 1


@pytest.mark.live_r
@pytest.mark.parametrize(
    "change",
    [
        lambda content, _, __: content.pop("format"),
        lambda content, _, __: content.update(answers=[]),
        lambda _, entry, __: entry.pop("models"),
        lambda _, __, values: values.update(coefficients=[1, 2]),
        lambda _, __, values: values.update(aic="big"),
    ],
)
def test_corrupt_recording_is_unverified_and_can_be_replaced(leaf, change):
    edit_recording(leaf, change)
    assert verify_recorded(leaf).exit_status == 3
    assert "damaged" in verify_recorded(leaf).to_text()
    assert record_live_results(leaf)
    assert verify_recorded(leaf).agrees


@pytest.mark.live_r
def test_a_newer_format_is_neither_read_nor_overwritten(leaf):
    edit_recording(leaf, lambda content, _, __: content.update(format=3, answers=[]))
    assert "upgrade" in verify_recorded(leaf).to_text()
    with pytest.raises(harness.VerificationError, match="format 3"):
        record_live_results(leaf)


@pytest.mark.live_r
def test_recording_keeps_an_entry_for_each_r_version(leaf):
    def relabel_as_older_version(content, entry, values):
        content["answers"] = {"3.10": entry | {"r": "3.10.1"}}
        values["aic"] += 1

    edit_recording(leaf, relabel_as_older_version)
    assert "recording of R 3.10.1 in aic" in harness.verify(leaf, r="live").to_text()
    record_live_results(leaf)
    older, live = json.loads(leaf.with_suffix(".r.json").read_text())["answers"]
    assert older == "3.10"
    assert verify_recorded(leaf).agrees
    (difference,) = verify_recorded(leaf, r_versions=[older, live]).cases[0].differences
    assert difference.off == ("r-3.10",)
    assert "no recording of R 3.1" in verify_recorded(leaf, r_versions=["3.1"]).to_text()
    assert "install-r 3.10" in harness.verify(leaf, r="live", r_versions=[older]).to_text()


def test_a_data_set_is_recorded_whole_and_needs_no_r(cli, write, no_r):
    write("a.yaml", "data: datasets::esoph\nformula: ncases ~ agegp")
    write("b.yaml", "data: datasets::airquality\nformula: Ozone ~ Wind")
    assert cli("run", ".", **no_r).returncode == 3
    assert cli("record", ".").stdout.endswith("2 recordings written, 0 unchanged\n")
    assert cli("record", ".").stdout == "0 recordings written, 2 unchanged\n"
    process = cli("run", ".", **no_r)
    assert process.returncode == 0
    assert "recorded" in process.stdout
    assert cli("explain", "b.yaml", **no_r).returncode == 0
    assert cli("record", ".", **no_r).returncode == 3
    write("a.yaml", "data: datasets::esoph\nformula: ncases ~ tobgp")
    write("b.yaml", "data: datasets::cars\nformula: dist ~ speed")
    assert cli("run", ".", **no_r).stdout.count("stale") == 2


@pytest.mark.live_r
def test_an_interrupted_write_leaves_the_old_recording(leaf, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in leaf.parent.glob("*.json")}
    leaf.write_text(LEAF_CASE_YAML.replace("0.9,", "1,"))
    monkeypatch.setattr(type(leaf), "replace", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        record_live_results(leaf)
    assert {path: path.read_bytes() for path in leaf.parent.iterdir() if path != leaf} == before


@pytest.mark.live_r
def test_recording_stays_valid_when_moved_with_its_case(leaf, tmp_path):
    moved = shutil.copytree(tmp_path, tmp_path.with_name(tmp_path.name + "-moved"))
    recording = moved / "leaf.r.json"
    recording.write_bytes(recording.read_bytes().replace(b"\n", b"\r\n"))
    assert verify_recorded(moved).agrees
    assert not record_live_results(moved / "leaf.yaml")


@pytest.mark.live_r
def test_a_case_with_no_recording_has_no_drift(write):
    assert harness.verify(write("leaf.yaml", LEAF_CASE_YAML), r="live").cases[0].fits[0].drift == ()


@pytest.mark.live_r
def test_change_in_one_small_value_is_drift_and_is_recorded_again(write):
    path = write("a.yaml", "data: {y: [1e-12, 3e-12, 2e-12], x: [1, 2, 4]}\nformula: y ~ x")
    record_live_results(path)
    edit_recording(path, lambda _, __, values: values["coefficients"].update(x=5e-13))
    assert "in coefficients;" in harness.verify(path, r="live").cases[0].fits[0].drift[0]
    assert record_live_results(path)
    assert verify_recorded(path).agrees


@pytest.mark.live_r
def test_noise_about_zero_is_neither_drift_nor_recorded_again(write):
    path = write("a.yaml", "data: {y: [1, 2, 1], x: [1, 2, 3]}\nformula: y ~ x")
    record_live_results(path)
    edit_recording(path, lambda _, __, values: values["coefficients"].update(x=7e-16))
    assert harness.verify(path, r="live").cases[0].fits[0].drift == ()
    assert not record_live_results(path)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("level: 0.9", "level: 0.8"),
        ("predict: {x: [1]}", "predict: {x: [2]}"),
        ("vcov: HC0", "vcov: HC1"),
    ],
)
def test_a_group_is_stale_once_its_own_key_changes(write, old, new):
    path = write("a.yaml", f"{SMALL_CASE_YAML}\n{old}")
    record_live_results(path)
    assert verify_recorded(path).agrees
    write("a.yaml", f"{SMALL_CASE_YAML}\n{new}")
    assert verify_recorded(path).exit_status == 3


@pytest.mark.live_r
def test_unrequested_group_is_dropped_when_the_data_changes(write):
    record_live_results(path := write("a.yaml", SMALL_CASE_YAML), also=("mae",))
    record_live_results(write("a.yaml", SMALL_CASE_YAML.replace("9.7", "9.8")))
    assert "not recorded" in verify_recorded(path, also="mae").to_text()
