"""Conditions in the syntax of ``DataFrame.query``. The text is parsed, and never evaluated."""

import ast
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_OPERATORS = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "in",
    ast.NotIn: "not in",
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_TOKEN = re.compile(r"""'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*"|`(?:``|[^`])+`|.""", re.DOTALL)
_GRAMMAR = "An event compares columns with constants, and joins the comparisons by 'and'"


class Comparison(NamedTuple):
    name: str
    operator: str
    constant: Any  #: A list for ``in`` and ``not in``.
    position: int


def comparisons(text: str) -> list[Comparison]:
    """Return the comparisons that must all hold, each with its column on the left."""
    return _Parser(text).parse()


def error_at(text: str, position: int, reason: str) -> ValueError:
    start = max(position - 60, 0)
    line = re.sub(r"\s", " ", text[start : position + 60])
    return ValueError(
        f"Cannot read the event at position {position}. {reason.rstrip('.')}.\n"
        f"    {line}\n    {' ' * (position - start)}^"
    )


class _Parser:
    """Rewrites the text as one line of Python, and traces each character back to the text."""

    def __init__(self, text: str) -> None:
        self.text, self.source = text, ""
        self.origins: list[int] = []
        self.quoted_names: dict[int, str] = {}
        for match in _TOKEN.finditer(text, len(text) - len(text.lstrip())):
            token = match.group()
            if token in ("#", "\0", "@"):
                raise error_at(text, match.start(), f"{_GRAMMAR}. For variables, pass a dict")
            if token[0] == "`" and len(token) > 1:
                self.quoted_names[match.start()], token = token[1:-1].replace("``", "`"), "_ "
            token = " and " if token == "&" else " " if token.isspace() else token
            self.source += token
            self.origins += [match.start()] * len(token)
        self.origins.append(len(text))
        self.encoded = self.source.encode(errors="replace")

    def parse(self) -> list[Comparison]:
        try:
            tree = ast.parse(self.source, mode="eval")
        except SyntaxError as error:
            position = self.origins[min((error.offset or 0) - 1, len(self.source))]
            raise error_at(self.text, position, f"{_GRAMMAR} ({error.msg})") from None
        except (RecursionError, MemoryError):
            raise error_at(self.text, 0, "It is nested too deeply") from None
        return list(self._conjunction(tree.body))

    def _conjunction(self, node: ast.expr) -> Iterator[Comparison]:
        if isinstance(node, ast.BoolOp):
            if isinstance(node.op, ast.Or):
                position = self.text.index("or", self._origin(node.values[0].end_col_offset))
                raise error_at(self.text, position, f"{_GRAMMAR}. In place of 'or', use 'in'")
            for part in node.values:
                yield from self._conjunction(part)
        elif isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            yield from map(self._comparison, sides, node.ops, sides[1:])
        else:
            raise self._error(node, _GRAMMAR)

    def _comparison(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> Comparison:
        if (operator := _OPERATORS.get(type(relation))) is None:
            raise self._error(left, f"The comparisons are {', '.join(_OPERATORS.values())}")
        if operator in _MIRRORED and isinstance(right, ast.Name) and not self._is_column(left):
            left, operator, right = right, _MIRRORED[operator], left
        if not isinstance(left, ast.Name):
            raise self._error(left, f"Expected a column's name. {_GRAMMAR}")
        if isinstance(right, ast.List | ast.Tuple | ast.Set):
            operator = {"==": "in", "!=": "not in"}.get(operator, operator)
            if operator in _MIRRORED:
                raise self._error(right, f"'{operator}' takes one constant")
            constant = [self._constant(element) for element in right.elts]
        elif operator in _MIRRORED:
            constant = self._constant(right)
        else:
            raise self._error(right, f"'{operator}' takes a list of constants")
        # The tree's own names are normalised, which would turn a micro sign into a Greek mu.
        name = self.encoded[left.col_offset : left.end_col_offset].decode()
        position = self._origin(left.col_offset)
        return Comparison(self.quoted_names.get(position, name), operator, constant, position)

    def _is_column(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id != "inf"

    def _constant(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() | str() | bytes() as value):
                return value
            case ast.Name("inf"):
                return math.inf
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant() | ast.Name() as rest):
                if isinstance(number := self._constant(rest), int | float):
                    return -number if isinstance(sign, ast.USub) else number
        raise self._error(node, "Expected a number, True, False, or text in quotes")

    def _origin(self, offset: int | None) -> int:
        """Return the position in the text of an offset in the source's bytes."""
        return self.origins[len(self.encoded[:offset].decode())]

    def _error(self, node: ast.expr, reason: str) -> ValueError:
        return error_at(self.text, self._origin(node.col_offset), reason)
