"""From two clusters and their pairs of objects to a report. Everything in it has passed the gate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.compare.clusters import Key, Pair, Side
from kubectl_fluxdiff.engine.outcome import Explained, OldSide
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId
from kubectl_fluxdiff.model.problems import Problem, by_cause, said_once
from kubectl_fluxdiff.model.report import (
    Action,
    ComparisonReport,
    KustomizationReport,
    ObjectReport,
    Unrendered,
    VersionDifference,
)
from kubectl_fluxdiff.model.versions import Versioned, changed_images, chart_of
from kubectl_fluxdiff.report.objects import object_report, secrets_in
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import shown_id, twin_pair
from kubectl_fluxdiff.support.documents import Json


def comparison_report(first: Side, second: Side, pairs: Sequence[Pair], secrets: KnownSecrets) -> ComparisonReport:
    sides = (first, second)
    # All secrets are registered before any text passes the gate, so that the order of the objects does not matter.
    for pair in pairs:
        secrets.learn(secrets_in(pair.outcome, OldSide(), secrets))
    gate = Gate(secrets, (e.rendering for side in sides for e in side.snapshot.evaluations.values() if e.rendering))
    sections: dict[tuple[ObjectId, str], list[ObjectReport]] = {}
    entries: dict[Key, ObjectReport] = {}
    for pair in pairs:
        side, held = (second, pair.second) if pair.second else (first, pair.first)
        assert held is not None
        entries[pair.key] = _entry(pair, held.evaluation, gate)
        head = gate.name(side.snapshot.head_of(held.evaluation).owner.shown_id)
        remote = pair.key.remote and gate.text(f"kubeConfig {pair.key.remote}")
        sections.setdefault((head, remote), []).append(entries[pair.key])
    unrendered = tuple(
        Unrendered(gate.name(evaluation.owner.shown_id), side.folder, gate.message(_why_unrendered(evaluation)))
        for side in sides
        for evaluation in side.snapshot.selected
        if evaluation.id in side.unrendered
    )
    rendered = {id for side in sides for id in side.snapshot.evaluations}
    releases = (pair for pair in pairs if pair.first and pair.second and pair.key.id.type == HELM_RELEASE)
    return ComparisonReport(
        tuple(KustomizationReport(id, "", tuple(own), cluster=at) for (id, at), own in sorted(sections.items())),
        tuple(said_once(gate.problem(problem) for side in sides for problem in _problems(side))),
        clusters=(first.folder, second.folder),
        versions=tuple(dict.fromkeys(_versions(first, second, entries, gate))),
        unrendered=unrendered,
        releases_by_spec=sum(pair.key.id not in rendered for pair in releases),
    )


def _entry(pair: Pair, evaluation: Evaluation, gate: Gate) -> ObjectReport:
    old = [pair.first.rendered] if pair.first else []
    explained = Explained(pair.outcome, OldSide(tuple(old)))
    entry, _ = object_report(applier_of(evaluation).as_reported(evaluation, explained, gate.secrets), (), gate)
    if old and (shown := shown_id(old[0])) != old[0].id:
        entry = replace(entry, id=entry.id._replace(name=shown.name, namespace=entry.id.namespace and shown.namespace))
    if not (sealed := pair.outcome.reencrypted_keys):
        return entry
    # Two ciphertexts say nothing of their values.
    if entry.changes and all(str(change.path[-1]) in sealed for change in entry.changes):
        reason = "the values are encrypted; --decrypt compares them"
        return replace(entry, action=Action.SKIPPED, message=reason, before=None, after=None, changes=())
    note = "some encrypted values may be the same; --decrypt compares them"
    return replace(entry, message="; ".join(filter(None, (entry.message, note))))


def _why_unrendered(evaluation: Evaluation) -> str:
    return evaluation.skip_reason or (evaluation.rendering and evaluation.rendering.gap) or "it was not rendered"


def _problems(side: Side) -> Iterator[Problem]:
    snapshot = side.snapshot
    yield from (replace(problem, cluster=side.folder) for problem in snapshot.problems)
    for evaluation in (evaluation for evaluation in snapshot.selected if not evaluation.skip_reason):
        head = snapshot.head_of(evaluation).owner.shown_id
        for problem in map(snapshot.located, by_cause(evaluation.problems)):
            yield replace(problem, cluster=side.folder, kustomization=head.key, owner_kind=head.kind)


def _versions(first: Side, second: Side, entries: dict[Key, ObjectReport], gate: Gate) -> Iterator[VersionDifference]:
    def chart(side: Side, key: Key) -> Versioned:
        def find(id: ObjectId) -> Json | None:
            # An entry's manifests also hide what is secret on the other side.
            entry, held = entries.get(key._replace(id=id)), side.objects.get(key._replace(id=id))
            shown = entry and (entry.before if side is first else entry.after)
            return shown or (twin_pair(held.rendered)[1] if held else None)

        asked, evaluation = chart_of(find(key.id), find), side.snapshot.evaluations.get(key.id)
        asked = asked._replace(name=gate.text(asked.name))
        operation = evaluation.rendering.operation if evaluation and evaluation.rendering else None
        if operation and operation.new_version and HIDDEN not in asked.version:
            return Versioned(asked.name or gate.text(operation.chart), gate.text(operation.new_version))
        return asked

    for key, entry in entries.items():
        if key.id.type == HELM_RELEASE and key in first.objects and key in second.objects:
            old, new = chart(first, key), chart(second, key)
            # Equal secrets are hidden alike, but one that is secret on a single side may be the same as the other.
            is_doubtful = (HIDDEN in old.version) != (HIDDEN in new.version)
            if old.name and new.name and old != new and not is_doubtful:
                yield _difference("chart", entry.id, old, new)
    for entry in entries.values():
        yield from (_difference("image", entry.id, *images) for images in changed_images(entry.before, entry.after))


def _difference(type: str, id: ObjectId, old: Versioned, new: Versioned) -> VersionDifference:
    if old.name == new.name:
        return VersionDifference(type, id, new.name, old.version, new.version)
    return VersionDifference(type, id, new.short_name, *(":".join(filter(None, side)) for side in (old, new)))
