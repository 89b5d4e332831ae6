"""The `formula` of a signal: parsed by Python, checked node by node, and never passed to `eval`."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

LONGEST_FORMULA = 2000
DEEPEST_FORMULA = 150

Term = Callable[[Mapping[str, float]], float]

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_ONE_ARGUMENT: dict[str, Callable[[float], float]] = {"abs": abs, "sqrt": math.sqrt}
_SEVERAL_ARGUMENTS = {"min": min, "max": max}
_CURE = (
    "Use numbers, signals, + - * / // % **, comparisons, and, or, not, if else, min(a, b), max(a, b), abs(a), sqrt(a)"
)


class Formula:
    """Raises ValueError("cause. Cure") for a text that is none."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_FORMULA:
            raise ValueError(f"the formula is over {LONGEST_FORMULA} characters. Split it over several signals")
        self.inputs: list[str] = []  # full signal names, in the order written
        try:
            tree = ast.parse(f"({text}\n)", mode="eval")  # in brackets, it may run over several lines
        except SyntaxError, ValueError, RecursionError, MemoryError:
            cure = "Check its brackets, and quote a name that is not a plain word, as in 'pump-1.flow' * 2"
            raise ValueError(f"the formula cannot be read. {cure}") from None
        self.evaluate = self._term(tree.body, 0)
        if not self.inputs:
            raise ValueError("the formula names no signal. Write it as in cnc.rpm * 2")

    def _term(self, node: ast.expr, depth: int) -> Term:
        if depth > DEEPEST_FORMULA:
            raise ValueError("the formula has too many steps. Split it over several signals")
        term = functools.partial(self._term, depth=depth + 1)
        match node:
            case ast.Constant(str(name)) | ast.Name(name):
                return self._signal(name)
            case ast.Attribute(ast.Name(device), name):
                return self._signal(f"{device}.{name}")
            case ast.Constant(int(number) | float(number)) if abs(number) < 1e300:
                constant = float(number)
                return lambda _: constant
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _apply(_OPERATORS[type(sign)], term(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _combine(_OPERATORS[type(sign)], term(left), term(right))
            case ast.Compare(first, signs, others) if all(type(sign) in _OPERATORS for sign in signs):
                sides = [term(side) for side in (first, *others)]
                tests = [_combine(_OPERATORS[type(sign)], *sides[i : i + 2]) for i, sign in enumerate(signs)]
                return _gather(all, tests)
            case ast.BoolOp(sign, operands):
                return _gather(all if isinstance(sign, ast.And) else any, list(map(term, operands)))
            case ast.IfExp(test, body, otherwise):
                then, holds, other = term(body), term(test), term(otherwise)
                return lambda values: then(values) if holds(values) else other(values)
            case ast.Call(ast.Name(name), [argument], []) if name in _ONE_ARGUMENT:
                return _apply(_ONE_ARGUMENT[name], term(argument))
            case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in _SEVERAL_ARGUMENTS:
                return _gather(_SEVERAL_ARGUMENTS[name], list(map(term, arguments)))
        raise ValueError(f"a formula cannot hold {ast.unparse(node)[:40]!r}. {_CURE}")

    def _signal(self, name: str) -> Term:
        if name not in self.inputs:
            self.inputs.append(name)
        return operator.itemgetter(name)


def _apply(function: Callable[[float], float], term: Term) -> Term:
    return lambda values: function(term(values))


def _combine(function: Callable[[float, float], float], left: Term, right: Term) -> Term:
    return lambda values: function(left(values), right(values))


def _gather(function: Callable[..., float], terms: list[Term]) -> Term:
    return lambda values: function(term(values) for term in terms)
