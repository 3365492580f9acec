"""Translates a formula to idiomatic Python: NumPy expressions, joined into a patsy formula."""

from collections.abc import Callable, Container, Mapping, Sequence
from keyword import iskeyword

from harness.formula.functions import find_function
from harness.formula.terms import Terms
from harness.formula.tree import (
    Call,
    Constant,
    Name,
    Node,
    Number,
    OperatorChain,
    Parenthesized,
    String,
    UnaryOperation,
)

_NUMPY_FUNCTIONS = "log2 log10 log1p exp expm1 sqrt sin cos tan sinh cosh tanh floor trunc sign abs"
_INVERTIBLE_FUNCTIONS = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
# Keyed by function name, then by the sorted names of the parameters passed.
_CALL_TEMPLATES: frozendict[str, dict[tuple[str, ...], str]] = frozendict(
    {
        **{name: {("x",): f"np.{name}({{x}})"} for name in _NUMPY_FUNCTIONS.split()},
        **{f"a{name}": {("x",): f"np.arc{name}({{x}})"} for name in _INVERTIBLE_FUNCTIONS},
        "ceiling": {("x",): "np.ceil({x})"},
        "log": {("x",): "np.log({x})", ("base", "x"): "(np.log({x}) / np.log({base}))"},
        "round": {("x",): "np.round({x})", ("digits", "x"): "np.round({x}, {digits})"},
        "quantile": {
            ("x",): "np.nanquantile({x}, [0, 0.25, 0.5, 0.75, 1])",
            ("probs", "x"): "np.nanquantile({x}, {probs})",
        },
        "atan2": {("x", "y"): "np.arctan2({y}, {x})"},
        "length": {("x",): "len({x})"},
        "I": {("x",): "({x})"},
        "offset": {("object",): "({object})"},
        "is.na": {("x",): "pd.isna({x})"},
        **{name: {("x",): "(1.0 * ({x}))"} for name in ("as.numeric", "as.double")},
        "as.integer": {("x",): "np.trunc(1.0 * ({x}))"},
        "as.Date": {("x",): '(pd.to_datetime({x}) - pd.Timestamp("1970-01-01")).dt.days'},
        "ifelse": {("no", "test", "yes"): "np.where({test}, {yes}, {no})"},
        **{
            name: dict.fromkeys([("x",), ("na.rm", "x")], f"({{x}}).{method}()")
            for name, method in {
                "mean": "mean",
                "median": "median",
                "sd": "std",
                "var": "var",
            }.items()
        },
    }
)
_VARIADIC_TEMPLATES = frozendict(
    {
        "pmin": "np.minimum({}, {})",
        "pmax": "np.maximum({}, {})",
        "sum": "np.sum({})",
        "min": "np.min({})",
        "max": "np.max({})",
    }
)
_OPERATORS = frozendict({"^": "**", "%%": "%", "%/%": "//"})
_CONSTANTS = frozendict(
    {
        "TRUE": "True",
        "T": "True",
        "FALSE": "False",
        "F": "False",
        "pi": "np.pi",
        "NA": "np.nan",
        "Inf": "np.inf",
    }
)
_PATSY_RESERVED_NAMES = frozenset(
    ["C", "I", "Q", "np", "pd", "Sum", "Poly", "Helmert", "Treatment", "bs", "Intercept"]
)
PATSY_CONTRASTS = ("treatment", "sum", "helmert", "poly")


class UntranslatableError(Exception):
    """The expression has no concise Python equivalent."""


def format_number_literal(value: float) -> str:
    """Return a literal for `value` that is valid in both Python and R."""
    return repr(value).removesuffix(".0")


def bind_call_arguments(call: Call) -> dict[str, Node]:
    """Return the arguments of `call` by parameter name, with the 2 in `poly(x, 2)` as `degree`.

    Raises `UntranslatableError` for any other variadic argument.
    """
    named, dots = find_function(call).match_arguments(call.arguments)
    if len(dots) + ("degree" in named) > 1:
        raise UntranslatableError
    return named | {"degree": dots[0].value} if dots else named


def translate_to_python(
    node: Node,
    columns: Container[str],
    frame: str = "",
    override: Callable[[Node], str | None] = lambda node: None,
) -> str:
    """Return a Python expression for `node`. User text appears in it only as a literal.

    Args:
        node: The R expression.
        columns: The names of the data's columns.
        frame: The DataFrame variable to index. If empty, columns are named as patsy names them.
        override: Returns the code for a subexpression, or None for the default translation.

    Raises:
        UntranslatableError: A part of `node` has no concise Python equivalent.
    """

    def translate_node(node: Node) -> str:
        if override_code := override(node):
            return override_code
        match node:
            case Name(name) if name in columns:
                return f"{frame}[{name!r}]" if frame else quote_patsy_name(name)
            case Name(name) | Constant(name) if name in _CONSTANTS:
                return _CONSTANTS[name]
            case Number(value):
                return format_number_literal(value)
            case String(value):
                return repr(value)
            case Parenthesized(inner):
                return f"({translate_node(inner)})"
            case UnaryOperation("!", operand):
                return f"~({translate_node(operand)})"
            case UnaryOperation(symbol, operand):
                return symbol + translate_node(operand)
            case OperatorChain(first, (("%in%", Call("c", members)),)):
                member_list = ", ".join(translate_node(member.value) for member in members)
                return f"np.isin({translate_node(first)}, [{member_list}])"
            case OperatorChain(first, rest) if all(op not in (":", "%in%", "~") for op, _ in rest):
                # & and | have higher precedence in Python than in R, and % has lower.
                operand_template = "({})" if rest[0][0] in "&|" else "{}"
                text = operand_template.format(translate_node(first))
                for op, operand in rest:
                    symbol = _OPERATORS.get(op, op)
                    text += (symbol if op == "^" else f" {symbol} ") + operand_template.format(
                        translate_node(operand)
                    )
                return f"({text})" if rest[0][0].startswith("%") else text
            case Call(function, arguments):
                named, dots = find_function(node).match_arguments(arguments)
                if template := _CALL_TEMPLATES.get(function, {}).get(tuple(sorted(named))):
                    if isinstance(named.get("x"), Name) and template.startswith("({x})."):
                        template = template.replace("({x})", "{x}")
                    return template.format_map(
                        {key: translate_node(argument) for key, argument in named.items()}
                    )
                if not named and _VARIADIC_TEMPLATES.get(function, "").count("{}") == len(dots) > 0:
                    return _VARIADIC_TEMPLATES[function].format(
                        *(translate_node(argument.value) for argument in dots)
                    )
        raise UntranslatableError

    while isinstance(node, Call) and node.function in ("I", "offset"):
        node = node.arguments[0].value
    return translate_node(node)


def quote_patsy_name(name: str) -> str:
    """Return the column `name`, wrapped in `Q()` unless patsy parses it as that column."""
    is_plain = name.isascii() and name.isidentifier() and not iskeyword(name)
    return name if is_plain and name not in _PATSY_RESERVED_NAMES else f"Q({name!r})"


def translate_to_patsy(node: Node, columns: Container[str]) -> str:
    """Return the variable `node` as a term of a patsy formula over `columns`."""
    return format_patsy_term(node, translate_to_python(node, columns))


def format_patsy_term(node: Node, code: str) -> str:
    """Return `code`, the translation of `node`, in `I()` if patsy would parse its operators."""
    is_call = isinstance(node, Call) and node.function != "I" and not code.startswith("(")
    is_atomic = is_call or (isinstance(node, Name) and code.startswith(("Q(", node.name)))
    return code if is_atomic else f"I({code})"


def format_patsy_factor(code: str, contrasts: str = "treatment", *options: str) -> str:
    """Return patsy's `C()` call on `code`, with R's `contrasts` and the extra arguments `options`.

    Raises `UntranslatableError` if patsy has no such contrasts.
    """
    if contrasts not in PATSY_CONTRASTS:
        raise UntranslatableError
    return f"C({', '.join([code, *[contrasts.title()] * (contrasts != 'treatment'), *options])})"


def format_patsy_rhs(terms: Terms, variable_codes: Mapping[int, Sequence[str]]) -> str:
    """Return the right-hand side of a patsy formula for `terms`.

    `variable_codes` has the expressions for each variable index: several for `poly(x, 2)`.
    """
    texts = {
        i: f"({' + '.join(codes)})" if codes[1:] else codes[0]
        for i, codes in variable_codes.items()
    }
    term_codes = [":".join(texts[index] for index in term) for term in terms.terms]
    return " + ".join(term_codes if terms.has_intercept else ["0", *term_codes]) or "1"
