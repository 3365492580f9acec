import json
import shlex
import sys
import textwrap
from importlib.resources import files

import jsonschema
import pytest

import harness

from support import CASES_DIRECTORY, PROJECT_ROOT, SAMPLE_DATA, wait_for_process_exit

SCHEMA = json.loads((files("harness.engines.external") / "protocol.schema.json").read_text())
CASE_TEMPLATE = "data: {x: [1, 2, 3, 4, 5], y: [1, 0, 3, 2, %s]}\nformula: y ~ x\n"
PROGRAM_PREAMBLE = """\
import json, os, sys, time
def reply(**keys):
    print(json.dumps(keys), flush=True)
for line in open("/dev/stdin"):
    request = json.loads(line)
    n = len(request["y"])
"""


@pytest.fixture
def program(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def program(body):
        path = write(
            "an engine.py", PROGRAM_PREAMBLE + textwrap.indent(textwrap.dedent(body), "    ")
        )
        return "exec:" + shlex.join([sys.executable, "-I", "-S", str(path)])

    return program


@pytest.fixture
def cases(write):
    return [write(f"{last}.yaml", CASE_TEMPLATE % last) for last in (6, 7, 8)]


@pytest.mark.live_r
def test_perl_example_agrees():
    engine = "exec:perl " + shlex.quote(str(PROJECT_ROOT / "examples/port/lm.pl"))
    report = harness.verify(CASES_DIRECTORY / "tutorials", engines=engine, r="recorded")
    report.assert_agrees()
    assert sum(engine not in case.declined for case in report.cases) > 3
    keys = {"formula": "y ~ x + I(2 * x) + g", "weights": "w", "offset": "z"}
    harness.verify(data=SAMPLE_DATA, engines=engine, **keys).assert_agrees()


@pytest.mark.live_r
def test_one_process_serves_whole_run_and_exits(program, cases, capsys):
    engine = program("""
        print("a remark", file=sys.stderr, flush=True)
        reply(values={"n": n}, version=str(os.getpid()), id=request["id"])
    """)
    report = harness.verify(cases, engines=engine)
    assert report.exit_status == 0
    (pid,) = {case.fits[0].engine_results[engine].version for case in report.cases}
    assert wait_for_process_exit(pid)
    assert capsys.readouterr().err == "a remark\n" * 3


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("sys.exit(0)", "quit with status 0"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("time.sleep(600)", "timed out"),
        ("print('Loading', flush=True)", "wrote 'Loading', which is no JSON object"),
        ("while True: print('y')", "wrote 'y'"),
        ("os.write(1, b'\\xff\\n')", "no JSON object"),
        ("reply(n=5)", "no JSON object with `values`"),
        ("reply(values={'n': n}, error='x')", "with `values` and `error`"),
        ("reply(values={'n': n}, version=1.2)", "it must be text"),
        ("reply(values=None, unsupported=None, error='x', id=None); continue", "it failed: x"),
        ("reply(values=[5])", "`values` the wrong type"),
        ("reply(values={'n': n}, id=1)", "`id` 1 to a request with 2"),
        ("reply(values={}); continue", "returned nothing"),
        ("reply(values={'nn': 5}); continue", "unknown statistic"),
        ("reply(values={'n': 'five'}); continue", "not numeric"),
        ("reply(error='singular'); continue", "it failed: singular"),
    ],
)
def test_program_fault_affects_one_case(program, cases, fault, message):
    engine = program(f"if request['y'][-1] == 7:\n    {fault}\nreply(values={{'n': n}})")
    report = harness.verify(cases, engines=engine, timeout=2 if "sleep" in fault else None)
    assert [case.verdict for case in report.cases] == ["agree", "unverified", "agree"]
    assert message in str(report.cases[1].errors[0])


@pytest.mark.live_r
@pytest.mark.parametrize("missing", ["None", "float('nan')", "'NA'"])
def test_null_is_decoded_as_na(program, missing):
    values = f"{{'n': [n], 'coefficients': [2, {missing}], 'sse': {missing}}}"
    engine = program(f"reply(values={values})")
    report = harness.verify(data={"y": [1, 2, 3], "x": [0, 0, 0]}, formula="y ~ x", engines=engine)
    assert [each.statistic for each in report.cases[0].differences] == ["sse"]


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("families", "verdict"),
    [([], None), (["binomial"], None), (["poisson"], "differ"), ("all", "differ")],
)
def test_glm_is_offered_only_for_declared_families(program, write, cases, families, verdict):
    engine = program(f"reply(values={{'n': n + bool(request['family'])}}, families={families!r})")
    glm = write("glm.yaml", CASE_TEMPLATE % 6 + "family: poisson")
    result, _ = harness.verify(glm, cases[0], engines=engine).cases
    assert (result.verdict, engine in result.declined) == (verdict or "agree", not verdict)


@pytest.mark.live_r
def test_run_is_unverified_when_program_declines_every_case(program, cases):
    assert harness.verify(cases, engines=program("reply(unsupported='no')")).exit_status == 3


@pytest.mark.live_r
def test_requests_validate_against_schema(program, tmp_path):
    engine = program("""
        open("requests", "a").write(line)
        reply(values={"n": n}, families="all")
    """)
    for keys in (
        {
            "formula": "y ~ m + g + b",
            "test": SAMPLE_DATA,
            "folds": "h",
            "subset": "x > 2",
            "offset": "z",
        },
        {"formula": "b ~ x", "family": "binomial"},
    ):
        harness.verify(data=SAMPLE_DATA, engines=engine, **keys).assert_agrees()
    first, _, last = map(json.loads, (tmp_path / "requests").read_text().splitlines())
    for message in (first, last, {"values": {"n": 1}}, {"unsupported": "why"}):
        jsonschema.validate(message, SCHEMA)
    assert (first["raw"]["m"][:2], len(first["folds"])) == ([2, None], 2)
    assert (last["family"]["name"], last["columns"]) == ("binomial", ["(Intercept)", "x"])
    assert first.keys() == {*SCHEMA["$defs"]["request"]["required"], "X", "y", "weights", "offset"}


@pytest.mark.parametrize("engine", ["exec:", "exec:no-such-program", "exec:perl 'open"])
def test_invalid_command_is_rejected(engine, cases):
    with pytest.raises(harness.InvalidInputError, match="the engine"):
        harness.verify(cases, engines=engine)
