"""Placeholders in generated code are typed values, which no text can imitate."""

import pytest

from harness.statistics.code_template import Code
from harness.statistics.placeholders import DATA, FIT


def test_render_binds_nested_placeholders_and_leaves_text_unchanged():
    label = "\0\1{FIT} fit rows"
    column = t"{DATA}[{label!r}]"
    code = Code(t"{FIT}.predict({column})  # {label}")
    assert code.render({FIT: "a", DATA: "b"}) == f"a.predict(b[{label!r}])  # {label}"


def test_code_in_an_f_string_raises_type_error():
    with pytest.raises(TypeError, match="use a t-string"):
        f"print({Code(FIT)})"
