"""Whether an object that a Flux object names will be there after the merge."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

from kubectl_fluxdiff.compare.live.objects import LiveObjects
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.documents import Json, dig, leaves, mappings_at, same, text_at
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import (
    ARTIFACT_GENERATOR,
    CONFIG_MAP,
    HELM_RELEASE,
    SECRET,
    ObjectId,
    labelled_owners,
)
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.references import flux_references
from kubectl_fluxdiff.model.rendering import RenderedObject, as_written
from kubectl_fluxdiff.model.resource_set import ResourceSet
from kubectl_fluxdiff.regexes import regex

_MAKERS = {
    SECRET: re.compile(
        r"Secret|Certificate|Password|Token|Bundle|Claim$|Cluster$|User$|Database|Instance$|[pP]ostgres"
    ),
    CONFIG_MAP: re.compile(r"ConfigMap|Bundle$|Claim$"),
}
_COPIERS = regex(r"reflector|replicator|kubed")


def is_made_by(maker: RenderedObject, id: ObjectId) -> bool:
    """Whether a controller is likely to make the object from a resource such as an ExternalSecret or a Certificate."""
    own, spec = maker.id, maker.content.get("spec")
    if id.kind == "ExternalArtifact":
        names = [text_at(artifact, "name") for artifact in mappings_at(spec, "artifacts")]
        return (
            own.type == ARTIFACT_GENERATOR
            and own.namespace == id.namespace
            and any(n == id.name or "{" in n for n in names)
        )
    if id.type not in (SECRET, CONFIG_MAP) or builtin_versions(own.type) or not _MAKERS[id.type].search(own.kind):
        return False
    if own.namespace not in ("", id.namespace) and not own.kind.startswith("Cluster"):
        return False
    named = {str(leaf) for path, leaf in leaves(spec) if path and str(path[-1]).lower().endswith(("name", "secret"))}
    # Operators often name a Secret after its resource, with a suffix such as `-app`.
    return id.name in (own.name, *named) or (id.name.startswith(f"{own.name}-") and "Secret" not in own.kind)


def _may_install(release: HelmRelease, id: ObjectId) -> bool:
    """Guess whether a chart makes an object. Names come from the release or its values, unless the chart is in git."""
    is_related = release.id.name in id.name or id.name in repr(release.spec.get("values"))
    return release.release_namespace in ("", id.namespace) and (
        is_related or release.chart_source.kind == "GitRepository"
    )


def _may_reach(owner: Owner, namespace: str) -> bool:
    if isinstance(owner, ResourceSet):
        return owner.may_reach(namespace)
    return text_at(owner.spec, "targetNamespace") in ("", namespace)


class Provision(ABC):
    """Answers questions about objects that the checkout does not declare after the merge, but that may exist anyway."""

    def __init__(self, merge: Snapshot) -> None:
        self._merge = merge

    @abstractmethod
    def before(self, id: ObjectId) -> Json | None:
        """An object as it is before the merge, if that can be told."""

    @abstractmethod
    def pruner(self, id: ObjectId) -> Evaluation | None:
        """The owner that deletes an object which is there before the merge."""

    @abstractmethod
    def is_made_elsewhere(self, id: ObjectId) -> bool: ...

    def doubt(self, id: ObjectId, reader: ObjectId) -> str | None:
        """Name what might provide the object although we do not see it. That turns an error into a warning."""
        for member in self._merge.members.values():
            has_gap = member.rendering and member.rendering.gap
            unseen = (member.skip_reason and self._may_bring_more(member)) or has_gap
            confined = not _may_reach(member.owner, id.namespace)
            is_ruled_out = member.id == reader or member.removed or confined or member.owner.cluster
            if unseen and not is_ruled_out and not self._lacks_source(member):
                return f"{member.owner.shown_id}, which was not rendered in full, may provide it"
        if id.type in _MAKERS:
            for other in self._merge.declared.keys() - self._merge.members.keys():
                is_other_release = other.type == HELM_RELEASE and other != reader
                if is_other_release and _may_install(HelmRelease(self._merge.declared[other].content), id):
                    return f"the chart of {other}, which only --helm renders, may provide it"
        if any(other.type == id.type and rendered.has_unknown_name for other, rendered in self._merge.declared.items()):
            return "an object whose name depends on an unknown variable may be that one"
        return None

    def _may_bring_more(self, skipped: Evaluation) -> bool:
        return True

    def _lacks_source(self, member: Evaluation) -> bool:
        references = (r for r in flux_references(member.owner.manifest, member.id) if r.path == ("spec", "sourceRef"))
        return any(self._is_unheard_of(reference.target) for reference in references)

    def _is_unheard_of(self, id: ObjectId) -> bool:
        return id not in self._merge.declared and self.before(id) is None and not self.is_made_elsewhere(id)

    def _pruning(self, id: ObjectId, current: Json, holders: Iterable[ObjectId]) -> Evaluation | None:
        members = filter(None, map(self._merge.members.get, holders))
        return next((m for m in members if id in m.applied.inventory and not m.reason_to_keep(current)), None)


class AtBase(Provision):
    def __init__(self, merge: Snapshot, base: Snapshot) -> None:
        super().__init__(merge)
        self._base = base

    def before(self, id: ObjectId) -> Json | None:
        found: Json | None = as_written(self._base.declared[id].content) if id in self._base.declared else None
        return found

    def pruner(self, id: ObjectId) -> Evaluation | None:
        return self._pruning(id, self.before(id) or {}, self._base.members)

    def is_made_elsewhere(self, id: ObjectId) -> bool:
        """The base refers to it without declaring it, so something outside the checkout must provide it."""
        return id in self._lacking_at_base

    def doubt(self, id: ObjectId, reader: ObjectId) -> str | None:
        if not any(member.is_complete for member in self._base.members.values()):
            return "the base has no such cluster to tell what is made elsewhere"
        copied = (
            o
            for o, r in self._merge.declared.items()
            if o.name == id.name and _COPIERS.search(str(r.content["metadata"]))
        )
        namesakes = (*self._lacking_at_base, *copied) if id.type in _MAKERS else ()
        if other := next((other for other in namesakes if (other.type, other.name) == (id.type, id.name)), None):
            return f"something may copy it from the namespace {other.namespace}"
        return super().doubt(id, reader)

    @cached_property
    def _lacking_at_base(self) -> set[ObjectId]:
        declared = self._base.declared
        return {
            r.target for id, rendered in declared.items() for r in flux_references(rendered.content, id)
        } - declared.keys()


class InCluster(Provision):
    def __init__(self, merge: Snapshot, objects: LiveObjects) -> None:
        super().__init__(merge)
        self._objects = objects

    def before(self, id: ObjectId) -> Json | None:
        try:
            return self._objects.cluster.metadata_of(id) if id.type == SECRET else self._objects.find(id)
        except ApiError:
            return {}  # An object that we may not read must not be taken for absent.

    def pruner(self, id: ObjectId) -> Evaluation | None:
        current = self.before(id) or {}
        return self._pruning(id, current, labelled_owners(current))

    def is_made_elsewhere(self, id: ObjectId) -> bool:
        return False

    def _may_bring_more(self, skipped: Evaluation) -> bool:
        """Whatever it provides is in the cluster already, unless the change edits it or its source."""
        return any(map(self._is_edited, (skipped.id, *skipped.owner.dependencies)))

    def _is_edited(self, id: ObjectId) -> bool:
        declared = self._merge.declared.get(id)
        written = leaves(declared.content.get("spec") or {}, ("spec",)) if declared else ()
        return any(not same(dig(self.before(id), *path), leaf) for path, leaf in written)
