"""Loads into the scratch server what a judgement needs, and dry-runs objects there as their controllers would.

One server serves all the clusters of a run in turn. Each turn sets the Namespaces and CRDs that it uses, and removes
the objects that it stored, so no cluster is judged by another's.
"""

import contextlib
import hashlib
import itertools
import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.adapters.scratch_server import CONCURRENCY, ScratchServer
from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.compare.normalise import without_undeclared
from kubectl_fluxdiff.compare.server.pending import PendingObjects
from kubectl_fluxdiff.compare.server.server_side import ApplyRequest, ServerSideApply
from kubectl_fluxdiff.compare.unknowns import desired_state
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, SECRET, Kind, ObjectId, defined_kind, version_of
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import Part, RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.states.scratch import findings
from kubectl_fluxdiff.states.scratch.findings import Finding
from kubectl_fluxdiff.states.scratch.policies import UNKNOWN_LABELS, Policy, failures
from kubectl_fluxdiff.states.scratch.stand_ins import StandIn
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, merge_maps, text_at, without
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import STAND_IN

T = TypeVar("T")
R = TypeVar("R")

_APPLY, _MERGE = "application/apply-patch+yaml", "application/merge-patch+json"
_NAMESPACES = Resource(NAMESPACE, "v1", "namespaces", False)
_CRDS = Resource(CRD, "v1", "customresourcedefinitions", False)
_CLAIM = Kind("", "PersistentVolumeClaim")
# Once stored, an object of these groups would change what the server does, or make it call some address.
_CONFIGURE_THE_SERVER = frozenset(
    ("admissionregistration.k8s.io", "apiregistration.k8s.io", "flowcontrol.apiserver.k8s.io", CRD.group)
)
_NEVER_STORED = (NAMESPACE, Kind("networking.k8s.io", "ServiceCIDR"), Kind("networking.k8s.io", "IPAddress"))
_PROBE = "fluxdiff-probe"
_PROBE_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": _PROBE, "namespace": _PROBE},
    "spec": {"hostPID": True, "containers": [{"name": _PROBE, "image": _PROBE}]},
}


@record
class Side:
    """An object at the base or in the merge, with all that the server consults there to admit it."""

    subject: StandIn
    owner: Owner
    namespace: StandIn | None = None
    """None if the checkout does not declare it."""
    crd: Json | None = None
    policies: tuple[Policy, ...] = ()


@record
class Trial:
    evaluation: Evaluation
    new: Side
    old: Side | None = None
    part: Part = Part.MANIFEST
    is_update: bool = False
    """The new form is applied over the old. If not, the old only tells which faults the base has too."""


@record
class Verdict:
    findings: tuple[Finding, ...] = ()
    is_replaced: bool = False
    """The server refuses the update, and force deletes the object and creates it again."""
    notes: tuple[str, ...] = ()
    is_lost: bool = False


class ScratchCluster:
    def __init__(self, server: ScratchServer) -> None:
        self.release = server.release
        self._server = server
        self._turn = threading.Lock()
        self._verdicts: dict[str, Verdict | None] = {}
        self._namespaces: dict[str, Json] = {}
        self._crds: dict[str, Json] = {}
        self._policies: set[str] = set()
        self._probes = itertools.count()

    def judge(self, trials: Sequence[Trial]) -> list[Verdict | None]:
        """Judge the objects of one cluster. None stands for an object that the server could not judge."""
        keys = list(map(_key, trials))
        with self._turn:
            if unseen := {key: trial for key, trial in zip(keys, trials, strict=True) if key not in self._verdicts}:
                self._judge(unseen)
        return [self._verdicts[key] for key in keys]

    def _judge(self, trials: Mapping[str, Trial]) -> None:
        sides = [side for trial in trials.values() for side in (trial.old, trial.new) if side]
        await_policies = self._load_policies(policy for side in sides for policy in side.policies)
        # A Namespace or a CRD is judged before its new form is in force, which is also the order of Flux's stages.
        first = {key: trial for key, trial in trials.items() if trial.new.subject.id.type in (CRD, NAMESPACE)}
        for stage in (first, {key: trial for key, trial in trials.items() if key not in first}):
            olds = {key: trial for key, trial in stage.items() if trial.old}
            cluster = self._set_up([trial.old for trial in olds.values() if trial.old], keep_objects=False)
            await_policies()
            pasts = dict(zip(olds, _each(partial(self._apply_old, cluster), olds.values()), strict=True))
            for trial in stage.values():
                if trial.new.subject.id.type == CRD and not trial.old:
                    self._undefine(trial.new.subject.id.name)
            cluster = self._set_up([trial.new for trial in stage.values()], keep_objects=True)
            server = ServerSideApply(cluster, PendingObjects(()), exhaustive=True)
            tasks = [partial(self._try, server, trial, *pasts.get(key, (None, []))) for key, trial in stage.items()]
            self._verdicts.update(zip(stage, _each(lambda task: task(), tasks), strict=True))
            if stage is not first:
                _each(partial(self._remove, cluster), [live for live, _ in pasts.values() if live])

    def _apply_old(self, cluster: Cluster, trial: Trial) -> tuple[Json | None, list[Finding]]:
        """Return the object as its controller left it, if it is stored, and what the server says of it."""
        old = trial.old
        assert old is not None
        manifest, id = _as_sent(old), old.subject.id
        resource = _resource(cluster, old)
        if resource is None:
            return None, []
        if id.type == CRD and not old.policies and self._define(old.subject.manifest, keep_objects=False):
            return manifest, []
        stores = trial.is_update and _can_store(old, trial.new)
        if stores:
            # No controller is there to remove a finalizer.
            manifest["metadata"].pop("finalizers", None)
        try:
            live, warnings = self._apply(resource, manifest, old.owner.field_manager, dry_run=not stores)
            if stores and id.type == _CLAIM:
                # Only a bound claim may grow.
                status = {"phase": "Bound", "capacity": dig(live, "spec", "resources", "requests")}
                url = f"{resource.path(id.namespace, id.name)}/status"
                live = self._server.send("PATCH", url, {"status": status}, _MERGE).document
            if id.type == CRD and self._define(old.subject.manifest, keep_objects=False):
                stores = True
        except ApiError as error:
            return None, findings.refusals(error.message, id.type, (), by_helm=False) or []
        return live if stores else None, [*findings.warnings(warnings, ()), *self._by_policies(resource, old)]

    def _try(self, server: ServerSideApply, trial: Trial, live: Json | None, before: list[Finding]) -> Verdict | None:
        new, evaluation = trial.new, trial.evaluation
        id, resource = new.subject.id, _resource(server.cluster, new)
        if resource is None:
            return None
        rendered = RenderedObject(new.subject.manifest, part=trial.part)
        stored = RenderedObject(trial.old.subject.manifest) if trial.old and live else None
        request = ApplyRequest(id, rendered, live, new.owner, {}, evaluation.id, stored)
        # Against a cluster, Helm's other parts are compared with its record, or made long before they are used.
        is_plain = trial.part is not Part.MANIFEST or not live
        try:
            outcome = (
                server.predict(request) if is_plain else applier_of(evaluation).on_server(evaluation, server, request)
            )
        except ApiError:
            return None
        placeholders = (*new.subject.placeholders, *(trial.old.subject.placeholders if trial.old and live else ()))
        if outcome.action is Action.REPLACED:
            # We do not learn which field was refused, so it may have been a placeholder.
            return None if placeholders else Verdict(is_replaced=True)
        if outcome.action is Action.FAILED:
            by_helm = not new.owner.normalises
            found = findings.refusals(outcome.said_by_server, id.type, placeholders, by_helm=by_helm)
            if found is None:
                return None
            return Verdict(tuple(findings.new_since(before, found)), notes=outcome.notes, is_lost=outcome.is_lost)
        # The server would warn of a Secret's placeholders, and of the formats in nearly every generated CRD.
        warnings = findings.warnings(() if id.type in (SECRET, CRD) else outcome.server_warnings, placeholders)
        return Verdict(tuple(findings.new_since(before, [*warnings, *self._by_policies(resource, new)])))

    def _by_policies(self, resource: Resource, side: Side) -> list[Finding]:
        if not side.policies:
            return []
        groups = [policy.group for policy in side.policies]
        try:
            _, warnings = self._apply(resource, _as_sent(side), side.owner.field_manager, dry_run=True, groups=groups)
        except ApiError:
            return []
        return list(dict.fromkeys(failures(warnings, side.policies)))

    def _set_up(self, sides: Sequence[Side], *, keep_objects: bool) -> Cluster:
        """Put in force the Namespaces and CRDs that `sides` name, and return a view that has them."""
        crds = {text_at(side.crd, "metadata", "name"): side.crd for side in sides if side.crd}
        _each(partial(self._define, keep_objects=keep_objects), crds.values())
        namespaces = {side.subject.id.namespace: side.namespace for side in sides if side.subject.id.namespace}
        if any(_each(lambda entry: self._set_namespace(*entry), namespaces.items())):
            self._await_namespaces()
        return self._server.cluster()

    def _set_namespace(self, name: str, declared: StandIn | None) -> bool:
        """Return whether anything changed."""
        metadata: Json = {"name": name, "labels": {UNKNOWN_LABELS: ""}}
        forms = [metadata]
        if declared:
            own = {key: mapping_at(declared.manifest, "metadata", key) for key in ("labels", "annotations")}
            forms.insert(0, merge_maps(own, metadata) if declared.placeholders else metadata | own)
        if self._namespaces.get(name) == forms[0]:
            return False
        self._namespaces[name] = forms[0]
        for form in forms:
            with contextlib.suppress(ApiError):
                self._apply(_NAMESPACES, {"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": form})
                break
        return True

    def _await_namespaces(self) -> None:
        """Admission reads Namespaces from a cache, which has every earlier write once it shows a later one."""
        version = f"v1.{next(self._probes) % 2}"
        labels = {"pod-security.kubernetes.io/warn": "baseline", "pod-security.kubernetes.io/warn-version": version}
        metadata = {"name": _PROBE, "labels": labels}
        self._apply(_NAMESPACES, {"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": metadata})
        self._server.wait_for(lambda: f"baseline:{version}" in self._probe(), "a Namespace did not come into force")

    def _probe(self, *groups: str) -> str:
        with contextlib.suppress(ApiError):
            pods = Resource(Kind("", "Pod"), "v1", "pods", True)
            return " ".join(self._apply(pods, _PROBE_POD, dry_run=True, groups=groups)[1])
        return ""

    def _load_policies(self, policies: Iterable[Policy]) -> Callable[[], None]:
        """Return a function that waits until they are in force. The server looks for new ones once a second."""
        new = {policy.group: policy for policy in policies if policy.group not in self._policies}
        self._policies.update(new)
        if not any(_each(self._load_policy, new.values())):
            return lambda: None
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}
        name = NAMESPACE.id("", f"{_PROBE}-{len(self._policies)}")
        last = Policy((name, name), spec, {})
        self._load_policy(last)
        self._await_namespaces()
        failure = "an admission policy did not come into force"
        return partial(self._server.wait_for, lambda: last.group in self._probe(last.group), failure)

    def _load_policy(self, policy: Policy) -> bool:
        """A server before 1.30 has no policies, and any server refuses one whose expressions do not compile."""
        plurals = ("validatingadmissionpolicies", "validatingadmissionpolicybindings")
        try:
            for manifest, plural in zip(policy.manifests(), plurals, strict=True):
                self._apply(Resource(ObjectId.of(manifest).type, "v1", plural, False), manifest)
        except ApiError:
            return False
        return True

    def _define(self, crd: Json, *, keep_objects: bool) -> bool:
        """Put a CRD in force, unless the server refuses it. Without `keep_objects`, any earlier form is forgotten."""
        form = _servable(crd)
        name = form["metadata"]["name"]
        if self._crds.get(name) == form:
            return True
        for other, loaded in list(self._crds.items()):
            if defined_kind(loaded) == defined_kind(form) if other != name else not keep_objects:
                self._undefine(other)
        try:
            self._apply(_CRDS, form)
        except ApiError:
            # The server may refuse it only as an update of another form.
            return self._undefine(name) and self._define(crd, keep_objects=False)
        self._crds[name] = form
        self._server.wait_for(partial(self._is_settled, form), "a CRD did not come into force")
        return True

    def _is_settled(self, form: Json) -> bool:
        """Whether discovery shows this very form of a CRD, or never will."""
        spec = form["spec"]
        served = [version["name"] for version in spec["versions"] if version.get("served")]
        with contextlib.suppress(ApiError):
            lists = [self._server.send("GET", f"/apis/{spec['group']}/{version}").document for version in served]
            marks = [[row.get("categories") for row in mappings_at(own, "resources")] for own in lists]
            if all(spec["names"]["categories"] in own for own in marks):
                return True
        stored = self._server.send("GET", _CRDS.path("", form["metadata"]["name"])).document
        conditions = {(c.get("type"), c.get("status")) for c in mappings_at(stored, "status", "conditions")}
        return ("NamesAccepted", "False") in conditions

    def _undefine(self, name: str) -> bool:
        """Return whether there was such a CRD."""
        if self._crds.pop(name, None) is None:
            return False
        self._server.send("DELETE", _CRDS.path("", name))
        self._server.wait_for(partial(self._is_gone, _CRDS.path("", name)), "a CRD was not deleted")
        return True

    def _is_gone(self, url: str) -> bool:
        try:
            self._server.send("GET", url)
        except ApiError as error:
            return error.status == 404
        return False

    def _remove(self, cluster: Cluster, live: Json) -> None:
        id = ObjectId.of(live)
        with contextlib.suppress(ApiError):
            if resource := cluster.resource_of(live) or cluster.resource(id.type):
                options = "gracePeriodSeconds=0&propagationPolicy=Background"
                self._server.send("DELETE", f"{resource.path(id.namespace, id.name)}?{options}")

    def _apply(
        self,
        resource: Resource,
        manifest: Json,
        manager: str = "",
        *,
        dry_run: bool = False,
        groups: Sequence[str] = (),
    ) -> tuple[Json, tuple[str, ...]]:
        id = ObjectId.of(manifest)
        query = f"force=true&fieldManager={manager or 'fluxdiff'}{'&dryRun=All' * dry_run}"
        return self._server.send("PATCH", f"{resource.path(id.namespace, id.name)}?{query}", manifest, _APPLY, groups)


def _each(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return parallel_map(function, items, CONCURRENCY)


def _key(trial: Trial) -> str:
    """Clusters that share an application have the same trials, which are then run once."""
    sides = [s and (s.subject, s.owner.field_manager, s.namespace, s.crd, s.policies) for s in (trial.old, trial.new)]
    manifest, owner = trial.new.subject.manifest, trial.new.owner
    operation = trial.evaluation.rendering and trial.evaluation.rendering.operation
    manner = (owner.id, owner.forces(manifest, manifest), owner.ignore_rules, operation, trial.part, trial.is_update)
    return hashlib.sha256(ascii((sides, manner)).encode()).hexdigest()


def _as_sent(side: Side) -> Json:
    rendered = RenderedObject(side.subject.manifest)
    return desired_state(without_undeclared(rendered)[0] if side.owner.normalises else rendered)


def _resource(cluster: Cluster, side: Side) -> Resource | None:
    try:
        return cluster.resource_of(side.subject.manifest)
    except ApiError:
        return None


def _can_store(old: Side, new: Side) -> bool:
    id = old.subject.id
    if id.group in _CONFIGURE_THE_SERVER or id.type in _NEVER_STORED or STAND_IN in id.name + id.namespace:
        return False
    if builtin_versions(id.type):
        return id == new.subject.id
    # With no webhook to convert it, an object survives only in the version that the server stores.
    versions = {version_of(side.subject.manifest) for side in (old, new)}
    for crd in (old.crd, new.crd):
        if dig(crd, "spec", "conversion", "strategy") == "Webhook":
            versions.update(text_at(v, "name") for v in mappings_at(crd, "spec", "versions") if v.get("storage"))
    return len(versions) == 1 and id == new.subject.id


def _servable(crd: Json) -> Json:
    """A CRD with no conversion webhook, and with a category that tells this form from any other in discovery."""
    spec = without(mapping_at(crd, "spec"), "conversion")
    digest = hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:20]
    spec["names"] = without(mapping_at(spec, "names"), "shortNames") | {"categories": [f"c{digest}"]}
    # The server asks for this annotation in the groups of Kubernetes itself.
    metadata = {"name": text_at(crd, "metadata", "name"), "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    return {"apiVersion": f"{CRD.group}/v1", "kind": CRD.name, "metadata": metadata, "spec": spec}
