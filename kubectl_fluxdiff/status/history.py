"""A timeline of what Flux applied and what failed, from its objects' status, Helm's records and events."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from kubectl_fluxdiff.adapters.cluster import WELL_KNOWN, Cluster
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.model.objects import HELM_RELEASE, OWNER_KINDS, SECRET, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import Row
from kubectl_fluxdiff.status.naming import ancestors_of, gate_for, short, subjects_of
from kubectl_fluxdiff.status.objects import FluxObjects
from kubectl_fluxdiff.status.workloads import event_of, events_with
from kubectl_fluxdiff.support.documents import Json, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.trace.fields import referenced
from kubectl_fluxdiff.trace.messages import StatusSecrets
from kubectl_fluxdiff.trace.workspace import ClusterWorkspace

_RESULTS = {
    "ReconciliationSucceeded": "applied",
    "deployed": "applied",
    "superseded": "applied",
    "NewArtifact": "fetched",
}

_OWN_WORDS = re.compile(r"revision \d+( \([a-z-]+\))?")


class _Entry(NamedTuple):
    time: str
    id: ObjectId
    result: str
    revision: str = ""
    message: str = ""
    until: str = ""
    """When Flux last did the same again. It then overwrote the revision, so that at `time` may have been earlier."""


def history_rows(
    workspace: ClusterWorkspace, namespace: str, since: datetime | None
) -> tuple[list[Row], list[Problem]]:
    cluster = workspace.cluster
    objects = FluxObjects.read(cluster, namespace)
    problems = objects.warnings(namespace)

    def attempt(what: str, read: Callable[[], list[Json]]) -> list[Json]:
        try:
            return read()
        except ApiError as error:
            problems.append(Problem.aside(f"{what} could not be read, and are left out: {error.message}"))
            return []

    releases = {id: HelmRelease(own) for id, own in objects.manifests.items() if id.type == HELM_RELEASE}
    records = attempt("Helm's records", lambda: helm_records(cluster, namespace)) if releases else []
    selectors = ("type=Warning", "reason=NewArtifact")
    events = attempt("events", lambda: [event for own in selectors for event in events_with(cluster, namespace, own)])
    entries = [entry for id, own in objects.manifests.items() for entry in _of_status(id, own)]
    entries += _of_records(releases, records)
    entries += _of_events(events, objects)
    entries += list(_returns(entries))
    start = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if since else ""
    entries = sorted(entry for entry in entries if entry.time >= start)
    return _rows(entries, objects, workspace), problems


def helm_records(cluster: Cluster, namespace: str) -> list[Json]:
    """The metadata of the Secrets in which Helm keeps its releases."""
    return list(cluster.select_metadata(WELL_KNOWN[SECRET], namespace, "owner=helm").values())


def _of_status(id: ObjectId, manifest: Json) -> Iterator[_Entry]:
    for own in mappings_at(manifest, "status", "history"):
        if id.type == HELM_RELEASE:
            what = f"revision {own.get('version')}" + (f" ({own['action']})" if own.get("action") else "")
            yield _Entry(
                text_at(own, "lastDeployed"), id, _result(text_at(own, "status")), text_at(own, "chartVersion"), what
            )
        else:
            revision = text_at(own, "metadata", "originRevision") or text_at(own, "metadata", "revision")
            result = _result(text_at(own, "lastReconciledStatus"))
            first, last = (text_at(own, f"{end}Reconciled") for end in ("first", "last"))
            yield _Entry(first, id, result, revision, until=last if last > first else "")


def _returns(entries: list[_Entry]) -> Iterator[_Entry]:
    """Flux keeps one entry for equal objects, even if it came back to them after a failure or by a revert."""
    times: dict[ObjectId, list[str]] = {}
    for entry in entries:
        times.setdefault(entry.id, []).append(entry.time)
    for entry in entries:
        if any(entry.time < time <= entry.until for time in times[entry.id]):
            yield entry._replace(time=entry.until, until="")


def _of_records(releases: Mapping[ObjectId, HelmRelease], records: list[Json]) -> Iterator[_Entry]:
    """Helm keeps more revisions than a HelmRelease's status does."""
    by_name = {(release.storage_namespace, release.release_name): release for release in releases.values()}
    for record in records:
        labels = mapping_at(record, "metadata", "labels")
        if release := by_name.get((ObjectId.of(record).namespace, text_at(labels, "name"))):
            known = {str(own.get("version")) for own in mappings_at(release.manifest, "status", "history")}
            if (version := text_at(labels, "version")) not in known:
                time = text_at(record, "metadata", "creationTimestamp")
                yield _Entry(time, release.id, _result(text_at(labels, "status")), "", f"revision {version}")


def _of_events(events: list[Json], objects: FluxObjects) -> Iterator[_Entry]:
    for event in events:
        about, own = mapping_at(event, "involvedObject"), event_of(event)
        if (id := referenced(about, text_at(about, "namespace"))) in objects.manifests:
            annotations = mapping_at(event, "metadata", "annotations")
            revision = text_at(annotations, f"{id.group}/revision")
            yield _Entry(
                own.time, id, _result(own.reason), revision, "" if revision and own.reason in _RESULTS else own.message
            )


def _result(word: str) -> str:
    return _RESULTS.get(word, word)


def _rows(entries: list[_Entry], objects: FluxObjects, workspace: ClusterWorkspace) -> list[Row]:
    chains = workspace.chains
    gate = gate_for({entry.id for entry in entries}, workspace)
    speakers = {entry.id for entry in entries if entry.message and not _OWN_WORDS.fullmatch(entry.message)}
    secrets = StatusSecrets(ancestors_of(speakers, chains), workspace)
    subjects = subjects_of({entry.revision for entry in entries}, workspace.checkout)

    @cache
    def has_had_secrets(id: ObjectId) -> bool:
        """An old message may hold a value that has been rotated since, and that nothing knows any more."""
        links = ancestors_of([id], chains)
        return any(
            link.manifest is None or chains.tracer_of(link.id).owner(link.manifest).handles_secrets for link in links
        )

    def row(entry: _Entry) -> Row:
        id, manifest, message = gate.name(entry.id), objects.manifests[entry.id], entry.message
        if message and not _OWN_WORDS.fullmatch(message):
            is_doubtful = entry.id.type in OWNER_KINDS and has_had_secrets(entry.id)
            message = secrets.hidden(message, manifest, may_echo_unknown=is_doubtful)
        cells = {
            "time": entry.time,
            "namespace": id.namespace,
            "kind": id.kind,
            "name": id.name,
            "result": entry.result,
        }
        cells["revision"] = gate.text(short(entry.revision))
        said = " ".join(message.split()) or gate.message(subjects.get(entry.revision, ""))
        cells["message"] = f"{said} (or an earlier revision with the same objects)".lstrip() if entry.until else said
        return Row(id.kubectl_name, cells, id, labels=mapping_at(manifest, "metadata", "labels"))

    return list(map(row, entries))
