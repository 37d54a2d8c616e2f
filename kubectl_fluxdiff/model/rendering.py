"""What rendering gives: objects, what is secret in them, and what could not be known."""

from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Condition, Problem
from kubectl_fluxdiff.model.stages import stage_of
from kubectl_fluxdiff.support.documents import Json, mapping_at
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown

_TEXT = (str, Unknown, type(None))


class Part(Enum):
    """Which part of a Helm release an object is. Helm tracks, and so deletes, only those of the manifest."""

    MANIFEST = auto()
    HOOK = auto()
    CRD = auto()
    NAMESPACE = auto()


@record
class RenderedObject:
    content: Json
    masked: Json | None = None
    """A twin of `content` made from placeholders. Where the two differ, a field is secret-derived."""
    has_unknowns: bool = False
    encrypted: bool = False
    """SOPS protects some of it in git."""
    provisional_name: bool = False
    """Its name ends in a hash of ciphertext, where Flux will hash the plaintext."""
    skip_reason: str | None = None
    refusal: str | None = None
    """Why the controller will refuse it."""
    part: Part = Part.MANIFEST
    own_stage: int | None = None
    """The stage in which it is applied, if its kind alone does not tell."""

    @property
    def stage(self) -> int:
        return self.own_stage or stage_of(self.id.type)

    @cached_property
    def id(self) -> ObjectId:
        return ObjectId.of(self.content)

    @property
    def has_unknown_name(self) -> bool:
        return self.has_unknowns and any("${" in part for part in self.id)


@record
class Operation:
    """What Helm does with a release."""

    acts: bool
    upgrades: bool
    server_side: bool
    reinstalls: str = ""
    """Why it is uninstalled first."""
    chart: str = ""
    old_version: str = ""
    new_version: str = ""
    certain: bool = True
    """False for an upgrade that depends on what we cannot know, such as an encrypted value or the next commit."""
    stalled: bool = False
    """Flux has given up on the release, and does not even correct its drift."""


@record
class Rendering:
    objects: tuple[RenderedObject, ...] = ()
    problems: tuple[Problem, ...] = ()
    conditions: tuple[Condition, ...] = ()
    gap: str | None = None
    """Why objects may be missing. Only a rendering without a gap can show that something is deleted."""
    failed: bool = False
    secret_inputs: frozenset[str] = frozenset()
    """Secret values that may be in any field: variables, and what expressions made of them."""
    unread_files: str | None = None
    """The gap, if it is that Flux has files which we lack."""
    operation: Operation | None = None
    delete_hooks: tuple[RenderedObject, ...] = ()
    """What Helm runs when this release is uninstalled."""
    seeks_crds: bool = False
    """It asked whether the cluster has an API that no CRD of the run defines so far."""

    @classmethod
    def failure(cls, *problems: Problem) -> "Rendering":
        return cls(problems=problems, gap="it could not be rendered", failed=True)

    @cached_property
    def by_id(self) -> dict[ObjectId, RenderedObject]:
        return {rendered.id: rendered for rendered in self.objects}

    def find(self, id: ObjectId) -> RenderedObject | None:
        """Find an object by its live id, although its manifest may omit the namespace or give a needless one."""
        alike = (r for r in self.objects if r.id.name == id.name and r.id.type == id.type)
        found = self.by_id.get(id) or self.by_id.get(id._replace(namespace=""))
        return found or next((r for r in alike if not id.namespace), None)


def with_metadata(rendered: RenderedObject, additions: Json, shown_additions: Json | None = None) -> RenderedObject:
    """Add the labels and annotations in `additions`. If any is secret, `shown_additions` is their twin."""
    masked = rendered.masked
    if masked is not None or shown_additions is not None:
        masked = _add(masked or rendered.content, shown_additions or additions)
    return replace(rendered, content=_add(rendered.content, additions), masked=masked)


def mistyped_fields(manifest: Json, additions: Json) -> list[str]:
    """One value that is not text makes the controller discard all of an object's own labels or annotations."""
    return [field for field in ("labels", "annotations") if additions.get(field) and not _all_text(manifest, field)]


def _add(manifest: Json, additions: Json) -> Json:
    metadata = dict(mapping_at(manifest, "metadata"))
    for field in ("labels", "annotations"):
        if added := mapping_at(additions, field):
            own = mapping_at(metadata, field) if _all_text(manifest, field) else {}
            metadata[field] = {key: "" if value is None else value for key, value in own.items()} | added
    return manifest | {"metadata": metadata}


def _all_text(manifest: Json, field: str) -> bool:
    return all(isinstance(value, _TEXT) for value in mapping_at(manifest, "metadata", field).values())
