"""Who names an object after the merge, and so needs a ConfigMap, Secret, claim, account or Service that is deleted."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.engine.input_text import Sought
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.forecast.providers import is_made_by, may_make_others
from kubectl_fluxdiff.forecast.provision import Provision
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    VOLUME_CLAIM,
    Kind,
    ObjectId,
    defined_kind,
    labelled_owners,
)
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.references import AUTOSCALERS, Reference, uses
from kubectl_fluxdiff.model.rendering import Part, RenderedObject
from kubectl_fluxdiff.model.report import CHANGES, Action, Risk
from kubectl_fluxdiff.model.workloads import CRON_JOB, POD, ROLLING, pod_spec_path
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, merge_maps
from kubectl_fluxdiff.support.errors import ApiError

_LISTED_KINDS = (*ROLLING, CRON_JOB, POD, Kind("networking.k8s.io", "Ingress"))
USED_KINDS = (CONFIG_MAP, SECRET, VOLUME_CLAIM, SERVICE, SERVICE_ACCOUNT)


class User(NamedTuple):
    id: ObjectId
    manifest: Json
    reference: Reference

    @property
    def label(self) -> str:
        return f"{self.id.kind}/{self.id.name}"


class Users:
    """Finds users within one cluster. `evaluations` are the owners that send their objects there."""

    def __init__(
        self, evaluations: list[Evaluation], outcomes: Mapping[ObjectId, Outcome], cluster: Cluster | None
    ) -> None:
        self.outcomes = outcomes
        self._evaluations = evaluations
        self._cluster = cluster
        self.sees_cluster = cluster is not None

    def declared(self, id: ObjectId) -> list[User]:
        return self._by_target.get(id, [])

    def live(self, id: ObjectId, kinds: Iterable[Kind] = _LISTED_KINDS) -> Iterator[User]:
        """The live users that the run does not render, and that nothing in the change is about to update."""
        if not self._cluster:
            return
        for kind in kinds:
            for own, manifest in self._listing(kind, id.namespace).items():
                settled = not any(map(self._changes, (own, *labelled_owners(manifest))))
                has_owner = dig(manifest, "metadata", "ownerReferences")
                has_ended = dig(manifest, "status", "phase") in ("Succeeded", "Failed")
                if settled and not (has_owner or has_ended) and own not in self.staying:
                    yield from (
                        User(own, manifest, reference) for reference in uses(manifest, own) if reference.target == id
                    )

    def workloads(self, namespace: str) -> Iterator[tuple[ObjectId, Json | None, Json | None]]:
        """Whatever runs pods in a namespace, as it is before the merge and after."""
        for id in {*self.staying, *self.outcomes}:
            if id.namespace == namespace and pod_spec_path(id.type):
                new = self.staying[id].content if id in self.staying else None
                yield id, self.outcomes[id].current if id in self.outcomes else new, new
        for kind in ROLLING if self._cluster else ():
            others = self._listing(kind, namespace).items()
            yield from ((id, live, live) for id, live in others if id not in self.staying and id not in self.outcomes)

    def owner_of(self, id: ObjectId) -> Owner | None:
        return next((e.owner for e in self._evaluations if id in e.placed and id in self.staying), None)

    @cached_property
    def rendered_releases(self) -> set[ObjectId]:
        return {evaluation.id for evaluation in self._evaluations if evaluation.is_complete}

    @cached_property
    def provision(self) -> Provision:
        """Against a cluster an object may have more than git gives it, such as a key that someone has added."""

        def after(id: ObjectId, rendered: RenderedObject) -> Json:
            outcome = self.outcomes.get(id)
            is_kept = outcome and outcome.action in (Action.UNCHANGED, Action.SKIPPED)
            stored = outcome and (outcome.current if is_kept else outcome.after)
            return merge_maps(stored, rendered.content) if stored and self._cluster else rendered.content

        hooks = {id: r for e in self._evaluations for id, r in e.placed.items() if r.part is not Part.MANIFEST}
        return Provision({id: after(id, r) for id, r in (hooks | self.staying).items()}, self.rendered_releases)

    @cached_property
    def staying(self) -> dict[ObjectId, RenderedObject]:
        placed = (
            pair
            for evaluation in self._evaluations
            for pair in evaluation.placed.items()
            if pair[1].part is Part.MANIFEST
        )
        spared = (o for o in self.outcomes.values() if o.action is Action.SKIPPED and o.current and not o.rendered)
        kept = {id: r for id, r in placed if id not in self.outcomes or self.outcomes[id].action is not Action.DELETED}
        return {outcome.id: RenderedObject(outcome.current or {}) for outcome in spared} | kept

    @cached_property
    def makers(self) -> list[RenderedObject]:
        """The objects that stay, and from which a controller may make others."""
        return list(filter(may_make_others, self.staying.values()))

    @cached_property
    def _by_target(self) -> dict[ObjectId, list[User]]:
        found: dict[ObjectId, list[User]] = {}
        for id, rendered in self.staying.items():
            for reference in uses(rendered.content, id):
                found.setdefault(reference.target, []).append(User(id, rendered.content, reference))
        return found

    def _changes(self, id: ObjectId) -> bool:
        return id in self.outcomes and self.outcomes[id].action in CHANGES and id.kind != "Kustomization"

    def _listing(self, kind: Kind, namespace: str) -> Mapping[ObjectId, Json]:
        assert self._cluster is not None
        with contextlib.suppress(ApiError):
            resource = self._cluster.resource(kind, None if kind in AUTOSCALERS else "v1")
            return self._cluster.select(resource, namespace) if resource else {}
        return {}


def with_in_use(outcome: Outcome, users: Users) -> Outcome:
    id = outcome.id
    if outcome.action is not Action.DELETED or id.type not in USED_KINDS:
        return outcome
    namespace = users.outcomes.get(NAMESPACE.id("", id.namespace))
    # Kubernetes makes the default ServiceAccount again, and an operator does so for what it makes.
    is_default_account = (id.type, id.name) == (SERVICE_ACCOUNT, "default")
    comes_back = is_default_account or any(is_made_by(maker, id) for maker in users.makers)
    if comes_back or (namespace and namespace.action is Action.DELETED):
        return outcome
    names = [user.label for user in (*users.declared(id), *users.live(id)) if _needs_it(user)]
    reason = f"it is deleted, but {listed(names)} still {'needs' if len(set(names)) == 1 else 'need'} it"
    return outcome.marked(Risk.IN_USE, reason) if names else outcome


def _needs_it(user: User) -> bool:
    annotations = mapping_at(user.manifest, "metadata", "annotations")
    # cert-manager issues the TLS Secret of an annotated Ingress again.
    is_issued = user.reference.path[:2] == ("spec", "tls") and any(
        key.startswith("cert-manager.io/") for key in annotations
    )
    return not (user.reference.optional or is_issued or user.reference.path[0] == "subjects")


def sought_for_risks(id: ObjectId, old: RenderedObject | None, new: RenderedObject | None) -> Sought:
    """Whatever may use an object that the change removes, or may have to restart when it changes."""
    if old is None:
        return Sought()
    if new:
        return Sought(mentioned=(id,) if id.type in (CONFIG_MAP, SECRET) else ())
    if id.type == CRD:
        return Sought(mentioned=(id._replace(name=defined_kind(old.content).name),))
    return Sought()
