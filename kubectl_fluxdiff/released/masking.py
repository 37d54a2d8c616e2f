"""`sanitize` and `mask_pair`, on top of the engine's gate."""

from collections.abc import Sequence
from dataclasses import field, fields
from functools import cached_property

from kubectl_fluxdiff.compare.object_report import object_report, secrets_in
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import Origin
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.objects import ObjectId, api_version
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.report import ObjectReport
from kubectl_fluxdiff.sanitizer import content
from kubectl_fluxdiff.sanitizer.content import Line, Place, lines_of
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.text import KnownSecrets


@record
class Exposure:
    """How secrets may have reached the objects of one Kustomization or release."""

    values: frozenset[str] = frozenset()
    in_any_field: bool = False
    without_history: bool = False
    masked_ids: tuple[ObjectId, ...] = ()

    @cached_property
    def known(self) -> KnownSecrets:
        return KnownSecrets(self.values)


@record
class Evidence:
    """What tells the secret from the public in one object."""

    twins: Sequence[tuple[Json, Json]]
    known: KnownSecrets
    secret_places: frozenset[Place] = frozenset()
    distrust_removed: bool = False
    distrust_replaced: bool = False


@record
class Explained(Outcome):
    """An outcome with the engine's proof of what is public in it, for which an `Exposure` has no room."""

    origin: Origin = field(default_factory=Origin, compare=False, repr=False)
    secrets: KnownSecrets = field(default_factory=KnownSecrets, compare=False, repr=False)


def explained(outcome: Outcome, origin: Origin, secrets: KnownSecrets) -> Explained:
    values = {attribute.name: getattr(outcome, attribute.name) for attribute in fields(Outcome)}
    values["earlier"] = outcome.earlier or next(iter(origin.renderings), None)
    return Explained(**values, origin=origin, secrets=secrets)


def sanitize(outcome: Outcome, exposure: Exposure) -> tuple[ObjectReport, list[Problem]]:
    if not isinstance(outcome, Explained):
        renderings = tuple(filter(None, [outcome.earlier]))
        encrypted = any(rendered and rendered.encrypted for rendered in (outcome.rendered, outcome.earlier))
        doubted = _departing(
            outcome.before, outcome.after, exposure.in_any_field or encrypted, exposure.without_history
        )
        outcome = explained(outcome, Origin(renderings=renderings, unproven=doubted), KnownSecrets())
    secrets = outcome.secrets
    secrets.learn(exposure.values)
    secrets.learn(secrets_in(outcome=outcome, origin=outcome.origin, known=secrets))
    gate, siblings = Gate(secrets), list(map(_named, exposure.masked_ids))
    report, problems = object_report(outcome=outcome, origin=outcome.origin, siblings=siblings, gate=gate)
    return report, list(map(gate.problem, problems))


def mask_pair(before: Json | None, after: Json | None, evidence: Evidence) -> tuple[Json | None, Json | None]:
    doubted = _departing(before, after, evidence.distrust_removed, evidence.distrust_replaced)
    # An unproven number is shown, but a caller who distrusts the removed fields expects none of them to be.
    gone = {place for place, _ in doubted} - {place for place, _ in lines_of(after)}
    converted = content.Evidence(
        twins=evidence.twins, known=evidence.known, secret_places=evidence.secret_places | gone, unproven=doubted
    )
    return content.mask_pair(before, after, converted)


def secret_lines(document: Json, evidence: Evidence) -> list[str]:
    converted = content.Evidence(twins=evidence.twins, known=evidence.known, secret_places=evidence.secret_places)
    return content.secret_lines(document, converted)


def _departing(before: Json | None, after: Json | None, removed: bool, replaced: bool) -> frozenset[Line]:
    """The old lines that are `removed` from the object, and those that are `replaced` by another value."""
    old, new = list(lines_of(before or {})), list(lines_of(after or {}))

    def is_replaced(place: Place) -> bool:
        counts = [sum(where == place for where, _ in side) for side in (old, new)]
        return counts == [1, 1] and "[]" not in place

    return frozenset(line for line in set(old) - set(new) if (replaced if is_replaced(line[0]) else removed))


def _named(id: ObjectId) -> RenderedObject:
    metadata = {"name": id.name, "namespace": id.namespace}
    manifest = {"apiVersion": api_version(id.group, "v1"), "kind": id.kind, "metadata": metadata}
    return RenderedObject(content=manifest, masked=manifest)
