"""Objects as they will be after the merge: as the checkout declares them, else as the cluster has them."""

from collections.abc import Mapping
from dataclasses import dataclass

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.documents import Json, dig, mapping_at, same
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.objects import ARTIFACT_GENERATOR, SECRET, ObjectId, exclusion_marker, is_marked
from kubectl_fluxdiff.model.rendering import Cause, RenderedObject, Unknown, as_written
from kubectl_fluxdiff.sanitizer.placeholders import secret_values


@dataclass(frozen=True)
class Value:
    """One entry of a ConfigMap or Secret."""

    text: str | None
    secret: bool
    why_unknown: str = ""
    written: Unknown | None = None

    @classmethod
    def unknown(cls, written: Unknown, holder: ObjectId) -> "Value":
        why = "is encrypted (--decrypt reads it)" if written.cause is Cause.ENCRYPTED else "uses an unknown variable"
        return cls(None, True, f"its value in {holder} {why}", written)


class Catalog:
    def __init__(self, cluster: Cluster | None) -> None:
        self.cluster = cluster
        self.declared: Mapping[ObjectId, RenderedObject] = {}
        self.generation = 0
        self._generators: dict[ObjectId, Json] = {}
        self.pruned: frozenset[ObjectId] = frozenset()
        self.consulted: set[ObjectId] = set()

    def declare(self, objects: Mapping[ObjectId, RenderedObject]) -> None:
        self.declared = objects
        self.generation += 1
        self._generators = {id: as_written(r.content) for id, r in objects.items() if id.type == ARTIFACT_GENERATOR}

    def find(self, id: ObjectId) -> Json | None:
        self.consulted.add(id)
        declared = self.declared.get(id)
        if declared and not declared.skip_reason:
            found: Json = as_written(declared.content)
            return found
        return self.live(id)

    def live(self, id: ObjectId) -> Json | None:
        return self.cluster.get(id) if self.cluster else None

    def generators(self, namespace: str) -> list[Json]:
        resource = self.cluster and self.cluster.resource(ARTIFACT_GENERATOR)
        live = self.cluster.select(resource, namespace) if self.cluster and resource else {}
        return [manifest for id, manifest in {**live, **self._generators}.items() if id.namespace == namespace]

    def data(self, id: ObjectId) -> dict[str, Value] | None:
        """The entries of a ConfigMap or Secret, or None if there is none. Raises ApiError where it may not be read."""
        self.consulted.add(id)
        declared = self.declared.get(id)
        if declared is None:
            return None if id in self.pruned else _entries(self.live(id))
        left_alone = exclusion_marker(declared.content) or is_marked(declared.content, "ssa", "IfNotPresent")
        if declared.skip_reason or declared.refusal:
            return _entries(self.live(id))
        if left_alone and (live := _entries(self.live(id))) is not None:
            return live
        known = _entries(declared.content) or {}
        written = mapping_at(declared.content, "data") | mapping_at(declared.content, "stringData")
        return {key: self._declared_value(declared, key, value, known.get(key)) for key, value in written.items()}

    def _declared_value(self, declared: RenderedObject, key: str, written: object, known: Value | None) -> Value:
        if not isinstance(written, Unknown):
            derived = declared.masked is not None and not same(dig(declared.masked, "data", key), written)
            return Value(known.text if known else str(written or ""), declared.id.type == SECRET or derived)
        try:
            live = (_entries(self.live(declared.id)) or {}).get(key)
        except ApiError:
            live = None
        return Value(live.text, True) if live else Value.unknown(written, declared.id)


def _entries(manifest: Json | None) -> dict[str, Value] | None:
    if manifest is None:
        return None
    if ObjectId.of(manifest).type == SECRET:
        return {key: Value(text, True) for key, text in secret_values(manifest).items()}
    return {key: Value(text, False) for key, text in mapping_at(manifest, "data").items() if isinstance(text, str)}
