"""Whether an object that a Flux object names will be there after the merge."""

import re

from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.resourceset.owner import ResourceSet
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import (
    ARTIFACT_GENERATOR,
    CONFIG_MAP,
    HELM_RELEASE,
    SECRET,
    Kind,
    ObjectId,
)
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.references import flux_references
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.support.documents import leaves, mappings_at, text_at

_MAKERS = {
    SECRET: re.compile(
        r"Secret|Certificate|Password|Token|Bundle|Claim$|Cluster$|User$|Database|Instance$|[pP]ostgres"
    ),
    CONFIG_MAP: re.compile(r"ConfigMap|Bundle$|Claim$"),
}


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


def may_make_others(maker: RenderedObject) -> bool:
    return maker.id.type == ARTIFACT_GENERATOR or (
        not builtin_versions(maker.id.type) and any(kinds.search(maker.id.kind) for kinds in _MAKERS.values())
    )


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


class Providers:
    """Answers questions about objects that the checkout does not declare after the merge, but that may exist anyway."""

    def __init__(self, merge: Snapshot, before: State) -> None:
        self._before = before
        self._merge = merge

    def pruner(self, id: ObjectId) -> Evaluation | None:
        """The owner that deletes an object which is there before the merge."""
        evaluations, current = (
            filter(None, map(self._merge.evaluations.get, self._before.holders(id))),
            self._before.find(id),
        )
        return next((e for e in evaluations if id in e.applied.inventory and not e.reason_to_keep(current or {})), None)

    def doubt(self, id: ObjectId, reader: ObjectId) -> str | None:
        """Name what might provide the object although we do not see it. That turns an error into a warning."""
        if doubt := self._before.doubt(id, self._merge):
            return doubt
        if owner := self.unrendered_owner(id, reader):
            return f"{owner.shown_id}, which was not rendered in full, may provide it"
        if id.type in _MAKERS:
            for other in self._merge.declared.keys() - self._merge.evaluations.keys():
                is_other_release = other.type == HELM_RELEASE and other != reader
                if is_other_release and _may_install(HelmRelease(self._merge.declared[other].content), id):
                    return f"the chart of {other}, which was not rendered, may provide it"
        if any(other.type == id.type and rendered.has_unknown_name for other, rendered in self._merge.declared.items()):
            return "an object whose name depends on an unknown variable may be that one"
        return None

    def unrendered_owner(self, id: ObjectId, reader: ObjectId, but_for: Kind | None = None) -> Owner | None:
        """An owner that was not rendered in full, and that may provide the object. The likeliest is named."""
        doubtful = (e for e in self._merge.evaluations.values() if e.skip_reason or (e.rendering and e.rendering.gap))
        for evaluation in sorted(doubtful, key=lambda e: (e.id.name != id.name, e.id.namespace != id.namespace)):
            has_gap = evaluation.rendering and evaluation.rendering.gap
            unseen = (evaluation.skip_reason and self._before.may_gain_from(evaluation, self._merge)) or has_gap
            confined = id.namespace and not _may_reach(evaluation.owner, id.namespace)
            is_ruled_out = evaluation.id == reader or evaluation.removed or confined or evaluation.owner.cluster
            if unseen and evaluation.id.type != but_for and not is_ruled_out and not self._lacks_source(evaluation):
                return evaluation.owner
        return None

    def _lacks_source(self, evaluation: Evaluation) -> bool:
        references = (
            r for r in flux_references(evaluation.owner.manifest, evaluation.id) if r.path == ("spec", "sourceRef")
        )
        return any(self._is_unheard_of(reference.target) for reference in references)

    def _is_unheard_of(self, id: ObjectId) -> bool:
        return (
            id not in self._merge.declared and self._before.find(id) is None and not self._before.is_made_elsewhere(id)
        )
