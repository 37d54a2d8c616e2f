"""The entries that select objects, and for which kustomize stays silent if they select none.

We do not imitate its rules for selecting. We rewrite an entry into a probe, build, and look at what the probe did.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.support.documents import FieldPath, Json, clone, dig, list_at, mapping_at, text_at

What = Literal["patch", "image", "replacement"]


class Selector(NamedTuple):
    what: What
    fields: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, what: What, fields: Json) -> "Selector":
        return cls(what, tuple(sorted((key, str(value)) for key, value in fields.items() if value)))


def selectors(document: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Selector]]:
    """Those of a kustomization file, or of a spec at `path` that has the same fields.

    A patch with no target, and the source of a replacement, fail the build if they match nothing.
    """

    def entries(*fields: str) -> Iterator[tuple[FieldPath, Any]]:
        for field in fields:
            yield from (((*path, field, n), entry) for n, entry in enumerate(list_at(document, *path, field)))

    for place, patch in entries("patches", "patchesJson6902"):
        if target := mapping_at(patch, "target"):
            yield place, Selector.of("patch", target)
    for place, image in entries("images", "imageTags"):
        if name := text_at(image, "name"):
            yield place, Selector.of("image", {"name": name})
    for place, _ in entries("replacements"):
        yield from _targets(document, place)


def replacement_selectors(document: Any) -> Iterator[tuple[FieldPath, Selector]]:
    """Those of a file that `replacements` lists. It holds one replacement, or a list."""
    for place in [(n,) for n in range(len(document))] if isinstance(document, list) else [()]:
        yield from _targets(document, place)


def _targets(document: Any, replacement: FieldPath) -> Iterator[tuple[FieldPath, Selector]]:
    for n, target in enumerate(list_at(document, *replacement, "targets")):
        if select := mapping_at(target, "select"):
            yield (*replacement, "targets", n), Selector.of("replacement", select)


Probes = dict[Selector, str]
"""The mark that each probe leaves on what it matches."""


def unmatched(sought: Sequence[Selector], render: Callable[[Probes], Rendering]) -> set[Selector]:
    """Those of `sought` that surely match nothing. One build clears the many that leave their mark."""

    def unmarked(some: Sequence[Selector]) -> list[Selector] | None:
        probes = {selector: f"fluxdiffprobe{n}x" for n, selector in enumerate(some)}
        rendering = render(probes)
        if rendering.failed or rendering.gap or any(rendered.skip_reason for rendered in rendering.objects):
            return None
        text = repr([rendered.content for rendered in rendering.objects])
        return [selector for selector, mark in probes.items() if mark not in text]

    left = unmarked(sought) if len(sought) > 1 else None
    return {selector for selector in (sought if left is None else left) if unmarked([selector])}


def probed(document: Any, found: Iterator[tuple[FieldPath, Selector]], probes: Probes) -> Any:
    """A copy of the document, with a probe in front of each entry that is sought.

    A mark is lost if its object is deleted later, or is only local configuration. So a lone probe fails the build if
    it matches, except that of an image, which cannot.
    """
    copy, fails = clone(document), len(probes) == 1
    for place, selector in reversed(list(found)):
        if mark := probes.get(selector):
            entry = dig(copy, *place)
            if selector.what == "patch":
                operation = {"op": "test" if fails else "add", "path": f"/{mark}", "value": "x"}
                probe = {"target": entry["target"], "patch": json.dumps([operation])}
            elif selector.what == "image":
                probe = {"name": entry["name"], "newName": mark}
            else:
                probe = entry | {"fieldPaths": [mark], "options": {"create": not fails}}
            dig(copy, *place[:-1]).insert(place[-1], probe)
    return copy
