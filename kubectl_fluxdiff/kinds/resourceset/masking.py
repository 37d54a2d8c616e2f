"""The twin of a document that a template wrote: whatever YAML read from a secret part of the text is hidden."""

import re
from typing import Any

import yaml

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.gocompat.template.marks import Unknowns
from kubectl_fluxdiff.gocompat.template.output import Output
from kubectl_fluxdiff.gocompat.template.source import touching
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.twins import align
from kubectl_fluxdiff.support.documents import Json, leaves, mapping_at
from kubectl_fluxdiff.support.unknown import STAND_IN

_STAND_INS = re.compile(rf"{STAND_IN}(?: *{STAND_IN})+")


def compose(text: str) -> Any:
    """The first document's nodes. Call it only on text that `yamlio` has read or written, as it has no limits."""
    return next(yaml.compose_all(text, yaml.CSafeLoader))


def span_of(node: Any) -> range:
    return range(node.start_mark.index, node.end_mark.index)


class Masking:
    """Makes the twin of the document that lies in `span` of the output."""

    def __init__(self, output: Output, span: range, unknowns: Unknowns) -> None:
        self._output = output
        self._start = span.start
        self._text = output.text[span.start : span.stop]
        self._unknowns = unknowns

    def twin(self, content: Json) -> Json:
        """The twin always has the fields that name an object, though their values may be hidden."""
        root = compose(self._text)
        twin = mapping_at(self._twin(content, root))
        for key, child in root.value:
            if key.value in ("apiVersion", "kind") and key.value not in twin:
                # A type that is written out in the template is not a secret, even if a secret chose the whole object.
                span, piece = self._output.piece_at(self._start + span_of(key).start)
                is_written_out = piece.is_literal and self._start + span_of(child).stop <= span.stop
                twin[key.value] = child.value if is_written_out else HIDDEN
        names = {key: HIDDEN for key in ("name", "namespace") if key in mapping_at(content, "metadata")}
        return twin | {"metadata": names | mapping_at(twin, "metadata")} if names else twin

    def _secret(self, start: int, end: int) -> list[range]:
        parts = touching(self._output.secret, self._start + start, self._start + end)
        return [range(part.start - self._start, part.stop - self._start) for part in parts]

    def _twin(self, value: Any, node: Any) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return self._scalar(value, span_of(node))
        twin: Any
        if isinstance(value, list):
            twin = [self._twin(item, child) for item, child in zip(value, node.value, strict=True)]
        else:
            twin = self._mapping(value, node)
        start = span_of(node).start
        is_all_secret = any(self._secret(start, start + 1)) and all(leaf == HIDDEN for _, leaf in leaves(twin))
        return HIDDEN if is_all_secret else twin

    def _mapping(self, value: Json, node: Any) -> Json:
        # Where a key is repeated, the last one counts.
        children = {self._key(key): (span_of(key), child) for key, child in node.value}
        public = {
            key: self._twin(item, children[key][1])
            for key, item in value.items()
            if key in children and not any(self._secret(children[key][0].start, children[key][0].stop))
        }
        return public if len(public) == len(value) else public | {HIDDEN: HIDDEN}

    def _key(self, node: Any) -> str:
        key = node.value if node.style else yamlio.scalar(node.value)
        return self._unknowns.written(key) if isinstance(key, str) else str(key).lower()

    def _scalar(self, value: Any, span: range) -> Any:
        """Reads the scalar again with stand-ins for its secret parts, so that what is shown owes nothing to them."""
        end = span.stop
        while not span and self._text[end : end + 1] == " ":
            end += 1
        if not (parts := self._secret(span.start, end)):
            return value
        pieces, position = [], span.start
        for part in parts:
            secret = self._text[part.start : part.stop]
            pieces += [
                self._text[position : part.start],
                re.sub(r"\S.*", STAND_IN, secret) if "\n" in secret else STAND_IN,
            ]
            position = part.stop
        written = _STAND_INS.sub(STAND_IN, "".join(pieces) + self._text[position : span.stop])
        try:
            twin = mapping_at(yamlio.load(f"key: {written}")).get("key")
        except yamlio.YamlError:
            return HIDDEN
        if not isinstance(twin, str):
            return HIDDEN
        return align(value, self._unknowns.decode(_STAND_INS.sub(STAND_IN, twin)))
