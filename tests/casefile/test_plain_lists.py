"""Lists of numbers or words are parsed a line at a time, with the same values and lines."""

import pytest
import yaml

from harness.casefile.nodes import MappingNode, SequenceNode, iterate_scalars, parse_yaml
from harness.errors import UNKNOWN_LOCATION, InvalidInputError


def convert_node(node):
    if isinstance(node, MappingNode):
        return {key: convert_node(value) for key, value in node.fields.items()}
    return list(map(convert_node, node.items)) if isinstance(node, SequenceNode) else node.text


@pytest.mark.parametrize(
    "text",
    [
        "a: [1, -2.5, 3e-4]",
        "a: [1, 2,\r\n  3, 4]\r\nb: [[1, 2], [3, 4], x]",
        "a: x[1, 2] + y",
        "a:\n- x[1, 2]\n- [1, 2]",
        "a: ['[1, 2]', \"[3, 4]\", &n [5, 6], *n]",
        "a: |\n  [1, 2]\n  [3,\n  4, 5]\nb: >\n  [1, 2]",
        "x[1, 2]: 3 # [4, 5]",
        "a: [ # [1,\n  2, 3]",
        "a: [1, 2]\nb: [3,4]",
        "a: [Yes, No,\n  NA, null, -x, a.b]\nb: [a, b c]\nc: [a, 'b']",
        "a: d[i, j] # [k, l]\nb: '[m, n]'\nc: |\n  [o, p]",
        "a: [[a, b], {c: [d, e]}]\nb: [f, g: h]",
    ],
)
def test_values_equal_those_of_pyyaml(text):
    assert convert_node(parse_yaml(text, UNKNOWN_LOCATION)) == yaml.load(text, yaml.BaseLoader)


def test_each_item_has_its_own_line():
    root = parse_yaml("a: [1, 2,\n  NA, x,\n  5]", UNKNOWN_LOCATION)
    assert [scalar.line for scalar in iterate_scalars(root)] == [1, 1, 2, 2, 3]


def test_control_character_after_a_list_is_located():
    with pytest.raises(InvalidInputError, match="control character") as caught:
        parse_yaml("a: [1, 2, 3, 4, 5, 6]\nb: \x01\nc: 1\nd: 2\ne: 3\nf: 4", UNKNOWN_LOCATION)
    assert caught.value.location.line == 2
