"""Parses ROOT and Python spellings of a formula into a tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NoReturn

from heplearn.errors import InputError

MOST_CHARACTERS = 20_000
MOST_DEPTH = 200


@dataclass(frozen=True)
class Node:
    """`kind` is number, text, name, call, index, inner, slice, or an operator. `value` is a literal or a name.

    Binding adds the kinds column, entry, mask and take, and marks what acts `per_object`.
    """

    kind: str
    args: tuple["Node", ...] = ()
    value: int | float | str | None = None
    bracketed: bool = False
    depth: int = 1
    size: int = 1
    per_object: bool = False

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def columns(self) -> list[str]:
        return [str(node.value) for node in self.walk() if node.kind == "column"]


_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?[fF]?)
    | (?P<name>[^\W\d]\w*(?:(?:\.|::)[^\W\d]\w*)*\$?)
    | `(?P<quoted>[^`]+)`
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol>\*\*|//|&&|\|\||<<|>>|[<>=!]=|[-+*/%^<>!~&|?:,()\[\]])
    | (?P<stray>\S))""",
    re.VERBOSE,
)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
SELECTIONS = ("index", "mask", "take", "inner", "slice")
_LEVELS = [("?", "if"), ("or",), ("and",), ("not",), ("|",), ("&",), COMPARISONS, ("<<", ">>"), ("+", "-"),
           ("*", "/", "//", "%"), ("sign",), ("**",)]  # fmt: skip
_POWER = {symbol: level for level, symbols in enumerate(_LEVELS, 1) for symbol in symbols}
_SYNONYMS = {"&&": "and", "||": "or", "^": "**"}
_KEYWORDS = ("and", "or", "not", "if", "else")
LOGICAL = (*COMPARISONS, "and", "or", "not", "~")


def parse(text: str) -> Node:
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"an expression may have {MOST_CHARACTERS:,} characters, and this has {len(text):,}.")
    parser = _Parser(text)
    node = parser.expression(0)
    parser.expect("end")
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = [self._token(match) for match in _TOKEN.finditer(text.rstrip())]
        self._tokens.append(("end", "", len(text)))
        self._next = self._nesting = 0

    @staticmethod
    def _token(match: re.Match[str]) -> tuple[str, str, int]:
        kind = str(match.lastgroup)
        text = match[kind]
        if kind == "symbol" or (kind == "name" and text in _KEYWORDS):
            kind = _SYNONYMS.get(text, text)
        return kind, text, match.start(str(match.lastgroup))

    @property
    def _kind(self) -> str:
        return self._tokens[self._next][0]

    def _take(self, kind: str) -> bool:
        found = self._kind == kind
        self._next += found
        return found

    def expect(self, kind: str) -> None:
        if not self._take(kind):
            self._fail("an operator" if kind == "end" else repr(kind))

    def _fail(self, wanted: str) -> NoReturn:
        kind, text, position = self._tokens[self._next]
        found = "the end" if kind == "end" else f"{text!r} at character {position + 1}"
        hint = "Compare with '=='." if text == "=" else "Put a column with an unusual name in `backquotes`."
        raise InputError(f"expected {wanted}, but found {found}. {hint}")

    def _node(self, kind: str, *args: Node, value: str | None = None) -> Node:
        depth = 1 + max((arg.depth for arg in args), default=0)
        self._check_depth(depth)
        if (size := 1 + sum(arg.size for arg in args)) > MOST_CHARACTERS:  # the middle of a < b < c counts twice
            raise InputError(f"an expression may have {MOST_CHARACTERS:,} terms. Simplify this one.")
        return Node(kind, args, value, depth=depth, size=size)

    @staticmethod
    def _check_depth(depth: int) -> None:
        if depth > MOST_DEPTH:
            raise InputError(f"an expression may nest or chain {MOST_DEPTH} operations. Simplify this one.")

    def expression(self, floor: int) -> Node:
        """Parse operators that bind more tightly than `floor`."""
        self._nesting += 1
        self._check_depth(self._nesting)
        left, chain = self._operand(), None
        while (kind := self._kind) != "not" and _POWER.get(kind, 0) > floor:
            self._next += 1
            if kind in ("?", "if"):
                middle = self.expression(0)
                self.expect(":" if kind == "?" else "else")
                condition, value = (left, middle) if kind == "?" else (middle, left)
                left = self._node("call", condition, value, self.expression(0), value="where")
                continue
            right = self.expression(_POWER["*"] if kind == "**" else _POWER[kind])
            if kind in ("&", "|"):
                _refuse_ambiguous(kind, left, right)
            if kind == "&":  # `flags & ~4` clears a bit, and for 0 and 1 that is logic too
                left, right = (replace(own, kind="complement") if own.kind == "~" else own for own in (left, right))
            if kind in COMPARISONS and chain is not None:  # 20 < pt < 50
                _require_range(chain[0], kind)
                left = self._node("and", left, self._node(kind, chain[1], right))
            else:
                left = self._node(kind, left, right)
            chain = (kind, right) if kind in COMPARISONS else None
        self._nesting -= 1
        return left

    def _operand(self) -> Node:
        if self._take("not"):
            return self._node("not", self.expression(_POWER["not"]))
        for symbol, kind in (("!", "not"), ("~", "~"), ("-", "negative"), ("+", "positive")):
            if self._take(symbol):
                return self._node(kind, self.expression(_POWER["sign"]))
        node = self._atom()
        while self._take("["):
            node = self._subscript(node)
            self.expect("]")
        return node

    def _subscript(self, node: Node) -> Node:
        start = Node("number", value=0) if self._kind == ":" else self.expression(0)
        if not self._take(":"):
            return self._node("index", node, start)
        if start == Node("number", value=0) and self._take(","):
            return self._node("inner", node, self.expression(0))
        return self._node("slice", node, start, *([] if self._kind == "]" else [self.expression(0)]))

    def _atom(self) -> Node:
        kind, text, _ = self._tokens[self._next]
        if self._take("("):
            inner = self.expression(0)
            self.expect(")")
            return replace(inner, bracketed=True)
        if self._take("number"):
            return Node("number", value=_number(text))
        if self._take("text"):
            return Node("text", value=text[1:-1])
        if not (self._take("name") or self._take("quoted")):
            self._fail("a column, a number or '('")
        if kind == "quoted" or not self._take("("):
            return Node("name", value=text)
        args: list[Node] = []
        while not self._take(")"):
            if args and not self._take(","):
                self._fail("')'")
            args.append(self.expression(0))
        return self._node("call", *args, value=text)


def _number(text: str) -> int | float:
    is_hex = text[:2].lower() == "0x"
    if is_hex or text.isdigit():
        if len(text) > 30 or (value := int(text, 16 if is_hex else 10)) >= 2**64:
            raise InputError(f"the integer {text[:30]} does not fit in 64 bits. Write it as in 1e20.")
        return value
    return float(text.rstrip("fF"))


def _is_logical(node: Node) -> bool:
    return node.kind in LOGICAL or (node.kind in ("&", "|") and all(map(_is_logical, node.args)))


def _refuse_ambiguous(symbol: str, left: Node, right: Node) -> None:
    """C reads `flags & 4 == 4` as `flags & (4 == 4)`, and Python as `(flags & 4) == 4`."""
    has_bare_comparison = any(side.kind in COMPARISONS and not side.bracketed for side in (left, right))
    if has_bare_comparison and not (_is_logical(left) and _is_logical(right)):
        raise InputError(
            f"ROOT and Python disagree on whether '{symbol}' comes before a comparison. "
            f"Add brackets, or write '{symbol * 2}' for logic."
        )


def _require_range(first: str, second: str) -> None:
    """C reads `pt > 20 == 1` as `(pt > 20) == 1`, and Python as `pt > 20 and 20 == 1`."""
    if first[0] != second[0] or first[0] not in "<>":
        raise InputError(
            f"ROOT and Python disagree on '{first}' followed by '{second}'. Add brackets, or join with &&."
        )
