"""Rejects the calls of `scale`, `poly`, `bs` and `ns` on which R's own `lm` or `predict` fails.

To predict, R rewrites a variable's outermost call to include the parameters estimated from the
training rows. That rewrite breaks some valid calls, so R has no result to compare with.
"""

from dataclasses import replace

from harness.data.table import Table
from harness.formula.coercion import require_boolean
from harness.formula.evaluate import evaluate_expression
from harness.formula.functions import find_function
from harness.formula.functions.elementwise import preserves_dimensions
from harness.formula.tree import (
    Argument,
    Call,
    FormulaError,
    Node,
    OperatorChain,
    Parenthesized,
    UnaryOperation,
    deparse,
    walk_tree,
)

_ARITHMETIC_OPERATORS = frozenset(["+", "-", "*", "/", "^", "%%", "%/%"])


def check_fit_calls(variable: Node) -> None:
    """Raise `FormulaError` if R cannot evaluate a `poly` call in `variable` on any rows."""
    for call in walk_tree(variable):
        if not (isinstance(call, Call) and call.function == "poly"):
            continue
        for _, argument in call.arguments:
            if {"AsIs", "matrix"} <= _infer_attributes(argument):
                raise FormulaError(
                    "R's poly() overflows the stack on a matrix in I(), and scale() gives a matrix",
                    f"write {deparse(_wrap_in_as_numeric(call, argument))}",
                    call.span,
                )


def check_prediction_call(
    variable: Node, training: Table, new_rows: Table, table_name: str
) -> None:
    """Raise `FormulaError` if R's `predict` cannot evaluate `variable` on `new_rows`."""
    if not isinstance(variable, Call):
        return
    match variable.function:
        case "scale":
            failure = _find_scale_failure(variable, training)
        case "bs" | "ns":
            failure = _find_spline_failure(variable)
        case "poly":
            failure = _find_poly_failure(variable, training, new_rows)
        case _:
            return
    if failure:
        cause, hint = failure
        message = f"R's predict() cannot evaluate this term on {table_name}, because {cause}"
        raise FormulaError(message, hint, variable.span)


def _find_scale_failure(call: Call, training: Table) -> tuple[str, str] | None:
    """Return the cause and a hint if `predict` fails on the `scale` call `call`, or else None.

    R appends `center =` and `scale =` to the call, except for a parameter that is FALSE.
    """
    arguments = _get_arguments(call)
    explicit_names = {name for name, _ in call.arguments}
    for parameter in ("center", "scale"):
        node = arguments.get(parameter)
        if node is None:
            continue
        if not _is_false(node, training):
            if parameter not in explicit_names:
                return (
                    f"it passes `{parameter}` again by name, and here it is not named in full",
                    f"write {deparse(_name_arguments(call))}",
                )
        elif f"scaled:{parameter}" in _infer_attributes(arguments["x"], training):
            return (
                f"it takes `{parameter}` from the inner scale(), and so predicts another model",
                f"write {deparse(_wrap_in_as_numeric(call, arguments['x']))}",
            )
    return None


def _find_spline_failure(call: Call) -> tuple[str, str] | None:
    """Return the cause and a hint if `x` is not the first argument of `call`, or else None."""
    if call.arguments[0].value is _get_arguments(call)["x"]:
        return None
    return (
        f"it keeps only the first argument of {call.function}(), which is not `x` here",
        f"write {deparse(_name_arguments(call))}",
    )


def _find_poly_failure(call: Call, training: Table, new_rows: Table) -> tuple[str, str] | None:
    """Return the cause and a hint if `predict` fails on the `poly` call `call`, or else None."""
    arguments, dots = find_function(call).match_arguments(call.arguments)
    if any(len(evaluate_expression(node, training)) > 1 for _, node in dots):
        if len(dots) > 1 or new_rows.row_count > 1:
            return None
        return (
            "on a single row poly() reads its second column as the degree",
            "predict at least two rows at a time, or write the powers and products as terms",
        )
    is_raw = "raw" in arguments and not _is_false(arguments["raw"], training)
    if is_raw or "matrix" not in _infer_attributes(arguments["x"]):
        return None
    return (
        "poly() cannot reuse its coefficients on the one-column matrix that scale() gives",
        "remove scale(), as poly() centres and scales its argument, or make the scaled values "
        "a column of the data",
    )


def _infer_attributes(node: Node, training: Table | None = None) -> set[str]:
    """Return the attributes that `scale` and `I` leave on the R value of `node`.

    "scaled:center" and "scaled:scale" are included only if `training` is given.
    """
    match node:
        case Parenthesized(operand) | UnaryOperation(_, operand):
            return _infer_attributes(operand, training)
        case OperatorChain(first, rest) if all(
            operator not in ("%in%", ":") for operator, _ in rest
        ):
            operands = (first, *(operand for _, operand in rest))
            names = {name for operand in operands for name in _infer_attributes(operand, training)}
            return names if rest[-1][0] in _ARITHMETIC_OPERATORS else names & {"matrix"}
        case Call("scale"):
            arguments = _get_arguments(node)
            inherited = _infer_attributes(arguments["x"], training) - {"AsIs"}
            return {"matrix", *inherited} | {
                f"scaled:{name}"
                for name in ("center", "scale")
                if training and not (name in arguments and _is_false(arguments[name], training))
            }
        case Call(function) if preserves_dimensions(function):
            arguments, dots = find_function(node).match_arguments(node.arguments)
            first_parameter = next(iter(find_function(node).parameters))
            inherited = _infer_attributes(arguments.get(first_parameter) or dots[0].value, training)
            return inherited | {"AsIs"} if function == "I" else inherited
    return set()


def _get_arguments(call: Call) -> dict[str, Node]:
    return find_function(call).match_arguments(call.arguments)[0]


def _is_false(node: Node, table: Table) -> bool:
    value = evaluate_expression(node, table)
    return getattr(value, "kind", "") == "logical" and not require_boolean(value, deparse(node))


def _name_arguments(call: Call) -> Call:
    """Return `call` with `x` first, and every other argument named in full."""
    arguments = _get_arguments(call)
    named = (
        Argument(None if name == "x" else name, arguments[name])
        for name in find_function(call).parameters
        if name in arguments
    )
    return replace(call, arguments=tuple(named))


def _wrap_in_as_numeric(call: Call, target: Node) -> Call:
    wrapped = Call("as.numeric", (Argument(None, target),))
    arguments = (
        Argument(name, wrapped if node is target else node) for name, node in call.arguments
    )
    return replace(call, arguments=tuple(arguments))
