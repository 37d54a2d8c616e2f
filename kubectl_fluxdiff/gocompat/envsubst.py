"""Flux's `${…}` expressions. They look like bash's, but follow fluxcd/pkg/envsubst wherever the two differ."""

import re
from collections.abc import Callable
from functools import cached_property

from kubectl_fluxdiff.gocompat import patterns
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import to_bytes, to_text
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

_DEFAULTS = ("=", ":=", ":-", ":+", ":?")
_LENGTH = "length"
_SPECIAL = re.compile(r"\$[${]")
_HEAD = re.compile(r"#(?P<measured>\w+)|(?P<name>\w+)(?P<operator>:[-=+?]|[=:]|[,^]{1,2}|/[/#%]?|##?|%%?|)")
_ESCAPE = re.compile(r"\$(\$)|\\([/\\])")
_TO_BRACE = re.compile(r"(?:(?!\$\{)[^}])+")
_TO_COLON = re.compile(r"(?:(?!\$\{)[^:}])+")
_ESCAPED_TO_SLASH = re.compile(r"(?:\$\$|\\[/\\]|(?!\$\{)[^/])+")
_ESCAPED_TO_BRACE = re.compile(r"(?:\$\$|\\[/\\]|(?!\$\{)[^}])+")
_COLONS = re.compile(":+")
_SLASHES = re.compile("/+")
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")


class SubstitutionError(FluxdiffError):
    """Its message never quotes the text, because that may have been decrypted."""

    source: str = ""
    """The malformed expression, for finding its file."""


@record
class Expression:
    source: str
    name: str
    operator: str
    arguments: "tuple[str | Expression, ...]"

    @property
    def has_default(self) -> bool:
        return self.operator in _DEFAULTS

    @cached_property
    def with_nested(self) -> "list[Expression]":
        inner = (argument for argument in self.arguments if isinstance(argument, Expression))
        return [self, *(nested for argument in inner for nested in argument.with_nested)]

    def evaluate(self, lookup: Callable[[str], str]) -> str:
        if not self.operator:
            return lookup(self.name)
        arguments = [part if isinstance(part, str) else part.evaluate(lookup) for part in self.arguments]
        return _apply(self, lookup(self.name), arguments)


def parse(text: str) -> list[str | Expression]:
    parser = _Parser(text)
    parts: list[str | Expression] = []
    while special := _SPECIAL.search(text, parser.position):
        parts.append(text[parser.position : special.start()])
        if special[0] == "$$":
            parts.append("$")
            parser.position = special.end()
        else:
            parser.position = special.start()
            parts.append(parser.expression(1))
    return [*parts, text[parser.position :]]


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self.position = 0

    def expression(self, depth: int) -> Expression:
        if depth > limits.SUBSTITUTION_DEPTH:
            raise SubstitutionError(f"expressions nest deeper than the limit of {limits.SUBSTITUTION_DEPTH}")
        start = self.position
        self.position += len("${")
        head = self._take(_HEAD)
        name = head["measured"] or head["name"]
        operator = _LENGTH if head["measured"] else head["operator"]
        arguments = self._arguments(operator, depth)
        if not self._at("}"):
            raise self._malformed()
        self.position += 1
        return Expression(self._text[start : self.position], name, operator, tuple(arguments))

    def _arguments(self, operator: str, depth: int) -> list[str | Expression]:
        arguments: list[str | Expression] = []
        if operator in _DEFAULTS:
            while not self._at("}"):
                arguments.append(self._argument(_TO_BRACE, depth))
        elif operator == ":":
            arguments.append(self._argument(_TO_COLON, depth))
            if not self._at("}"):
                self._take(_COLONS)
                arguments.append(self._argument(_TO_BRACE, depth))
        elif operator.startswith("/"):
            arguments.append(self._argument(_ESCAPED_TO_SLASH, depth, escapes=True))
            self._take(_SLASHES)
            if not self._at("}"):
                arguments.append(self._argument(_ESCAPED_TO_BRACE, depth, escapes=True))
        elif operator.startswith(("#", "%")):
            arguments.append(self._argument(_TO_BRACE, depth))
        return arguments

    def _argument(self, literal: re.Pattern[str], depth: int, *, escapes: bool = False) -> str | Expression:
        if self._at("${"):
            return self.expression(depth + 1)
        text = self._take(literal)[0]
        return _ESCAPE.sub(lambda escape: escape[1] or escape[2], text) if escapes else text

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self._text, self.position)
        if not match:
            raise self._malformed()
        self.position = match.end()
        return match

    def _at(self, text: str) -> bool:
        return self._text.startswith(text, self.position)

    def _malformed(self) -> SubstitutionError:
        line = self._text.count("\n", 0, self.position) + 1
        message = "a ${…} expression is malformed; write $${…} for one that Flux should keep"
        error = SubstitutionError(message, line=line)
        error.source = self._text[self._text.rfind("${", 0, self.position + 1) : self.position + 1].partition("\n")[0]
        return error


def _apply(expression: Expression, value: str, arguments: list[str]) -> str:
    match expression.operator, arguments:
        case operator, _ if operator in _DEFAULTS:
            return value or "".join(arguments)
        case operator, _ if operator == _LENGTH:
            return str(len(to_bytes(value)))
        case "^" | ",", _:
            return _recased(value[:1], expression.operator) + value[1:]
        case "^^" | ",,", _:
            return _recased(value, expression.operator)
        case ":", _:
            return _substring(value, arguments)
        case "#" | "##", [pattern]:
            return _without_prefix(value, pattern, longest=expression.operator == "##")
        case "%" | "%%", [pattern]:
            return _without_prefix(value[::-1], pattern[::-1], longest=expression.operator == "%%")[::-1]
        case "/" | "//", [old, *new]:
            replacement = "".join(new)
            count = 1 if expression.operator == "/" else value.count(old)
            if count * len(replacement) > limits.SUBSTITUTED_BYTES:
                raise too_large()
            return value.replace(old, replacement, count)
        case "/#", [old, new] if value.startswith(old):
            return new + value.removeprefix(old)
        case "/%", [old, new] if value.endswith(old):
            return value.removesuffix(old) + new
    return value


def too_large() -> SubstitutionError:
    return SubstitutionError(f"substitution grows past the limit of {limits.SUBSTITUTED_BYTES >> 20} MiB")


def _recased(text: str, operator: str) -> str:
    """Go changes one character into one character, so `ß` does not become `SS`."""
    change = str.upper if operator[0] == "^" else str.lower
    return "".join(changed if len(changed := change(character)) == 1 else character for character in text)


def _substring(value: str, arguments: list[str]) -> str:
    if not all(map(_INTEGER.fullmatch, arguments)):
        return value
    data = to_bytes(value)
    offset = int(arguments[0])
    start = max(0, len(data) + offset) if offset < 0 else offset
    end = start + int(arguments[1]) if len(arguments) > 1 else len(data)
    if end < start and end < len(data):
        raise SubstitutionError("a negative length in ${…:offset:length} crashes Flux")
    return to_text(data[start:end])


def _without_prefix(value: str, pattern: str, *, longest: bool) -> str:
    expression = patterns.glob_expression(pattern, crosses_slashes=True)
    if expression is None:
        return value
    glob = re.compile(expression)
    lengths = range(len(value), 0, -1) if longest else range(1, len(value) + 1)
    return next((value[length:] for length in lengths if glob.fullmatch(value, 0, length)), value)
