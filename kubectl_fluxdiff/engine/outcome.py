"""What will happen to one object. It still holds real values: only `report` may let it out."""

from dataclasses import replace

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action, Caveat, ChangeCause, Risk
from kubectl_fluxdiff.sanitizer.content import Line, Place
from kubectl_fluxdiff.support.documents import FieldPath, Json, mapping_at, without
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written

# The server bumps this with each change of a DaemonSet's template.
_GENERATION_ANNOTATION = "deprecated.daemonset.template.generation"


@record
class Outcome:
    id: ObjectId
    api_version: str
    action: Action
    notes: tuple[str, ...] = ()
    said_by_server: str = ""
    server_warnings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    before: Json | None = None
    after: Json | None = None
    rendered: RenderedObject | None = None
    secret_places: frozenset[Place] = frozenset()
    reencrypted_keys: frozenset[str] = frozenset()
    caveats: frozenset[Caveat] = frozenset()
    owner: ObjectId | None = None
    """The owner that has it now."""
    sent: tuple[Json | None, ...] = ()
    """The manifests that the server saw, whose values its error messages may repeat."""
    errors: tuple[str, ...] = ()
    stops_at: int | None = None
    """The stage at which this failure stops Flux."""
    passes_dry_run: bool = False
    """It fails only when it is applied, so the objects before it in its stage are applied."""
    held_up: bool = False
    current: Json | None = None
    """The object before the merge, whole."""
    may_be_recreated: bool = False
    """It moves, and its old owner may delete it first."""
    is_lost: bool = False
    """It fails, but only after Flux has deleted it."""
    risks: tuple[tuple[Risk, str], ...] = ()
    risky_field: FieldPath = ()
    faults: tuple[Problem, ...] = ()
    """What the server would say of its fields."""
    once_pruned: "Outcome | None" = None
    """Its new owner can create it, but not update it. This is what happens instead if its old owner deletes it."""

    def noted(self, note: str) -> "Outcome":
        return replace(self, notes=(*self.notes, note))

    def marked(self, risk: Risk, reason: str, field: FieldPath = ()) -> "Outcome":
        return replace(self, risks=(*self.risks, (risk, reason)), risky_field=self.risky_field or field)

    @property
    def has_server_words(self) -> bool:
        return bool(self.said_by_server or self.server_warnings)

    def uncompared(self, error: FluxdiffError) -> "Outcome":
        """Our own failure to compare it, which holds nothing up."""
        is_forbidden = isinstance(error, ApiError) and error.status == 403
        caveats = self.caveats | {Caveat.FORBIDDEN} if is_forbidden else self.caveats
        return replace(self, action=Action.FAILED, said_by_server=error.message, caveats=caveats)

    @classmethod
    def of(cls, rendered: RenderedObject, id: ObjectId, action: Action, *notes: str) -> "Outcome":
        return cls(id, rendered.content["apiVersion"], action, notes, rendered=rendered)


@record
class OldSide:
    """Where the text of an outcome's old side comes from."""

    renderings: tuple[RenderedObject, ...] = ()
    proven: frozenset[Line] = frozenset()
    unproven: frozenset[Line] = frozenset()
    """The lines that a controller wrote. They are hidden unless a rendering shows them to be public."""
    doubt: str = ""
    """Why there is no proof."""


@record
class Explained:
    """An outcome, with what a report adds to the prediction."""

    outcome: Outcome
    old_side: OldSide
    cause: ChangeCause | None = None
    drifted_by: str = ""
    helm_release: str | None = None
    chart_labels: str = ""


def drift_view(manifest: Json) -> Json:
    """What Flux compares: labels, annotations, and everything outside `metadata` and `status`."""
    metadata = {key: manifest["metadata"].get(key) for key in ("name", "namespace", "labels")}
    metadata["annotations"] = without(mapping_at(manifest, "metadata", "annotations"), _GENERATION_ANNOTATION)
    return without(manifest, "status") | {"metadata": {key: value for key, value in metadata.items() if value}}


def created_view(rendered: RenderedObject) -> Json:
    view: Json = as_written(without(rendered.content, "sops") if rendered.encrypted else rendered.content)
    return view
