"""A release's object against the cluster.

Where Helm applies on the server side, a dry-run tells the result. Otherwise the change is read from Helm's record of
the deployed release, and the dry-run tells only whether the object has drifted or will be refused.
"""

from dataclasses import replace

from kubectl_fluxdiff.compare.ignored_fields import pointers_ignored_by, without_pointers
from kubectl_fluxdiff.compare.renderings import compare_rendered
from kubectl_fluxdiff.compare.server.server_side import ApplyRequest, ServerSideApply
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.kinds.helm.applying import corrects_drift, needs_live
from kubectl_fluxdiff.kinds.helm.client_side import (
    replaced_whole,
    with_fields_dropped,
    without_null_data,
    without_stale_string_data,
)
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease, why_kept
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.builtin_kinds import builtin_kind
from kubectl_fluxdiff.model.objects import ObjectId, owner_labels
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, with_metadata
from kubectl_fluxdiff.model.report import Action, Caveat
from kubectl_fluxdiff.model.stages import Stage
from kubectl_fluxdiff.support.documents import Json, mapping_at, mappings_at, merge_maps, same

_LEFT = "Flux leaves that until the next upgrade"
_FORCED = "upgrade.force replaces the whole object, with any fields that others have set"


class DeployedObjects:
    def __init__(self, server: ServerSideApply, evaluation: Evaluation, *, seeks_drift: bool) -> None:
        """`evaluation` is a release that has been rendered."""
        assert isinstance(evaluation.owner, HelmRelease) and evaluation.rendering and evaluation.rendering.operation
        self._server = server
        self._seeks_drift = seeks_drift
        self._cluster = server.cluster
        self._release = evaluation.owner
        self._before = evaluation.before
        self._operation = evaluation.rendering.operation

    def predict(self, subject: ApplyRequest) -> Outcome:
        rendered, live, stored, holder = subject.rendered, subject.live, subject.stored, subject.holder
        if rendered.skip_reason:
            return self._against_record(subject, stored, holder)
        if rendered.part is Part.HOOK:
            # The record holds every hook, even one that has never run.
            return self._against_record(
                subject, None if needs_live(self._release, self._operation, rendered) and not live else stored, holder
            )
        if rendered.part is not Part.MANIFEST:
            return self._sent(subject, rendered)
        if not self._operation.acts:
            return self._drift(subject, rendered) or Outcome.of(rendered, subject.id, Action.UNCHANGED)
        if live and holder != self._release.id and (refusal := self._refusal_to_adopt(live)):
            return replace(Outcome.of(rendered, subject.id, Action.FAILED, refusal), stops_at=Stage.PRUNING)
        if live and stored and self._patches:
            rendered, stored = without_null_data(rendered), without_null_data(stored, except_in=live)
            subject = replace(subject, rendered=rendered)
        sent = self._sent(subject, self._as_helm_sends(rendered))
        if sent.action is Action.FAILED:
            return self._refusal(subject, sent) or self._against_record(subject, stored, holder)
        if live is None or stored is None:
            return replace(sent, rendered=rendered)
        if holder != self._release.id:
            return self._against_record(subject, stored, holder)
        if self._operation.reinstalls:
            return self._reinstalled(subject, stored, sent)
        return self._upgraded(subject, stored, sent)

    def _reinstalled(self, subject: ApplyRequest, stored: RenderedObject, sent: Outcome) -> Outcome:
        """An object loses all its drift, unless the uninstall keeps it."""
        assert subject.live is not None
        if why_kept(stored.content, uninstall=True):
            found = sent if self._is_exact(sent, subject.live) else None
        else:
            found = replaced_whole(self._cluster, sent, self._as_helm_sends(subject.rendered), subject.live)
        if found and found.action is not Action.FAILED:
            return found
        return self._against_record(subject, stored, self._release.id)

    def _upgraded(self, subject: ApplyRequest, stored: RenderedObject, sent: Outcome) -> Outcome:
        """`sent` is what a server-side apply would do."""
        assert subject.live is not None
        rendered = self._as_helm_sends(subject.rendered)
        if self._is_forced and (forced := replaced_whole(self._cluster, sent, rendered, subject.live)):
            return forced if forced.action is Action.UNCHANGED else forced.noted(_FORCED)
        is_exact = self._is_exact(sent, subject.live)
        if not is_exact:
            sent = with_fields_dropped(sent, subject.live, without_stale_string_data(stored, rendered), rendered)
        if sent.action is Action.UNCHANGED and (is_exact or not sent.caveats):
            return sent
        if sent.action is Action.CONFIGURED and (drift := self._drift(subject, stored)):
            return self._without_ignored(replace(sent, notes=(*sent.notes, *drift.notes[-1:]))) or drift
        if is_exact:
            return sent
        return replace(self._against_record(subject, stored, self._release.id), server_warnings=sent.server_warnings)

    def _against_record(self, subject: ApplyRequest, stored: RenderedObject | None, holder: ObjectId | None) -> Outcome:
        new = subject.rendered
        if stored and holder and self._had_labels(new):
            stored = with_metadata(stored, {"labels": owner_labels(holder)})
        if stored and new.part is Part.MANIFEST:
            stored = stored if self._operation.reinstalls else without_stale_string_data(stored, new)
            marks = self._release.helm_metadata["annotations"]
            held = {
                key: text for key, text in mapping_at(subject.live, "metadata", "annotations").items() if key in marks
            }
            if held and held != marks:
                stored = with_metadata(stored, self._release.helm_metadata | {"annotations": held})
                new = self._as_helm_sends(new)
        return compare_rendered(subject.id, stored, new, "the deployed revision", self._release)

    def _had_labels(self, new: RenderedObject) -> bool:
        """A release that Flux adopted, or one from an older Flux, has none of Flux's labels in its record."""
        before = self._before
        if new.part is Part.HOOK and isinstance(before, HelmRelease) and before.post_render_strategy == "nohooks":
            return False
        return owner_labels(self._release.id).items() <= mapping_at(new.content, "metadata", "labels").items()

    def _sent(self, subject: ApplyRequest, rendered: RenderedObject) -> Outcome:
        place = {"metadata": {"namespace": subject.id.namespace}}
        if subject.id.namespace and not rendered.id.namespace:
            masked = rendered.masked and merge_maps(rendered.masked, place)
            rendered = replace(rendered, content=merge_maps(rendered.content, place), masked=masked)
        outcome = self._server.predict(replace(subject, rendered=rendered, earlier={}))
        # Helm deletes nothing once an object is refused. `with_helms_order` works out what else it leaves undone.
        return replace(outcome, stops_at=outcome.stops_at and Stage.PRUNING, warnings=())

    def _as_helm_sends(self, rendered: RenderedObject) -> RenderedObject:
        twin = HelmRelease(self._release.masked).helm_metadata if self._release.masked else None
        return with_metadata(rendered, self._release.helm_metadata, twin)

    def _overwrites(self, manifest: Json) -> bool:
        """Without server-side apply, Helm patches a custom resource from its two manifests alone."""
        return self._operation.acts and bool(self._operation.server_side or builtin_kind(manifest))

    def _drift(self, subject: ApplyRequest, stored: RenderedObject) -> Outcome | None:
        """How the live object differs from Helm's record, where Flux will undo that or the user asks for drift."""
        overwrites = self._overwrites(stored.content)
        is_undone = overwrites or corrects_drift(self._release, self._operation, stored)
        if not (is_undone or self._seeks_drift):
            return None
        found = self._sent(subject, self._as_helm_sends(stored))
        fate = f"{'the upgrade' if overwrites else 'Flux'} undoes that" if is_undone else _LEFT
        note = f"it has drifted from the release, and {fate}"
        if found.action is Action.CONFIGURED:
            found = self._without_ignored(found) or replace(found, action=Action.UNCHANGED)
        if found.action is Action.UNCHANGED or (
            found.action is Action.FAILED and (self._operation.acts or not is_undone)
        ):
            return None
        notes = (*found.notes, note) if is_undone else (note,)
        return replace(found, notes=notes, stops_at=None, held_up=not is_undone)

    def _without_ignored(self, outcome: Outcome) -> Outcome | None:
        assert outcome.before is not None and outcome.after is not None
        if self._overwrites(outcome.after):
            return outcome
        pointers = pointers_ignored_by(mappings_at(self._release.spec, "driftDetection", "ignore"), outcome.after)
        before, after = (without_pointers(side, pointers) for side in (outcome.before, outcome.after))
        return None if "" in pointers or same(before, after) else replace(outcome, before=before, after=after)

    @property
    def _patches(self) -> bool:
        """Whether Helm updates an existing object with a patch that it computes itself."""
        return not (self._operation.server_side or self._operation.reinstalls or self._is_forced)

    @property
    def _is_forced(self) -> bool:
        return self._release.is_forced(server_side=self._operation.server_side)

    def _is_applied(self, live: Json) -> bool:
        """Whether Helm applies on the server side, and did so before.

        If it did not, a dry-run keeps the fields that Helm set with a patch, even those that the chart has dropped.
        """
        entries = managed_fields.entries(live)
        manager = self._release.field_manager
        return self._operation.server_side and any(managed_fields.is_applied_by(entry, manager) for entry in entries)

    def _is_exact(self, sent: Outcome, live: Json) -> bool:
        return self._is_applied(live) and Caveat.CLIENT_SIDE not in sent.caveats

    def _refusal(self, subject: ApplyRequest, sent: Outcome) -> Outcome | None:
        """The dry-run's failure, if Helm's own request will fail too."""
        said, live = sent.said_by_server, subject.live
        if "field not declared in schema" in said and not self._operation.server_side:
            return None
        if live and said and self._operation.reinstalls:
            manifest = sent.sent[0]
            resource = manifest and self._cluster.resource_of(manifest)
            error = manifest and resource and self._server.dry_runner.refusal_to_create(resource, manifest)
            note = "to reinstall the release, Flux will delete it and then fail to create it again"
            return replace(sent, notes=(note,), said_by_server=error.message, is_lost=True) if error else None
        is_sure = not (live and said) or "immutable" in said or "Forbidden" in said
        return sent if is_sure or self._is_applied(live or {}) else None

    def _refusal_to_adopt(self, live: Json) -> str | None:
        wanted = self._release.helm_metadata.items()
        is_marked = all(own.items() <= mapping_at(live, "metadata", field).items() for field, own in wanted)
        if is_marked or not self._release.options(upgrade=self._operation.upgrades).get("disableTakeOwnership"):
            return None
        return "it exists and is not part of this release, and disableTakeOwnership keeps Helm from taking it over"
