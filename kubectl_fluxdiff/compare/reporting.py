"""From outcomes to a report: the one place where a diff's content passes the sanitizer."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.documents import Json, leaves, mapping_at
from kubectl_fluxdiff.model.objects import SECRET, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Unknown
from kubectl_fluxdiff.report import Action, ObjectReport
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.masking import Evidence, Place, mask_pair, place_of, secret_lines
from kubectl_fluxdiff.sanitizer.placeholders import SECRET_FIELDS, secret_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets, elide_dumped_fields
from kubectl_fluxdiff.sanitizer.twins import hidden_values, leaf_text, shown_id, twin_pair


@dataclass(frozen=True)
class Exposure:
    """How secrets may have reached the objects of one Kustomization or release."""

    values: frozenset[str] = frozenset()
    in_any_field: bool = False
    """What is in the cluster may hold secret values in fields that no rendering tells us of."""
    without_history: bool = False
    """And so may any text that the checkout replaces: git lacks the revision that Flux decrypted and applied."""
    masked_ids: tuple[ObjectId, ...] = ()
    """Of the objects whose names hold a secret."""

    @cached_property
    def known(self) -> KnownSecrets:
        return KnownSecrets(self.values)


def sanitize(outcome: Outcome, exposure: Exposure) -> tuple[ObjectReport, list[Problem]]:
    id = _shown_id(outcome, exposure)
    before = after = None
    notes = list(outcome.notes)
    if outcome.before or outcome.after:
        before, after = mask_pair(outcome.before, outcome.after, _evidence(outcome, exposure))
    changes = tuple(field_changes(before, after)) if before and after else ()
    if exposure.without_history and any(HIDDEN in str(change.old) for change in changes):
        notes.append("old values are hidden, since git lacks the applied revision to tell which were encrypted")
    if before and after and id.type == SECRET:
        notes[:0] = _key_changes(before, after, outcome.reencrypted_keys)
    if outcome.action is Action.CONFIGURED and outcome.rendered and outcome.rendered.provisional_name:
        notes.append("new content gets a new hashed name: Flux then creates that, prunes this, and rolls out its users")
    if outcome.action is Action.CONFIGURED and not (changes or notes or outcome.chart_labels):
        notes.append("hidden values changed")
    if outcome.said_by_server:
        notes.append(_echoable(outcome, exposure).hide_in_message(elide_dumped_fields(outcome.said_by_server)))
    warnings = map(exposure.known.hide_in_message, outcome.warnings)
    message = "; ".join(notes)
    for real, shown in ((outcome.id.name, id.name), (outcome.id.namespace, id.namespace)):
        message = message.replace(real, shown)
    report = ObjectReport(
        id,
        outcome.api_version,
        outcome.action,
        message,
        before,
        after,
        changes,
        outcome.caveats,
        outcome.helm_release,
        outcome.chart_labels,
        outcome.held_up,
    )
    errors = [Problem.error(f"{id}: {error}") for error in outcome.errors]
    return report, [*errors, *(Problem.warning(f"{id}: {warning}") for warning in warnings)]


def _shown_id(outcome: Outcome, exposure: Exposure) -> ObjectId:
    id = outcome.id
    if rendered := outcome.rendered or outcome.earlier:
        shown = shown_id(rendered)
        return id._replace(name=shown.name or id.name, namespace=id.namespace and (shown.namespace or id.namespace))
    # A name made from a secret that has since been rotated matches no value that we know, but still fits its pattern.
    alike = (shown.name for shown in exposure.masked_ids if shown.type == id.type and _fits(id.name, shown.name))
    name = next(alike, None) or exposure.known.hide_within(id.name)
    return id._replace(name=name, namespace=exposure.known.hide_within(id.namespace))


def _fits(name: str, masked: str) -> bool:
    return fnmatchcase(name, masked.replace(HIDDEN, "*"))


def _evidence(outcome: Outcome, exposure: Exposure) -> Evidence:
    renderings = [rendered for rendered in (outcome.rendered, outcome.earlier) if rendered]
    known = exposure.known
    if outcome.id.type == SECRET:
        sides = filter(None, (outcome.before, outcome.after))
        known = KnownSecrets([*exposure.values, *(value for side in sides for value in secret_values(side).values())])
    return Evidence(
        [twin_pair(rendered) for rendered in renderings],
        known,
        outcome.secret_places | _unknown_places(outcome.earlier),
        distrust_removed=exposure.in_any_field or any(rendered.encrypted for rendered in renderings),
        distrust_replaced=exposure.without_history,
    )


def _unknown_places(earlier: RenderedObject | None) -> set[Place]:
    """Where the cluster holds a value that we could not render, and so cannot vouch for."""
    found = leaves(earlier.content) if earlier and earlier.has_unknowns else ()
    return {place_of(earlier.content, path) for path, leaf in found if earlier and isinstance(leaf, Unknown)}


def _echoable(outcome: Outcome, exposure: Exposure) -> KnownSecrets:
    """Whatever the server may echo of this object that the user must not see."""
    known = KnownSecrets(exposure.values)
    evidence = _evidence(outcome, exposure)
    for twin in evidence.twins:
        known.learn(hidden_values(*twin))
    for manifest in filter(None, outcome.sent):
        known.learn(secret_lines(manifest, evidence))
        if outcome.id.type == SECRET:
            known.learn(secret_values(manifest).values())
            known.learn(leaf_text(value) for field in SECRET_FIELDS for _, value in leaves(manifest.get(field, {})))
    return known


def _key_changes(before: Json, after: Json, reencrypted: frozenset[str]) -> list[str]:
    old, new = mapping_at(before, "data"), mapping_at(after, "data")
    groups = {
        "changed": [key for key in new if key in old and old[key] != new[key] and key not in reencrypted],
        "added": new.keys() - old.keys(),
        "removed": old.keys() - new.keys(),
    }
    parts = [f"{', '.join(sorted(keys))} {verb}" for verb, keys in groups.items() if keys]
    return [f"{', '.join(parts)}, value{'s' * (sum(map(len, groups.values())) > 1)} hidden"] if parts else []
