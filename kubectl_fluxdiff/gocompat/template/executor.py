"""Running a template.

A secret condition makes secret all that either of its branches writes or assigns. Under an unknown condition both
branches are tried, and what they write or assign is unknown.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kubectl_fluxdiff.gocompat.template.budget import too_deep
from kubectl_fluxdiff.gocompat.template.calls import Call
from kubectl_fluxdiff.gocompat.template.errors import LimitError, TemplateError, Undecidable
from kubectl_fluxdiff.gocompat.template.expressions import Binding, Context, Scope
from kubectl_fluxdiff.gocompat.template.marks import Secret, conceal, holds_unknown, is_wholly_unknown, reveal
from kubectl_fluxdiff.gocompat.template.nodes import Branch, Include, Jump, Node, Pipeline, Text
from kubectl_fluxdiff.gocompat.template.output import Output, Piece, Secrecy
from kubectl_fluxdiff.gocompat.template.source import Source, secret_parts, touching
from kubectl_fluxdiff.gocompat.template.values import Unordered, is_integer, sorted_keys, type_of
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.unknown import STAND_IN

_WHOLE_DOCUMENTS = re.compile(r"\s*(?:---\s|\Z)")


def execute(source: Source, context: Context) -> Output:
    """Run a template.

    Raises TemplateError where the operator fails too, or a limit is passed. Raises Undecidable where an unknown value
    decides too much of the output.
    """
    if context.edited_by_unknown:
        raise Undecidable
    try:
        return _Executor(source, context).run()
    except RecursionError:
        # Blocks, parentheses and values each stay within their own limit, but may add up to more than Python's.
        raise too_deep() from None


class _Executor:
    def __init__(self, source: Source, context: Context) -> None:
        self._source = source
        self._context = context
        self._scope = Scope(context, source, None)
        self._output = Output()
        self._depth = 0
        self._secret_conditions = 0
        self._secret_jump = False
        """A secret has decided whether the innermost loop goes on."""

    def run(self) -> Output:
        self._walk(self._source.tree.body, None)
        return self._output

    def _walk(self, nodes: Sequence[Node], dot: Any) -> Jump | None:
        """Returns the `break` or `continue` that ended the walk."""
        for node in nodes:
            self._context.budget.step()
            match node:
                case Text():
                    secret = touching(self._source.secret, node.start, node.end)
                    parts = [range(part.start - node.start, part.stop - node.start) for part in secret]
                    self._write(self._source.text[node.start : node.end], parts, node.start, is_literal=True)
                case Pipeline():
                    value = self._scope.evaluate(node, dot)
                    if not node.variables:
                        self._print(value, node.start)
                case Include():
                    self._include(node, dot)
                case Jump():
                    return node
                case Branch():
                    with self._deeper(node.condition.start), self._scope.block():
                        if jump := self._branch(node, dot):
                            return jump
        return None

    @contextmanager
    def _deeper(self, offset: int) -> Iterator[None]:
        self._depth += 1
        try:
            if self._depth > limits.TEMPLATE_DEPTH:
                raise too_deep()
            yield
        except TemplateError as error:
            error.offset = offset if error.offset is None else error.offset
            raise
        finally:
            self._depth -= 1

    def _print(self, value: Any, origin: int) -> None:
        if reveal(value) is None:
            value = Secret("<no value>") if isinstance(value, Secret) else "<no value>"
        elif not isinstance(reveal(value), str):
            value = Call("toString", [value], self._context.budget, self._context.unknowns).result()
        if isinstance(value, Secret):
            parts = secret_parts(value.value, value.shown or STAND_IN, STAND_IN)
            self._write(value.value, parts, origin)
        else:
            self._write(value, [], origin)

    def _write(self, text: str, secret: Iterable[range], origin: int, *, is_literal: bool = False) -> None:
        self._context.budget.write(len(text))
        rest = Secrecy.CHOSEN if self._secret_conditions or self._secret_jump else Secrecy.PUBLIC
        position = 0
        for part in [*secret, None]:
            spans = [(range(position, part.start if part is not None else len(text)), rest)]
            if part is not None:
                spans.append((part, Secrecy.SECRET))
                position = part.stop
            self._output.pieces.extend(
                Piece(text[span.start : span.stop], secrecy, origin + span.start if is_literal else origin, is_literal)
                for span, secrecy in spans
                if span or secrecy is Secrecy.SECRET
            )

    def _include(self, node: Include, dot: Any) -> None:
        if holds_unknown(node.name):
            raise self._context.undecidable()
        if (body := self._source.tree.definitions.get(node.name)) is None:
            raise TemplateError('the template "{name}" is not defined', node.start, name=node.name)
        argument = node.argument and self._scope.evaluate(node.argument, dot)
        end = node.argument.start if node.argument else self._source.text.find(">>", node.start)
        is_secret = self._source.is_secret(node.start, end)
        self._context.edited_by_secret |= is_secret and self._source.tree.definitions_edit_maps
        outer, self._scope = self._scope, Scope(self._context, self._source, argument)
        self._secret_conditions += is_secret
        try:
            with self._deeper(node.start):
                self._walk(body, argument)
        finally:
            self._scope = outer
            self._secret_conditions -= is_secret

    def _branch(self, node: Branch, dot: Any) -> Jump | None:
        value = self._scope.evaluate(node.condition, dot)
        is_secret = isinstance(value, Secret)
        written = len(self._output.pieces)
        self._context.edited_by_secret |= is_secret and self._edits_maps(node)
        self._secret_conditions += is_secret
        try:
            jump = self._follow(node, value, dot)
        finally:
            self._secret_conditions -= is_secret
        if is_secret:
            self._secret_jump |= node.jumps
            self._conceal_assigned(node)
            if len(self._output.pieces) == written and not self._writes_whole_lines(node):
                self._output.pieces.append(Piece("", Secrecy.CHOSEN, node.condition.start))
        return jump

    def _follow(self, node: Branch, value: Any, dot: Any) -> Jump | None:
        if is_wholly_unknown(reveal(value)):
            self._try_both(node, value, dot)
            return None
        if node.keyword == "range":
            return None if self._loop(node, value) else self._walk(node.otherwise, dot)
        if reveal(value):
            return self._walk(node.body, value if node.keyword == "with" else dot)
        return self._walk(node.otherwise, dot)

    def _edits_maps(self, node: Branch) -> bool:
        return node.effects.edits_maps or (node.effects.includes and self._source.tree.definitions_edit_maps)

    def _assigned(self, node: Branch) -> list[Binding]:
        return [binding for binding in self._scope.bindings if binding.name in node.effects.assigned]

    def _conceal_assigned(self, node: Branch) -> None:
        """Mark as secret all that the branch could assign. Not taking a branch reveals as much as taking it."""
        for binding in self._assigned(node):
            binding.value = conceal(binding.value)

    def _writes_whole_lines(self, node: Branch) -> bool:
        """Whether each branch starts a new line, and so leaves the value on the line before it as it is."""
        firsts = [nodes[0] for nodes in (node.body, node.otherwise) if nodes]
        return all(isinstance(first, Text) and self._source.text[first.start] == "\n" for first in firsts)

    def _loop(self, node: Branch, collection: Any) -> bool:
        """Run a `range`, and return whether there was anything to loop over."""
        written = len(self._output.pieces)
        outer, self._secret_jump = self._secret_jump, False
        self._secret_conditions += outer
        ran = False
        try:
            for key, item in _entries(reveal(collection), len(node.condition.variables)):
                ran = True
                self._context.budget.step()
                if isinstance(collection, Secret):
                    key, item = conceal(key), conceal(item)
                jump = self._turn(node, key, item)
                self._context.edited_by_secret |= self._secret_jump and self._edits_maps(node)
                if jump and jump.keyword == "break":
                    break
            if self._secret_jump:
                self._conceal_assigned(node)
        finally:
            self._secret_jump = outer
            self._secret_conditions -= outer
        if isinstance(reveal(collection), Unordered):
            text = "".join(piece.text for piece in self._output.pieces[written:])
            if not _WHOLE_DOCUMENTS.match(text) or node.effects.assigned:
                self._output.shuffled.append(node.condition.start)
        return ran

    def _turn(self, node: Branch, key: Any, item: Any) -> Jump | None:
        for name, value in zip(reversed(node.condition.variables), (item, key), strict=False):
            self._scope.binding(name).value = value
        with self._scope.block():
            return self._walk(node.body, item)

    def _try_both(self, node: Branch, condition: Any, dot: Any) -> None:
        """Run both branches of an unknown condition, and make unknown whatever either writes or assigns."""
        context = self._context
        if node.jumps or self._edits_maps(node):
            raise context.undecidable()
        bindings = self._assigned(node)
        attempts = [self._attempt(node, condition, dot, bindings, taken) for taken in (True, False)]
        for index, binding in enumerate(bindings):
            binding.value = context.unknown(node.keyword, condition, *(values[index] for _, values in attempts))
        texts = [text for text, _ in attempts]
        origin = node.condition.start
        if any("\n" in reveal(text) for text in texts):
            self._write_hole([reveal(text) for text in texts], origin)
        elif any(map(reveal, texts)):
            self._print(context.unknown(node.keyword, condition, *texts), origin)

    def _attempt(
        self, node: Branch, condition: Any, dot: Any, bindings: list[Binding], taken: bool
    ) -> tuple[Any, list[Any]]:
        """What one branch would write, and what it would leave in `bindings`. Neither is kept."""
        before = [binding.value for binding in bindings]
        outer, self._output = self._output, Output()
        try:
            with self._scope.block():
                if not taken:
                    self._walk(node.otherwise, dot)
                elif node.keyword == "range":
                    self._turn(node, *(self._context.unknown(part, condition) for part in ("key", "item")))
                else:
                    self._walk(node.body, condition if node.keyword == "with" else dot)
        except LimitError:
            raise
        except TemplateError:
            pass  # The operator may never take this branch.
        output, self._output = self._output, outer
        after = [binding.value for binding in bindings]
        for binding, value in zip(bindings, before, strict=True):
            binding.value = value
        return Secret(output.text) if output.secret else output.text, after

    def _write_hole(self, texts: list[str], origin: int) -> None:
        """If each branch starts a document of its own, the document before the hole is complete."""
        if all(map(_WHOLE_DOCUMENTS.match, texts)) and any("---" in text for text in texts):
            self._output.pieces.append(Piece("\n---\n", Secrecy.PUBLIC, origin))
        self._output.pieces.append(Piece("\n", Secrecy.PUBLIC, origin, is_hole=True))


def _entries(collection: Any, variables: int) -> Iterator[tuple[Any, Any]]:
    if isinstance(collection, dict):
        return iter([(key, collection[key]) for key in sorted_keys(collection)])
    if isinstance(collection, list) or collection is None:
        return enumerate(collection or [])
    if not is_integer(collection) or variables > 1:
        how = " with two variables" if variables > 1 else ""
        raise TemplateError(f"`range` cannot loop over {type_of(collection)}{how}")
    return ((None, type(collection)(number)) for number in range(collection))
