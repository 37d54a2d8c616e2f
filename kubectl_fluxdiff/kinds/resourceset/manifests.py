"""Reading objects out of what a template wrote."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.gocompat.template.errors import TemplateError
from kubectl_fluxdiff.gocompat.template.marks import Unknowns, holds_unknown
from kubectl_fluxdiff.gocompat.template.output import Output, Piece, Secrecy
from kubectl_fluxdiff.gocompat.template.source import touching
from kubectl_fluxdiff.kinds.resourceset.masking import Masking
from kubectl_fluxdiff.model.objects import IDENTITY_PATHS
from kubectl_fluxdiff.model.operator import RECONCILE, annotation
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.support.documents import Json, dig, leaves, list_at, mapping_at, same, text_at
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown

_SEPARATOR = re.compile(r"^---(.*)\n?", re.MULTILINE)
_FIRST_WORD = re.compile(r"^ *(\w+)", re.MULTILINE)
UNKNOWN_EXISTENCE = "its name or existence depends on a value that is unknown"
_UNKNOWN_FIELDS = "which fields it has depends on a value that is unknown"


@record
class Found:
    origin: int
    """The offset in the template of what wrote its first line."""
    rendered: RenderedObject | None
    """This is None where an unknown value leaves nothing that could be called an object."""
    is_certain: bool = True
    """We know that it exists under this name, and that no other object hides in its place."""


def read_objects(output: Output, unknowns: Unknowns, *, is_item: bool) -> Iterator[Found]:
    """An item of `resources` gives one object, even if it is a list or its text holds further documents."""
    if output.pieces and not output.text.endswith("\n"):
        # Kubernetes' reader ends each line with a line break, which a block of text on the last line keeps.
        output = replace(output, pieces=[*output.pieces, Piece("\n", Secrecy.PUBLIC, output.pieces[-1].origin)])
    for span in _documents(output):
        for found in _read(output, span, unknowns):
            if is_item:
                yield found
                return
            yield from _unpacked(found)


def _documents(output: Output) -> Iterator[range]:
    start = 0
    for separator in _SEPARATOR.finditer(output.text):
        if separator[1].strip()[:1] not in ("", "#"):
            raise TemplateError("only a comment may follow --- on its line", output.origin_of(separator.start()))
        yield range(start, separator.start())
        start = separator.end()
    yield range(start, len(output.text))


def _read(output: Output, span: range, unknowns: Unknowns) -> Iterator[Found]:
    # libyaml does not count a byte order mark in the offsets that it reports.
    text = output.text[span.start : span.stop].lstrip("\ufeff")
    span = range(span.stop - len(text), span.stop)
    holes = [hole for hole in output.holes if hole in span]

    def origin(line: int | None) -> int:
        before = text.split("\n")[: (line or 1) - 1]
        return output.origin_of(min(span.start + sum(map(len, before)) + len(before), span.stop - 1))

    try:
        documents = yamlio.parse(text, unique_keys=False)
    except yamlio.YamlError as error:
        if not holes and not any(map(holds_unknown, _FIRST_WORD.findall(text))):
            lead = "in the result," if isinstance(error, yamlio.YamlLimitError) else "the result is"
            raise TemplateError(f"{lead} {error.message}", origin(error.line)) from None
        yield Found(origin(error.line), None, False)
        return
    if not documents:
        if holes:
            yield Found(output.origin_of(holes[0]), None, False)
        return
    start, value = origin(documents[0].line), documents[0].value
    has_unknown_keys = holds_unknown(text) and any(holds_unknown(step) for path, _ in leaves(value) for step in path)
    content = _decoded(value, unknowns) if holds_unknown(text) else value
    if not isinstance(content, dict) or not content.get("kind"):
        if not (holes or isinstance(content, Unknown)):
            raise TemplateError("the result is not an object with a kind", start)
        yield Found(start, None, False)
        return
    is_touched = any(True for _ in touching(output.secret, span.start, span.stop))
    twin = Masking(output, span, unknowns).twin(content) if is_touched else content
    reason = _UNKNOWN_FIELDS if holes or has_unknown_keys else None
    yield Found(start, RenderedObject(content, None if same(twin, content) else twin, skip_reason=reason), not holes)


def _decoded(value: Any, unknowns: Unknowns) -> Any:
    if isinstance(value, dict):
        return {unknowns.written(key): _decoded(child, unknowns) for key, child in value.items()}
    if isinstance(value, list):
        return [_decoded(item, unknowns) for item in value]
    return unknowns.decode(value) if isinstance(value, str) else value


def _unpacked(found: Found) -> Iterator[Found]:
    rendered = found.rendered
    if rendered and isinstance(rendered.content.get("items"), Unknown):
        yield Found(found.origin, None, False)
    elif rendered and isinstance(rendered.content.get("items"), list):
        for index, item in enumerate(list_at(rendered.content, "items")):
            if not isinstance(item, dict):
                raise TemplateError("an item of a list is not an object", found.origin)
            twin = rendered.masked and _item_twin(item, mapping_at(rendered.masked, "items", index))
            yield replace(found, rendered=replace(rendered, content=item, masked=twin))
    elif not rendered or rendered.id.type != ("kustomize.config.k8s.io", "Kustomization"):
        yield found


def _item_twin(item: Json, twin: Json) -> Json:
    names = {key: HIDDEN for key in ("name", "namespace") if key in mapping_at(item, "metadata")}
    return {"apiVersion": HIDDEN, "kind": HIDDEN} | twin | {"metadata": names | mapping_at(twin, "metadata")}


def identified(found: Found) -> Found:
    """Make sure that the fields which name the object are text.

    An unknown name is kept as it is written, and the object is skipped.
    """
    if found.rendered is None:
        return found
    content, masked = found.rendered.content, found.rendered.masked
    doubtful = [dig(content, *path) for path in (*IDENTITY_PATHS, ("metadata",), ("metadata", "annotations"))]
    if not any(isinstance(value, Unknown) for value in (*doubtful, annotation(content, RECONCILE))):
        if isinstance(dig(content, "metadata", "labels"), Unknown):
            found = replace(found, rendered=replace(found.rendered, skip_reason=_UNKNOWN_FIELDS))
        return found if found.is_certain or is_named(content) else replace(found, rendered=None)
    rendered = RenderedObject(_names_as_written(content), masked and _names_as_written(masked))
    is_usable = is_named(rendered.content) and not any(isinstance(value, Unknown) for value in doubtful[:2])
    return Found(found.origin, replace(rendered, skip_reason=UNKNOWN_EXISTENCE) if is_usable else None, False)


def is_named(content: Json) -> bool:
    return all(text_at(content, *path) for path in IDENTITY_PATHS[:3])


def _names_as_written(content: Json) -> Json:
    metadata = mapping_at(content, "metadata")
    names = {key: name.text for key in ("name", "namespace") if isinstance(name := metadata.get(key), Unknown)}
    return content | {"metadata": metadata | names}
