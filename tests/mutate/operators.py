"""The errors that are put in, one at a time. They are few and bold, as each costs a run of tests."""

import ast
import copy
import re
from typing import NamedTuple

_PAIRS = [
    ("min", "max"),
    ("minimum", "maximum"),
    ("any", "all"),
    ("low", "high"),
    ("lo", "hi"),
    ("lower", "upper"),
    ("dual", "primal"),
]
_OPPOSITE = dict(_PAIRS) | {b: a for a, b in _PAIRS}
_FLIPPED = {ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.LtE: ast.Gt}
_CHARGE = re.compile(
    "gap|cost|charge|error|slack|rounding|allowance|penalt|stray|reach|bend|slope$|curvature$"
    "|move$|doubt|stiff|drift|border|^shares$|^concave$"
)
_BOOKKEEPING = {"range", "empty", "zeros", "ones", "arange", "len", "uint64", "Unsound"}
_METERS = {"charge", "spend", "work.spend", "work", "visits", "self.work"}
"""Statements that only count work."""
_TWO_ENDS = re.compile(r"(ends|limits|belief|box\.cavity|box\.message)$")
"""Arrays whose first index picks the low or the high end."""


class Mutant(NamedTuple):
    function: str
    """With its class, if it has one."""
    change: str
    """In words that survive a move: what the statement assigns or does, and what was done to it."""
    line: int
    definition: ast.FunctionDef
    node: ast.AST
    replacement: ast.AST

    def mutated(self):
        return copy.deepcopy(self.definition, {id(self.node): self.replacement})


def definitions(source):
    """Each function and method, with its name."""
    for node in ast.parse(source).body:
        prefix, members = (
            (f"{node.name}.", node.body) if isinstance(node, ast.ClassDef) else ("", [node])
        )
        for member in members:
            if isinstance(member, ast.FunctionDef):
                yield prefix + member.name, member


def mutants(source):
    for name, definition in definitions(source):
        for statement in ast.walk(definition):
            is_plain = isinstance(statement, ast.stmt) and not isinstance(
                statement, ast.FunctionDef
            )
            if is_plain and _subject(statement) not in _METERS:
                for change, node, replacement in _in_statement(statement):
                    replacement = ast.fix_missing_locations(ast.copy_location(replacement, node))
                    change = f"{_subject(statement)}: {change}"
                    yield Mutant(name, change, node.lineno, definition, node, replacement)


def _subject(statement):
    match statement:
        case ast.Assign(targets=[target, *_]) | ast.AugAssign(target=target):
            return ast.unparse(target).strip("()")
        case ast.Expr(value=ast.Call(func=called)):
            return ast.unparse(called)
    return type(statement).__name__.lower()


def _in_statement(statement):
    match statement:
        case (
            ast.AugAssign()
            | ast.Delete()
            | ast.Expr(value=ast.Call())
            | ast.Assign(targets=[ast.Subscript() | ast.Attribute()])
        ):
            yield "skip", statement, ast.Pass()
        case ast.If(test=test):
            yield f"never {ast.unparse(test)}", test, ast.Constant(False)
            yield f"always {ast.unparse(test)}", test, ast.Constant(True)
    if isinstance(statement, ast.Assign | ast.AugAssign) and _CHARGE.search(_subject(statement)):
        value = statement.value
        if any(_formulas(value)) and "," not in _subject(statement).split("[")[0]:
            yield "halve", value, ast.BinOp(value, ast.Div(), ast.Constant(2))
    if not isinstance(statement, ast.Raise | ast.Assert):
        for field in ("value", "test", "iter"):
            if root := getattr(statement, field, None):
                for node in _formulas(root):
                    yield from _in_expression(node)


def _formulas(node):
    """The nodes of an expression, less indices and sizes: an error there does not go unseen."""
    if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in _BOOKKEEPING:
        return
    yield node
    for child in [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node):
        yield from _formulas(child)


def _in_expression(node):
    text = ast.unparse
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
            adds = isinstance(sign, ast.Add)
            yield f"drop {text(right)}", node, left
            yield (
                f"negate {text(right)}",
                node,
                ast.BinOp(left, ast.Sub() if adds else ast.Add(), right),
            )
            if adds and not (
                isinstance(left, ast.BinOp) and isinstance(left.op, ast.Add | ast.Sub)
            ):
                yield f"drop {text(left)}", node, right
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
            yield f"drop {text(right)}", node, left
            yield f"drop {text(left)}", node, right
        case ast.BoolOp(joiner, parts):
            for part in parts:
                rest = [other for other in parts if other is not part]
                yield f"drop {text(part)}", node, ast.BoolOp(joiner, rest) if rest[1:] else rest[0]
        case ast.IfExp(test, body, otherwise):
            yield f"always {text(test)}", node, body
            yield f"never {text(test)}", node, otherwise
        case ast.Compare(left, signs, rights):
            for k, sign in enumerate(signs):
                if type(sign) in _FLIPPED:
                    flipped = [*signs[:k], _FLIPPED[type(sign)](), *signs[k + 1 :]]
                    yield f"flip {text(node)}", node, ast.Compare(left, flipped, rights)
        case ast.UnaryOp(ast.USub(), operand) if not isinstance(operand, ast.Constant):
            yield f"unsign {text(node)}", node, operand
        case ast.Call(called, [operand]) if text(called) in ("abs", "np.abs"):
            yield f"strip {text(node)}", node, operand
        case ast.Call(ast.Name(name), arguments, keywords) if name in _OPPOSITE:
            yield f"swap {text(node)}", node, ast.Call(_name(_OPPOSITE[name]), arguments, keywords)
        case ast.Attribute(owner, name) if name in _OPPOSITE:
            yield f"swap {text(node)}", node, ast.Attribute(owner, _OPPOSITE[name], ast.Load())
        case ast.Name(name, ast.Load()) if name in ("low", "high"):
            yield f"swap {name}", node, _name(_OPPOSITE[name])
        case ast.Attribute(owner, "T"):
            yield f"strip {text(node)}", node, owner
        case ast.Subscript(owner, ast.Tuple([end, *_]) | end) if _TWO_ENDS.search(text(owner)):
            if isinstance(end, ast.Constant) and end.value in (0, 1):
                other = copy.deepcopy(node, {id(end): ast.Constant(1 - end.value)})
                yield f"swap {text(node)}", node, other


def _name(name):
    return ast.Name(name, ast.Load())
