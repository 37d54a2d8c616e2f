"""Proving that the new Kustomizations render what the old one does, and finding which must go first."""

from collections.abc import Iterator, Mapping

from kubectl_fluxdiff.model.objects import CRD, KUSTOMIZATION, NAMESPACE, ObjectId, defined_kind, owner_labels
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer.twins import shown_id
from kubectl_fluxdiff.split.specs import CARRIED
from kubectl_fluxdiff.support.documents import Json, dotted, leaves, mapping_at, same, without
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.unknown import as_written

_HARMLESS = (
    *CARRIED,
    "apiVersion",
    "kind",
    "metadata",
    "resources",
    "bases",
    "patches",
    "sortOptions",
    "buildMetadata",
)


def prove(old: Rendering, parts: Mapping[str, Rendering], top: Json, file: str) -> None:
    """Raise unless `parts`, keyed by their new names, make what `old` does. `top` is the kustomization at `file`."""
    if differences := list(_differences(old, parts)):
        spanning = [field for field, value in top.items() if value and field not in _HARMLESS]
        cause = f"its {', '.join(spanning)} span the applications" if spanning else "the applications affect each other"
        lines = "".join(f"\n  {line}" for line in differences[:10])
        if len(differences) > 10:
            lines += f"\n  and {len(differences) - 10} more"
        raise FluxdiffError(f"a split would change objects, since {cause}:{lines}", file=file)


def dependencies(parts: Mapping[str, Rendering]) -> dict[str, list[str]]:
    """For each part, the others that hold a Namespace or a CRD which it needs."""
    holders: dict[object, str] = {}
    for name, rendering in parts.items():
        holders |= {r.id.name: name for r in rendering.objects if r.id.type == NAMESPACE}
        holders |= {defined_kind(r.content): name for r in rendering.objects if r.id.type == CRD}
    return {
        name: sorted(
            {holders.get(key, name) for r in rendering.objects for key in (r.id.namespace, r.id.type)} - {name}
        )
        for name, rendering in parts.items()
    }


def _differences(old: Rendering, parts: Mapping[str, Rendering]) -> Iterator[str]:
    makers: dict[ObjectId, list[str]] = {}
    for name, rendering in parts.items():
        if rendering.gap:
            error = next((problem.message for problem in rendering.problems if problem.is_error), rendering.gap)
            yield f"{name} could not be rendered alone: {error}"
        for rendered in rendering.objects:
            makers.setdefault(rendered.id, []).append(name)
            if (before := old.by_id.get(rendered.id)) is None:
                yield f"{name} would add {shown_id(rendered)}"
            elif not same(_content(before), _content(rendered)):
                yield f"{shown_id(rendered)} would differ in {listed(_differing_fields(before, rendered), 3)}"
    for id, rendered in old.by_id.items():
        if id not in makers:
            yield f"{shown_id(rendered)} would be lost"
        elif len(makers[id]) > 1:
            yield f"{shown_id(rendered)} would be made by each of {listed(makers[id])}"


def _content(rendered: RenderedObject, *, shown: bool = False) -> Json:
    content = as_written((shown and rendered.masked) or rendered.content)
    labels = without(mapping_at(content, "metadata", "labels"), *owner_labels(KUSTOMIZATION.id("", "")))
    result: Json = content | {"metadata": content["metadata"] | {"labels": labels}}
    return result


def _differing_fields(old: RenderedObject, new: RenderedObject) -> list[str]:
    before, after = (dict(leaves(_content(side, shown=True))) for side in (old, new))
    return [dotted(path) for path in {**before, **after} if before.get(path) != after.get(path)] or ["hidden values"]
