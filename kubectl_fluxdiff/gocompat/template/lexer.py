"""Cutting a template into tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_fluxdiff.gocompat.template.errors import TemplateError

_SPACE = " \t\r\n"
_TOKENS = r"""
    |(?P<space>[ \t\r\n]+)
    |(?P<sign>:=|[=|(),])
    |(?P<text>"(?:[^"\\\n]|\\.)*"|`[^`]*`)
    |(?P<character>'(?:[^'\\\n]|\\.)*')
    |(?P<number>(?=[-+0-9]|\.[0-9])(?:[-+]?[\w.]*)(?:(?<=[eEpP])[-+]\w*)?)
    |(?P<variable>\$\w*)
    |(?P<field>\.\w*)
    |(?P<word>\w+)"""


class Delimiters:
    def __init__(self, left: str, right: str) -> None:
        self.right = right
        left, right = re.escape(left), re.escape(right)
        self.open = re.compile(rf"{left}(-[ \t\r\n])?")
        self.close = re.compile(rf"([ \t\r\n]-)?{right}")
        self.token = re.compile(rf"(?P<close>(?:[ \t\r\n]+-)?{right}){_TOKENS}", re.VERBOSE)
        self.after_a_name = re.compile(rf"[ \t\r\n.,|:()]|{right}|\Z")


OPERATOR = Delimiters("<<", ">>")
HELM = Delimiters("{{", "}}")
"""A chart's templates are only parsed, and never run. Their faults are left for helm to word."""


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokens(source: str, delimiters: Delimiters) -> Iterator[Token]:
    """Trim markers are obeyed and comments are dropped. The last token is of the kind `end`."""
    position = 0
    trim = False
    while True:
        opening = delimiters.open.search(source, position)
        literal = source[position : opening.start() if opening else None]
        start = position + (len(literal) - len(literal.lstrip(_SPACE)) if trim else 0)
        literal = literal[start - position :]
        if opening and opening[1]:
            literal = literal.rstrip(_SPACE)
        if literal:
            yield Token("literal", literal, start)
        if not opening:
            yield Token("end", "", len(source))
            return
        if source.startswith("/*", opening.end()):
            position, trim = _skip_comment(source, opening.end(), delimiters)
            continue
        yield Token("open", opening[0], opening.start())
        for token in _action(source, opening.end(), delimiters):
            yield token
        position, trim = token.end, token.text != delimiters.right


def _skip_comment(source: str, start: int, delimiters: Delimiters) -> tuple[int, bool]:
    end = source.find("*/", start + 2)
    closing = delimiters.close.match(source, end + 2) if end >= 0 else None
    if not closing:
        raise TemplateError("a comment must end in */>> or */ ->>", start)
    return closing.end(), bool(closing[1])


def _action(source: str, start: int, delimiters: Delimiters) -> Iterator[Token]:
    position = start
    while match := delimiters.token.match(source, position):
        token = Token(match[0] if match.lastgroup == "sign" else str(match.lastgroup), match[0], position)
        position = match.end()
        if token.kind in ("variable", "field", "word") and not delimiters.after_a_name.match(source, position):
            hint = '; read a key that holds a - with `index inputs "the-key"`' if source[position] == "-" else ""
            raise TemplateError(f"a name is followed by a character that cannot follow it{hint}", position)
        yield token
        if token.kind == "close":
            return
    if position == len(source):
        raise TemplateError("<< has no matching >>", start)
    if source[position] in "\"'`":
        raise TemplateError("a quoted string does not end on its line", position)
    raise TemplateError("there is a character between << and >> that cannot stand there", position)
