"""A release's object against the cluster. Helm's record shows what changes, and the server what else will happen."""

from dataclasses import replace

from kubectl_fluxdiff.compare.ignored_fields import pointers_ignored_by, without_pointers
from kubectl_fluxdiff.compare.live import managed_fields
from kubectl_fluxdiff.compare.live.server_side import Application, ServerSideApply
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.renderings import compare_rendered
from kubectl_fluxdiff.documents import Json, mapping_at, mappings_at, merge_maps, same
from kubectl_fluxdiff.model.builtin_kinds import builtin_kind
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import ObjectId, owner_labels
from kubectl_fluxdiff.model.rendering import Operation, Part, RenderedObject
from kubectl_fluxdiff.model.stages import Stage
from kubectl_fluxdiff.render.labels import with_metadata
from kubectl_fluxdiff.report import Action


class DeployedObjects:
    def __init__(self, server: ServerSideApply, release: HelmRelease, operation: Operation) -> None:
        self._server = server
        self._release = release
        self._operation = operation

    def needs_live(self, rendered: RenderedObject) -> bool:
        return rendered.part is not Part.HOOK and (
            self._operation.acts or self._release.corrects_drift(rendered.content)
        )

    def predict(self, subject: Application, stored: RenderedObject | None, holder: ObjectId | None) -> Outcome:
        """`stored` is the object in the record of `holder`, which is this release or the one that has it now."""
        rendered, live = subject.rendered, subject.live
        if rendered.part is Part.HOOK or rendered.skip_reason:
            return self._against_record(subject, stored, holder)
        if rendered.part is not Part.MANIFEST:
            return self._sent(subject, rendered)
        if not self._operation.acts:
            return self._drift(subject, rendered) or Outcome.of(rendered, subject.id, Action.UNCHANGED)
        if live and holder != self._release.id and (refusal := self._refusal_to_adopt(live)):
            return replace(Outcome.of(rendered, subject.id, Action.FAILED, refusal), stops_at=Stage.DEFINITIONS)
        sent = self._sent(subject, self._as_helm_sends(rendered))
        if live is None or stored is None:
            return replace(sent, rendered=rendered)
        if sent.action is Action.FAILED and self._would_be_refused(sent, live):
            return sent
        if sent.action is Action.CONFIGURED and holder == self._release.id and (drift := self._drift(subject, stored)):
            return self._without_ignored(replace(sent, notes=(*sent.notes, *drift.notes[-1:]))) or drift
        return self._against_record(subject, stored, holder)

    def _against_record(self, subject: Application, stored: RenderedObject | None, holder: ObjectId | None) -> Outcome:
        # A release that Flux adopted, or one from an older Flux, lacks the labels that it adds to every object.
        labelled = (
            owner_labels(self._release.id).items() <= mapping_at(subject.rendered.content, "metadata", "labels").items()
        )
        old = with_metadata(stored, {"labels": owner_labels(holder)}) if stored and holder and labelled else stored
        return compare_rendered(subject.id, old, subject.rendered, "the deployed revision", self._release)

    def _sent(self, subject: Application, rendered: RenderedObject) -> Outcome:
        place = {"metadata": {"namespace": subject.id.namespace}}
        if subject.id.namespace and not rendered.id.namespace:
            masked = rendered.masked and merge_maps(rendered.masked, place)
            rendered = replace(rendered, content=merge_maps(rendered.content, place), masked=masked)
        outcome = self._server.predict(replace(subject, rendered=rendered, earlier={}))
        # Helm goes on with the other objects when one is refused, but then deletes none.
        return replace(outcome, stops_at=outcome.stops_at and Stage.PRUNING, warnings=())

    def _as_helm_sends(self, rendered: RenderedObject) -> RenderedObject:
        twin = HelmRelease(self._release.masked).helm_metadata if self._release.masked else None
        return with_metadata(rendered, self._release.helm_metadata, twin)

    def _drift(self, subject: Application, stored: RenderedObject) -> Outcome | None:
        """How the live object differs from Helm's record, where Flux will undo that."""
        release, operation = self._release, self._operation
        corrects = release.corrects_drift(stored.content) and not release.is_suspended
        # Without server-side apply, Helm patches a custom resource from its two manifests alone.
        overwrites = operation.acts and (operation.server_side or builtin_kind(stored.content))
        if not (corrects or overwrites):
            return None
        found = self._sent(subject, self._as_helm_sends(stored))
        note = "it has drifted from the release, and " + ("the upgrade" if overwrites else "Flux") + " undoes that"
        if found.action is Action.CONFIGURED and not overwrites:
            found = self._without_ignored(found) or replace(found, action=Action.UNCHANGED)
        if found.action is Action.UNCHANGED or (found.action is Action.FAILED and operation.acts):
            return None
        return replace(found, notes=(*found.notes, note), stops_at=None)

    def _without_ignored(self, outcome: Outcome) -> Outcome | None:
        assert outcome.before is not None and outcome.after is not None
        if self._operation.acts and (self._operation.server_side or builtin_kind(outcome.after)):
            return outcome
        pointers = pointers_ignored_by(mappings_at(self._release.spec, "driftDetection", "ignore"), outcome.after)
        before, after = (without_pointers(side, pointers) for side in (outcome.before, outcome.after))
        return None if "" in pointers or same(before, after) else replace(outcome, before=before, after=after)

    def _would_be_refused(self, sent: Outcome, live: Json) -> bool:
        """A dry-run keeps the fields that Helm once set in another way, so only then can its refusal be trusted."""
        if not sent.said_by_server or "immutable" in sent.said_by_server or "Forbidden" in sent.said_by_server:
            return not self._operation.reinstalls
        applied = any(
            managed_fields.is_applied_by(e, self._release.field_manager) for e in managed_fields.entries(live)
        )
        return applied and self._operation.server_side and not self._operation.reinstalls

    def _refusal_to_adopt(self, live: Json) -> str | None:
        wanted = self._release.helm_metadata.items()
        is_marked = all(own.items() <= mapping_at(live, "metadata", field).items() for field, own in wanted)
        if is_marked or not self._release.options(upgrade=self._operation.upgrades).get("disableTakeOwnership"):
            return None
        return "it exists and is not part of this release, and disableTakeOwnership keeps Helm from taking it over"
