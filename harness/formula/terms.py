"""Expands a formula's operators into terms, as R's `terms` does.

`y ~ a * (b + c) - a:c` has the variables y, a, b, c and the terms a, b, c, a:b. A term is a set of
variables, stored as a bit mask, so an interaction is a bitwise OR and has no duplicates.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from operator import or_

from harness import limits
from harness.formula.parser import parse_expression
from harness.formula.tree import (
    Call,
    Constant,
    FormulaError,
    Name,
    Node,
    Number,
    OperatorChain,
    Parenthesized,
    Span,
    String,
    UnaryOperation,
    collect_names,
    deparse,
    walk_tree,
)

_OPERATORS = frozenset(["+", "-", "*", "/", ":", "^", "%in%"])


@dataclass(frozen=True)
class Terms:
    """A formula expanded into variables and terms, as by R's `terms`."""

    tree: OperatorChain | UnaryOperation
    variables: tuple[Node, ...]  # in order of appearance; the first is the response
    terms: tuple[tuple[int, ...], ...]  # indices into `variables`
    offsets: tuple[int, ...]
    has_intercept: bool
    has_response_on_rhs: bool
    has_response: bool = True  # False for `~ a + b`, all of whose variables are on the right

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(deparse(variable, as_name=True) for variable in self.variables)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(":".join(self.names[i] for i in term) for term in self.terms)

    @cached_property
    def used_variable_indices(self) -> list[int]:
        """The indices of the variables, excluding those that a minus removes."""
        return sorted({0, *self.offsets, *(i for term in self.terms for i in term)})

    @property
    def expanded_formula(self) -> str:
        """The formula text with any dot expanded, so that it does not depend on other columns."""
        if not any(isinstance(node, Name) and node.name == "." for node in walk_tree(self.tree)):
            return deparse(self.tree)
        return self.rewrite_formula()

    def rewrite_formula(
        self,
        replacements: Mapping[int, str] | None = None,
        *,
        intercept: bool | None = None,
        offsets: bool = True,
    ) -> str:
        """Return the text of a formula with the same terms, which selects the same rows.

        Args:
            replacements: Text to substitute for a variable, by variable index.
            intercept: Whether to include an intercept. None keeps `has_intercept`.
            offsets: Whether to include the offset terms.
        """
        names = [
            (replacements or {}).get(i, deparse(node)) for i, node in enumerate(self.variables)
        ]
        variable_indices = [i for i in range(1, len(names)) if i not in self.offsets]
        rhs_terms = [":".join(names[i] for i in term) for term in self.terms]
        rhs_terms += [names[i] for i in self.offsets if offsets]
        if list(dict.fromkeys(i for term in self.terms for i in term)) != variable_indices:
            # Listing the variables first preserves their order in interactions and their NA rows.
            all_variables = " + ".join(names[i] for i in variable_indices)
            rhs_terms.insert(0, f"{all_variables} - ({all_variables})")
        has_intercept = self.has_intercept if intercept is None else intercept
        return f"{names[0]} ~ {' + '.join(rhs_terms if has_intercept else [*rhs_terms, '0']) or 1}"

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(node for variable in self.variables for node in walk_tree(variable))

    @cached_property
    def margins(self) -> tuple[tuple[bool, ...], ...]:
        """For each variable of each term, whether an earlier term contains its other variables.

        If so, a factor is coded by contrasts in that term. Otherwise it has one column per level.
        """
        masks = [sum(1 << i for i in term) for term in self.terms]
        return tuple(
            tuple(
                len(term) == 1 or any(not masks[t] & ~(1 << i) & ~mask for mask in masks[:t])
                for i in term
            )
            for t, term in enumerate(self.terms)
        )


@lru_cache(maxsize=256)
def expand_formula(text: str, columns: tuple[str, ...]) -> Terms:
    """Return the terms of the formula `text`, in which a dot stands for the other `columns`.

    Raises `FormulaError` if `text` is not a valid formula.
    """
    tree = parse_expression(text)
    if not (isinstance(tree, OperatorChain) and [op for op, _ in tree.rest] == ["~"]):
        hint = "write `response ~ terms`, and put lm's other arguments under their own keys"
        raise FormulaError("a formula needs one ~, with the response on its left", hint, tree.span)
    return expand_tree(tree, columns)


def expand_test_formula(text: str, columns: tuple[str, ...]) -> Terms:
    """Return the terms of the formula `text`, which may be one-sided, as `~ a + b` is."""
    tree = parse_expression(text, may_be_one_sided=True)
    if not (isinstance(tree, UnaryOperation) and tree.operator == "~"):
        return expand_formula(text, columns)
    terms = expand_tree(OperatorChain(Constant("NULL"), (("~", tree.operand),)), columns)
    return replace(
        terms,
        tree=tree,
        variables=terms.variables[1:],
        terms=tuple(tuple(index - 1 for index in term) for term in terms.terms),
        offsets=tuple(index - 1 for index in terms.offsets),
        has_response=False,
    )


def expand_tree(tree: OperatorChain, columns: tuple[str, ...]) -> Terms:
    """Return the terms of `tree`, which is a parsed `response ~ terms`."""
    if isinstance(right_side := tree.rest[0][1], OperatorChain) and right_side.rest[0][0] == "|":
        message = "a top-level | starts fixed effects, which this formula cannot have"
        raise FormulaError(message, 'for a logical "or" write I(a | b)', right_side.span)
    expander = _TermExpander(tree.first, columns)
    masks = expander.expand_node(right_side, True)
    variables = tuple(expander.nodes)
    offsets = tuple(
        i
        for i, node in enumerate(variables)
        if isinstance(node, Call) and node.function == "offset"
    )
    offset_mask = sum(1 << i for i in offsets)
    # R drops any term with an offset in it, and the response on its own.
    term_masks = sorted((m for m in masks if m != 1 and not m & offset_mask), key=int.bit_count)
    terms = tuple(tuple(i for i in range(m.bit_length()) if m >> i & 1) for m in term_masks)
    predictor_indices = {i for term in terms for i in term}
    variables = tuple(
        replace(node, is_predictor=True)
        if isinstance(node, Name) and i in predictor_indices
        else node
        for i, node in enumerate(variables)
    )
    return Terms(tree, variables, terms, offsets, expander.has_intercept, any(m & 1 for m in masks))


class _TermExpander:
    """Collects a formula's variables while it expands the operators into term masks."""

    def __init__(self, response: Node, columns: tuple[str, ...]) -> None:
        self.nodes: list[Node] = []
        self.index_by_text: dict[str, int] = {}
        self.has_intercept = True
        self.register_variable(response)
        response_names = collect_names(response)
        self.dot_columns = [name for name in columns if name not in response_names]

    def register_variable(self, node: Node) -> int:
        """Add `node` to the variables if it is new, and return its bit mask."""
        index = self.index_by_text.setdefault(deparse(node, for_r=True), len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
            _check_term_count(index, node.span)
        return 1 << index

    def expand_node(self, node: Node, is_adding: bool) -> list[int]:
        """Return the term masks of `node`.

        `is_adding` is False under a minus, where 1 removes the intercept and 0 restores it.
        """
        match node:
            case Number(1.0 | 0.0) | Constant("TRUE" | "FALSE"):
                self.has_intercept = (deparse(node) in ("1", "TRUE")) == is_adding
                return []
            case Constant("NULL"):
                return []
            case Number() | Constant() | String():
                hint = "put arithmetic inside I(), and column names in `backticks`"
                raise FormulaError(f"{deparse(node)} cannot be a term", hint, node.span)
            case Name("."):
                return [self.register_variable(Name(name, node.span)) for name in self.dot_columns]
            case Parenthesized(inner) | UnaryOperation("+", inner):
                return self.expand_node(inner, is_adding)
            case UnaryOperation("-", inner):
                self.expand_node(inner, not is_adding)
                return []
            case OperatorChain(first, rest) if rest[0][0] in _OPERATORS:
                terms = self.expand_node(first, is_adding)
                for operator, operand in rest:
                    terms = self.combine_terms(terms, operator, operand, is_adding, node.span)
                return terms
            case OperatorChain(_, rest) if any(op in _OPERATORS or op == "~" for op, _ in rest):
                raise FormulaError("these operators cannot be mixed here", "use I()", node.span)
        return [self.register_variable(node)]

    def combine_terms(
        self, left: list[int], operator: str, operand: Node, is_adding: bool, span: Span
    ) -> list[int]:
        if operator not in _OPERATORS:
            raise FormulaError(
                f"{operator} cannot join terms", "put the arithmetic inside I()", span
            )
        if operator == "^":
            if not (isinstance(operand, Number) and operand.value >= 2):
                hint = "use a whole number from 2; for a power of a number, write I(x^2)"
                raise FormulaError("^ crosses terms, and this power is invalid", hint, operand.span)
            terms = left
            for _ in range(min(int(operand.value), len(left)) - 1):
                terms = _deduplicate_terms((a | b for a in left for b in terms), span)
            return terms
        right = self.expand_node(operand, is_adding != (operator == "-"))
        crossed = (a | b for a in left for b in right)
        if operator == "+":
            return _deduplicate_terms(right, span, left)
        if operator == "-":
            removed = set(right)
            return [term for term in left if term not in removed]
        if operator == ":" or not left:
            return _deduplicate_terms(crossed, span)
        if operator == "*":
            return _deduplicate_terms([*left, *right, *_deduplicate_terms(crossed, span)], span)
        if operator == "/":
            outer = reduce(or_, left)
            return _deduplicate_terms([*left, *(outer | term for term in right)], span)
        outer = reduce(or_, right, 0)
        return _deduplicate_terms((term | outer for term in left), span)


def _deduplicate_terms(terms: Iterable[int], span: Span, earlier: Iterable[int] = ()) -> list[int]:
    distinct = dict.fromkeys(earlier)
    for term in terms:
        distinct[term] = None
        if len(distinct) > limits.MAX_TERMS.maximum:
            _check_term_count(len(distinct), span)
    return list(distinct)


def _check_term_count(count: int, span: Span) -> None:
    if count > (limit := limits.MAX_TERMS).maximum:
        raise FormulaError(
            f"too many {limit.description}: the limit is {limit.maximum:,}", limit.hint, span
        )
