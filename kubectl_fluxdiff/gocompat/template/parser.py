"""Parsing a template. What Go refuses before it runs a template is refused here too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from kubectl_fluxdiff.gocompat.template import constants, lexer
from kubectl_fluxdiff.gocompat.template.budget import too_deep
from kubectl_fluxdiff.gocompat.template.errors import TemplateError
from kubectl_fluxdiff.gocompat.template.functions import is_defined
from kubectl_fluxdiff.gocompat.template.lexer import Token
from kubectl_fluxdiff.gocompat.template.marks import holds_unknown
from kubectl_fluxdiff.gocompat.template.nodes import (
    Branch,
    Constant,
    Dot,
    Fields,
    Identifier,
    Include,
    Jump,
    Node,
    Operand,
    Pipeline,
    Text,
    Tree,
    Variable,
)
from kubectl_fluxdiff.support import limits

_WORDS = {"true": True, "false": False, "nil": None}
_KEYWORDS = ("block", "break", "continue", "define", "else", "end", "if", "range", "template", "with")
_CONSTANTS: dict[str, Callable[[str], str | int | float]] = {
    "text": constants.string,
    "character": constants.character,
    "number": constants.number,
}
_BRANCHES: dict[str, Literal["if", "with", "range"]] = {"if": "if", "with": "with", "range": "range"}


def parse(source: str, delimiters: lexer.Delimiters = lexer.OPERATOR) -> Tree:
    return _Parser(source, delimiters).tree()


class _Parser:
    def __init__(self, source: str, delimiters: lexer.Delimiters) -> None:
        self._source = source
        self._tokens = list(lexer.tokens(source, delimiters))
        self._checks_functions = delimiters is lexer.OPERATOR
        self._position = 0
        self._depth = 0
        self._loops = 0
        self._variables = ["$"]
        self._definitions: dict[str, tuple[Node, ...]] = {}

    def tree(self) -> Tree:
        body, stop = self._nodes()
        if stop.kind != "end":
            raise TemplateError(f"this `{stop.text}` belongs to no `if`, `with` or `range`", stop.start)
        return Tree(body, self._definitions)

    def _peek(self) -> Token:
        while self._tokens[self._position].kind == "space":
            self._position += 1
        return self._tokens[self._position]

    def _take(self) -> Token:
        token = self._peek()
        self._position += 1
        return token

    def _close(self, keyword: str) -> None:
        if (token := self._take()).kind != "close":
            raise TemplateError(f"`{keyword}` must be followed by >>", token.start)

    @contextmanager
    def _nested(self, opening: Token) -> Iterator[None]:
        self._depth += 1
        if self._depth > limits.TEMPLATE_DEPTH:
            raise too_deep(opening.start)
        yield
        self._depth -= 1

    def _nodes(self) -> tuple[tuple[Node, ...], Token]:
        """The nodes up to an `else`, an `end` or the end of the text, and the token that stopped them."""
        nodes: list[Node] = []
        while (token := self._take()).kind != "end":
            if token.kind == "literal":
                nodes.append(Text(token.start, token.end))
            elif self._peek().text not in _KEYWORDS:
                nodes.append(self._pipeline())
            elif (keyword := self._take()).text in ("else", "end"):
                return tuple(nodes), keyword
            elif keyword.text == "define" and self._depth == 0:
                name = self._template_name()
                self._close("define")
                self._define(name, keyword)
            else:
                nodes.append(self._control(keyword))
        return tuple(nodes), token

    def _control(self, keyword: Token) -> Node:
        if keyword.text in _BRANCHES:
            return self._branch(keyword)
        if keyword.text == "define":
            raise TemplateError("`define` cannot stand inside another action", keyword.start)
        if keyword.text in ("break", "continue"):
            if not self._loops:
                raise TemplateError(f"`{keyword.text}` stands outside a `range`", keyword.start)
            self._close(keyword.text)
            return Jump(keyword.text)
        name = self._template_name()
        if keyword.text == "template" and self._peek().kind == "close":
            self._take()
            return Include(name, None, keyword.start)
        argument = self._pipeline()
        if keyword.text == "block":
            self._define(name, keyword)
        return Include(name, argument, keyword.start)

    def _branch(self, keyword: Token) -> Branch:
        declared = len(self._variables)
        is_loop = keyword.text == "range"
        with self._nested(keyword):
            condition = self._pipeline(most_variables=2 if is_loop else 1)
            self._loops += is_loop
            body, stop = self._nodes()
            self._loops -= is_loop
            otherwise: tuple[Node, ...] = ()
            if stop.text != "else":
                self._end(stop, keyword)
            elif not is_loop and self._peek().text == keyword.text:
                otherwise = (self._branch(self._take()),)
            else:
                self._close("else")
                otherwise, stop = self._nodes()
                self._end(stop, keyword)
        del self._variables[declared:]
        return Branch(_BRANCHES[keyword.text], condition, body, otherwise)

    def _end(self, stop: Token, keyword: Token) -> None:
        if stop.text != "end":
            raise TemplateError(f"this `{keyword.text}` has no `end`", keyword.start)
        self._close("end")

    def _template_name(self) -> str:
        if (token := self._take()).kind != "text":
            raise TemplateError("a template's name must be a quoted string", token.start)
        return str(self._constant(token).value)

    def _define(self, name: str, keyword: Token) -> None:
        outer = self._variables, self._loops
        self._variables, self._loops = ["$"], 0
        with self._nested(keyword):
            body, stop = self._nodes()
        self._end(stop, keyword)
        self._variables, self._loops = outer
        if self._is_blank(self._definitions.get(name, ())):
            self._definitions[name] = body
        elif not self._is_blank(body):
            raise TemplateError('the template "{name}" is defined twice', keyword.start, name=name)

    def _is_blank(self, body: tuple[Node, ...]) -> bool:
        return all(isinstance(node, Text) and self._source[node.start : node.end].isspace() for node in body)

    def _pipeline(self, closer: str = "close", most_variables: int = 1) -> Pipeline:
        start = self._peek().start
        variables, assigns = self._declaration(most_variables)
        self._variables += variables
        commands: list[tuple[Operand, ...]] = []
        while self._peek().kind != closer:
            commands.append(self._command())
            if len(commands) > 1 and isinstance(commands[-1][0], Constant | Dot):
                raise TemplateError("a | must be followed by a function", start)
        if not commands:
            raise TemplateError("a value is missing", start)
        return Pipeline(tuple(commands), variables, assigns, start, self._take().start)

    def _declaration(self, most: int) -> tuple[tuple[str, ...], bool]:
        before = self._position
        names: list[str] = []
        while len(names) < most and self._peek().kind == "variable":
            names.append(self._take().text)
            sign = self._take().kind
            if sign in (":=", "="):
                return tuple(names), sign == "="
            if sign != ",":
                break
        self._position = before
        return (), False

    def _command(self) -> tuple[Operand, ...]:
        operands = [self._operand()]
        while True:
            spaced = self._tokens[self._position].kind == "space"
            following = self._peek()
            if following.kind in ("|", ")", "close"):
                if following.kind == "|":
                    self._position += 1
                return tuple(operands)
            if not spaced:
                raise TemplateError("a space is missing between two arguments", following.start)
            operands.append(self._operand())

    def _operand(self) -> Operand:
        token = self._take()
        term = self._term(token)
        names = [token.text[1:]] if token.kind == "field" and token.text != "." else []
        if names or not isinstance(term, Constant | Dot):
            while (field := self._tokens[self._position]).kind == "field" and field.text != ".":
                names.append(self._take().text[1:])
        return Fields(term, tuple(names), token.start) if names else term

    def _term(self, token: Token) -> Operand:
        if token.kind in _CONSTANTS:
            return self._constant(token)
        if token.kind == "field":
            return Dot()
        if token.kind == "(":
            with self._nested(token):
                return self._pipeline(")")
        if token.kind == "variable":
            if token.text not in self._variables:
                raise TemplateError("the variable {name} is not defined", token.start, name=token.text)
            return Variable(token.text)
        if token.kind != "word" or token.text in _KEYWORDS:
            raise TemplateError("a value is missing, or a parenthesis is not matched", token.start)
        if token.text in _WORDS:
            return Constant(_WORDS[token.text])
        if holds_unknown(token.text):
            return Constant(token.text)
        if self._checks_functions and not is_defined(token.text):
            raise TemplateError('Flux Operator has no function "{name}"', token.start, name=token.text)
        return Identifier(token.text, token.start)

    def _constant(self, token: Token) -> Constant:
        try:
            return Constant(_CONSTANTS[token.kind](token.text))
        except ValueError:
            raise TemplateError("a number, character or quoted string is malformed", token.start) from None
