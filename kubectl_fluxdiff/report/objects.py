"""From an outcome to its entry in a report: the one place where a diff's content passes the sanitizer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.engine.outcome import Explained, OldSide, Outcome
from kubectl_fluxdiff.model.objects import SECRET, SECRET_FIELDS, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action, ObjectReport
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.content import Evidence, Place, mask_pair, place_of, secret_lines
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.placeholders import secret_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import hidden_values, leaf_text, shown_id, twin_pair
from kubectl_fluxdiff.support.documents import Json, leaves, mapping_at
from kubectl_fluxdiff.support.unknown import Unknown

_UNEXPLAINED = "no revision that Flux applied explains them"


def secrets_in(outcome: Outcome, old_side: OldSide, known: KnownSecrets) -> Iterator[str]:
    """The secret values that other text about this object may repeat: its own annotations, or the server's refusal."""
    sides = (*outcome.sent, outcome.current) if outcome.has_server_words else (outcome.before, outcome.after)
    manifests = list(filter(None, sides))
    if outcome.id.type == SECRET:
        for manifest in manifests:
            yield from secret_values(manifest).values()
    if outcome.has_server_words:
        evidence = _evidence(outcome, old_side, known)
        yield from (value for twin in evidence.twins for value in hidden_values(*twin))
        for manifest in manifests:
            yield from secret_lines(manifest, evidence)
            fields = SECRET_FIELDS if outcome.id.type == SECRET else ()
            yield from (leaf_text(value) for field in fields for _, value in leaves(manifest.get(field, {})))


def object_report(
    explained: Explained, siblings: Sequence[RenderedObject], gate: Gate
) -> tuple[ObjectReport, list[Problem]]:
    """`siblings` are the objects that its owner renders now."""
    outcome, old_side = explained.outcome, explained.old_side
    id = _shown_id(outcome, old_side, siblings, gate)
    before = after = None
    notes = [gate.message(note.replace(outcome.id.name, id.name)) for note in outcome.notes]
    if outcome.before or outcome.after:
        evidence = _evidence(outcome, old_side, gate.secrets)
        before, after = mask_pair(outcome.before, outcome.after, evidence)
        if old_side.unproven and before != mask_pair(outcome.before, outcome.after, evidence.trusting())[0]:
            notes.append(f"old values are hidden, since {old_side.doubt or _UNEXPLAINED}")
    changes = tuple(field_changes(before, after)) if before and after else ()
    if before and after and id.type == SECRET:
        notes[:0] = _key_changes(before, after, outcome.reencrypted_keys)
    if outcome.action is Action.CONFIGURED and outcome.rendered and outcome.rendered.provisional_name:
        notes.append("new content gets a new hashed name: Flux then creates that, prunes this, and rolls out its users")
    if outcome.action is Action.CONFIGURED and not (changes or notes or explained.chart_labels):
        notes.append("hidden values changed")
    if outcome.said_by_server:
        notes.append(gate.server_message(outcome.said_by_server.replace(outcome.id.name, id.name)))
    report = ObjectReport(
        id,
        outcome.api_version,
        outcome.action,
        "; ".join(notes),
        before,
        after,
        changes,
        outcome.caveats,
        explained.helm_release and gate.text(explained.helm_release),
        gate.message(explained.chart_labels),
        outcome.held_up,
        tuple((risk, gate.message(reason.replace(outcome.id.name, id.name))) for risk, reason in outcome.risks),
        explained.cause,
        gate.message(explained.drifted_by),
    )
    said = (gate.server_message(text.replace(outcome.id.name, id.name)) for text in outcome.server_warnings)
    warnings = (*outcome.warnings, *(f"the server warns: {text}" for text in said))
    errors = [Problem.error(f"{id}: {error}") for error in outcome.errors]
    return report, [
        *errors,
        *(replace(fault, message=f"{id}: {fault.message}") for fault in outcome.faults),
        *(Problem("warning", f"{id}: {warning}", about=f"{id}: ") for warning in warnings),
    ]


def _shown_id(outcome: Outcome, old_side: OldSide, siblings: Sequence[RenderedObject], gate: Gate) -> ObjectId:
    id = outcome.id
    if rendered := outcome.rendered or next(iter(old_side.renderings), None):
        shown = shown_id(rendered)
        return id._replace(name=shown.name or id.name, namespace=id.namespace and (shown.namespace or id.namespace))
    # A name made from a secret that has since been rotated matches no value that we know, but still fits its pattern.
    masked = (shown_id(sibling).name for sibling in siblings if sibling.masked and sibling.id.type == id.type)
    alike = (name for name in masked if HIDDEN in name and fnmatchcase(id.name, name.replace(HIDDEN, "*")))
    return gate.name(id._replace(name=next(alike, id.name)))


def _evidence(outcome: Outcome, old_side: OldSide, known: KnownSecrets) -> Evidence:
    renderings = [*filter(None, [outcome.rendered]), *old_side.renderings]
    places = outcome.secret_places.union(*map(_unknown_places, old_side.renderings))
    return Evidence([twin_pair(rendered) for rendered in renderings], known, places, old_side.proven, old_side.unproven)


def _unknown_places(earlier: RenderedObject) -> set[Place]:
    """The places where the cluster holds a value that we could not render, and so cannot prove public."""
    found = leaves(earlier.content) if earlier.has_unknowns else ()
    return {place_of(earlier.content, path) for path, leaf in found if isinstance(leaf, Unknown)}


def _key_changes(before: Json, after: Json, reencrypted: frozenset[str]) -> list[str]:
    old, new = mapping_at(before, "data"), mapping_at(after, "data")
    groups = {
        "changed": [key for key in new if key in old and old[key] != new[key] and key not in reencrypted],
        "added": new.keys() - old.keys(),
        "removed": old.keys() - new.keys(),
    }
    parts = [f"{', '.join(sorted(keys))} {verb}" for verb, keys in groups.items() if keys]
    values = "values" if sum(map(len, groups.values())) > 1 else "value"
    return [f"{', '.join(parts)}, {values} hidden"] if parts else []
