"""From a diagnosis to a report: the one place where the words of `status` pass the sanitizer."""

import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

from kubectl_fluxdiff.model.objects import KUSTOMIZATION, OPERATOR_GROUP, OWNER_KINDS, ObjectId
from kubectl_fluxdiff.model.owner import Owner, ready_condition
from kubectl_fluxdiff.model.status_report import Fight, Landing, Pending, RootCause, StatusReport, Workload
from kubectl_fluxdiff.model.workloads import JOB
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.status.diagnosis import Diagnosis, Root
from kubectl_fluxdiff.status.landing import Followers
from kubectl_fluxdiff.status.naming import ancestors_of, gate_for, short, subjects_of
from kubectl_fluxdiff.status.objects import fails_before_attempt
from kubectl_fluxdiff.status.workloads import stopped_controllers, unready_workloads
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.trace.fields import is_suspended, ready_message, why_not_ready
from kubectl_fluxdiff.trace.messages import StatusSecrets, learn_inputs
from kubectl_fluxdiff.trace.reporting import file_of
from kubectl_fluxdiff.trace.workspace import ClusterWorkspace

# Each of these costs some requests and a build, and nobody reads further in an incident.
_MOST_IN_DETAIL = 10
_CHECKS_HEALTH = (
    "HealthCheckFailed",
    "Progressing",
    "InstallFailed",
    "UpgradeFailed",
    "RollbackSucceeded",
    "UninstallSucceeded",
)
_FLUX_WORDS = {
    **{kind: kind.lower() for kind in ("Kustomization", "HelmRelease")},
    "GitRepository": "source git",
    "OCIRepository": "source oci",
    "Bucket": "source bucket",
    "HelmRepository": "source helm",
    "HelmChart": "source chart",
    "ImageRepository": "image repository",
    "ImageUpdateAutomation": "image update",
}


def status_report(diagnosis: Diagnosis, namespace: str, followers: Followers | None) -> StatusReport:
    workspace, objects = diagnosis.workspace, diagnosis.objects
    roots, suspended, stopped = diagnosis.roots, diagnosis.suspended, stopped_controllers(workspace.cluster)
    if followers:
        pending = followers.pending
        roots = diagnosis.roots_of(pending.keys())
        suspended, stopped, lagging, fights = [], stopped if pending else [], {}, {}
    else:
        pending, lagging, fights = {}, diagnosis.lagging(), diagnosis.fights()
    named = [*suspended, *pending, *lagging, *chain(*fights), *(id for root in roots for id in root.waiting)]
    gate = gate_for(named, workspace)
    fighters = [workspace.chains.read(id) for id in set(chain(*fights))]
    learn_inputs([workspace.chains.tracer_of(own.id).owner(own.manifest or {}) for own in fighters], workspace)
    causes = _Causes(roots, workspace)

    def said(reasons: Mapping[ObjectId, str]) -> tuple[Pending, ...]:
        return tuple(Pending(gate.name(id), gate.message(reason)) for id, reason in reasons.items())

    landing = None
    if followers:
        commit = followers.commit
        doubt = "" if followers.sources else "no source in the cluster has it, or follows a repository that does"
        subject = subjects_of([commit.id], workspace.checkout).get(commit.id, "")
        landing = Landing(commit.id, gate.message(subject), len(followers.ids), said(pending), doubt)
    return StatusReport(
        workspace.cluster.connection.context,
        Counter(id.kind for id in objects.manifests),
        (*(_of_controller(own, gate) for own in stopped), *causes.reported()),
        tuple(map(gate.name, suspended)),
        said(lagging),
        tuple(Fight(tuple(map(gate.name, owners)), tuple(map(gate.name, ids))) for owners, ids in fights.items()),
        tuple(kind.name for kind in objects.forbidden),
        landing,
        tuple(map(gate.problem, objects.warnings(namespace))),
    )


def _of_controller(workload: Workload, gate: Gate) -> RootCause:
    id = workload.id
    events = tuple(replace(event, message=gate.message(event.message)) for event in workload.events)
    command = shlex.join(["kubectl", "-n", id.namespace, "describe", "deployment", id.name])
    return RootCause(id, "is a controller of Flux, and is down", command, workloads=(replace(workload, events=events),))


class _Causes:
    def __init__(self, roots: list[Root], workspace: ClusterWorkspace) -> None:
        self._roots = roots
        self._workspace = workspace
        speakers = [ObjectId.of(speaker) for root in roots if (speaker := _speaker(root))]
        self._secrets = StatusSecrets(ancestors_of(speakers, workspace.chains), workspace)
        self._subjects = subjects_of((_revision(root.entry.manifest) for root in roots), workspace.checkout)

    def reported(self) -> list[RootCause]:
        return parallel_map(
            lambda own: self._cause(own[1], is_detailed=own[0] < _MOST_IN_DETAIL), enumerate(self._roots)
        )

    def _cause(self, root: Root, *, is_detailed: bool) -> RootCause:
        workspace, gate, speaker = self._workspace, self._secrets.gate, _speaker(root) or {}
        id, manifest, ready = root.entry.id, root.entry.manifest, ready_condition(speaker)
        hide = partial(self._secrets.hide_in_status, link=speaker)
        is_paused = bool(manifest and is_suspended(manifest))
        workloads = []
        if manifest and is_detailed and why_not_ready(manifest) in _CHECKS_HEALTH and not Owner(manifest).cluster:
            for own in unready_workloads(manifest, workspace.cluster):
                events = (replace(e, subject=gate.text(e.subject), message=hide(e.message)) for e in own.events)
                workloads.append(Workload(gate.name(own.id), own.state, tuple(events)))
        has_file = is_detailed and speaker and workspace.checkout.is_git
        state = f"is in a cycle; {root.wait.cause}" if root.wait.cycle else root.wait.cause.removeprefix(f"{id} ")
        return RootCause(
            gate.name(id),
            gate.text(state),
            _command(root, gate, workloads),
            "" if is_paused or not manifest else text_at(ready, "reason"),
            "" if is_paused else text_at(ready, "lastTransitionTime"),
            "" if is_paused or root.wait.cycle else hide(text_at(ready, "message")),
            file_of(speaker, workspace) if has_file else "",
            gate.text(short(_revision(manifest))),
            gate.message(self._subjects.get(_revision(manifest), "")),
            gate.text(self._about_parent(speaker)),
            tuple(workloads),
            tuple(map(gate.name, root.waiting)),
        )

    def _about_parent(self, manifest: Json) -> str:
        parent = self._workspace.chains.manager_of(manifest)
        if parent is None or parent.manifest is None or parent.id == ObjectId.of(manifest):
            return ""
        is_stopped = why_not_ready(parent.manifest) not in (None, *_CHECKS_HEALTH)
        state = "suspended" if is_suspended(parent.manifest) else "not Ready" if is_stopped else ""
        return state and f"its parent {parent.id} is {state}, so a new spec from git does not reach it"


def _speaker(root: Root) -> Json | None:
    """The object whose status and file tell of the cause."""
    return root.entry.manifest or root.first_waiter


def _revision(manifest: Json | None) -> str:
    is_own = manifest and ObjectId.of(manifest).type == KUSTOMIZATION and not fails_before_attempt(manifest)
    return text_at(manifest, "status", "lastAttemptedRevision") if is_own else ""


def _command(root: Root, gate: Gate, workloads: list[Workload]) -> str:
    manifest = root.entry.manifest
    id = gate.name(ObjectId.of(_speaker(root) or {}))
    place, word = ["-n", id.namespace], _FLUX_WORDS.get(id.kind, "").split()
    reason, message = why_not_ready(manifest or {}), ready_message(manifest or {})
    if manifest and is_suspended(manifest):
        resume = ["kubectl", "annotate", id.kubectl_name, *place, f"{OPERATOR_GROUP}/reconcile-"]
        words = ["flux", "resume", *word, id.name, *place] if word else resume
    elif workloads:
        own = workloads[0].id
        is_crashing = "CrashLoopBackOff" in workloads[0].state or own.type == JOB
        words = [
            "kubectl",
            "logs" if is_crashing else "describe",
            own.kubectl_name,
            *["-n", own.namespace] * bool(own.namespace),
        ]
    elif manifest is None or root.wait.cycle:
        field = "spec.dependsOn" if root.entry.id.type == id.type else "spec"
        words = ["kubectl", "fluxdiff", "trace", id.kubectl_name, *place, "--field", field]
    elif "variable not set" in message:
        words = ["kubectl", "fluxdiff", "get", "vars", id.name, *place]
    elif id.type in OWNER_KINDS and OWNER_KINDS[id.type].words and reason not in _CHECKS_HEALTH[:2]:
        words = ["kubectl", "fluxdiff", "diff", OWNER_KINDS[id.type].words[-1], id.name, *place]
    else:
        words = (
            ["flux", "reconcile", *word, id.name, *place] if word else ["kubectl", "describe", id.kubectl_name, *place]
        )
    return shlex.join(words)
