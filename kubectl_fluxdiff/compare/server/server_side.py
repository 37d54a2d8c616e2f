"""What the controller's apply will do to one object (fluxcd/pkg ssa ApplyAll)."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.adapters.cluster import Cluster, DryRun, Resource
from kubectl_fluxdiff.compare.ignored_fields import (
    IgnoreRuleError,
    pointers_ignored_by,
    value_at,
    with_live_values,
    without_ignored_drift,
    without_pointers,
)
from kubectl_fluxdiff.compare.normalise import without_undeclared
from kubectl_fluxdiff.compare.server import takeover
from kubectl_fluxdiff.compare.server.client_side import apply_locally
from kubectl_fluxdiff.compare.server.dry_run import READ_ONLY, DryRunner, Unvalidated, is_immutable_error
from kubectl_fluxdiff.compare.server.pending import PendingObjects
from kubectl_fluxdiff.compare.server.shortcut import is_already_applied
from kubectl_fluxdiff.compare.unknowns import Filled, fill
from kubectl_fluxdiff.engine.outcome import Outcome, created_view, drift_view
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.managed_fields import is_overwritten
from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, SECRET, ObjectId, labelled_owners
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action, Caveat
from kubectl_fluxdiff.model.stages import Stage
from kubectl_fluxdiff.support.documents import (
    Json,
    clone,
    dig,
    mapping_at,
    mappings_at,
    same,
    steps_of,
    text_at,
    without,
)
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record

_NO_VERDICT = "the server did not judge it"


@record
class ApplyRequest:
    """One object that an owner is about to apply."""

    id: ObjectId
    rendered: RenderedObject
    live: Json | None
    owner: Owner
    earlier: Mapping[str, RenderedObject]
    """The object as it was rendered at each revision that the live object may come from."""
    holder: ObjectId | None = None
    """The owner that has it now."""
    stored: RenderedObject | None = None
    """The object in the record that this owner keeps, if it keeps one."""


class ServerSideApply:
    def __init__(self, cluster: Cluster, pending: PendingObjects, *, exhaustive: bool) -> None:
        self.cluster = cluster
        self._pending = pending
        self._exhaustive = exhaustive
        self.dry_runner = DryRunner(cluster, pending)

    def predict(self, subject: ApplyRequest) -> Outcome:
        outcome = self._predict(subject)
        if outcome.action is Action.FAILED and _NO_VERDICT not in outcome.notes:
            # The controller looks for Secrets that are still encrypted before it applies anything.
            stage = Stage.DEFINITIONS if subject.rendered.refusal else subject.rendered.stage
            return replace(outcome, stops_at=stage)
        return outcome

    def _predict(self, subject: ApplyRequest) -> Outcome:
        rendered, live = subject.rendered, subject.live
        if rendered.refusal:
            return Outcome.of(rendered, subject.id, Action.FAILED, rendered.refusal)
        reason = rendered.skip_reason or subject.owner.reason_to_skip(rendered.content, live)
        skipped = Outcome.of(rendered, subject.id, Action.SKIPPED, reason) if reason else None
        if skipped and not _may_be_created_anew(subject):
            return skipped
        rendered, warnings = without_undeclared(rendered) if subject.owner.normalises else (rendered, ())
        subject = replace(subject, rendered=rendered)
        revision, filled = _filled(subject)
        outcome = replace(
            Outcome.of(rendered, subject.id, Action.FAILED, *filled.note(revision)),
            warnings=warnings,
            secret_places=frozenset(filled.secret_places),
            reencrypted_keys=frozenset(str(path[-1]) for path in filled.reencrypted),
            caveats=frozenset(filled.caveats),
            sent=(filled.manifest, live),
        )
        resource = self.cluster.resource_of(filled.manifest)
        if skipped:
            anew = self._replaced(outcome, subject, resource, filled) if resource else None
            return replace(skipped, once_pruned=anew)
        if obstacle := self._obstacle(subject, resource):
            return outcome.noted(obstacle)
        try:
            result = self._apply(subject, resource, filled)
        except ApiError as error:
            assert resource is not None
            if error.is_passing:
                return outcome.noted(_NO_VERDICT).uncompared(error)
            return self._refused(outcome, subject, resource, filled, error)
        return self._compare(outcome, subject, resource, filled, result)

    def _obstacle(self, subject: ApplyRequest, resource: Resource | None) -> str | None:
        id, manifest = subject.id, subject.rendered.content
        if resource is None and not self._pending.defines(manifest):
            return f"the cluster serves no {id.kind} in {manifest['apiVersion']}, and no CRD in this run defines it"
        namespaced = resource.namespaced if resource else self._pending.is_namespaced(id.type)
        if namespaced and not id.namespace:
            return "it has no namespace, and Flux gives it none; set one, or the Kustomization's spec.targetNamespace"
        return None

    def _apply(self, subject: ApplyRequest, resource: Resource | None, filled: Filled) -> DryRun | Unvalidated:
        manifest, live = filled.manifest, subject.live
        # The service account may have lost a right since the last apply, which only a dry-run shows.
        may_skip = not self._exhaustive and not self.dry_runner.service_account(subject.owner)
        if live and may_skip and is_already_applied(manifest, live, subject.owner.field_manager):
            return DryRun(live)
        if resource is None:
            return Unvalidated("its CustomResourceDefinition arrives in the same change")
        if live and subject.rendered.provisional_name:
            # If it differs at all it is a new object, so the server's view of updating this one does not matter.
            return DryRun(apply_locally(manifest, live, manager=subject.owner.field_manager))
        return self.dry_runner.apply(resource, manifest, subject.owner)

    def _refused(
        self, outcome: Outcome, subject: ApplyRequest, resource: Resource, filled: Filled, error: ApiError
    ) -> Outcome:
        manifest, live = filled.manifest, subject.live
        if filled.may_have_caused(error.message) and error.status in (400, 422, 500):
            return self._compare(outcome, subject, resource, filled, Unvalidated("some of its values are unknown"))
        if live and _is_migrated(subject, live, error):
            reason = "Flux first migrates its managedFields, under MigrateAPIVersion"
            return self._compare(outcome, subject, resource, filled, Unvalidated(reason))
        refused = replace(outcome, said_by_server=error.message)
        if not (live and is_immutable_error(error)):
            return refused
        if not subject.owner.forces(manifest, live):
            if subject.owner.id in labelled_owners(live) or self.dry_runner.refusal_to_create(resource, manifest):
                return refused
            return replace(refused, once_pruned=self._replaced(outcome, subject, resource, filled))
        if refusal := self.dry_runner.refusal_to_delete(resource, subject.id, subject.owner):
            note = "an immutable field changes, and force cannot replace it"
            return replace(outcome.noted(note), said_by_server=refusal.message)
        if refusal := self.dry_runner.refusal_to_create(resource, manifest):
            note = "under force, Flux will delete it and then fail to create it again"
            return replace(outcome.noted(note), said_by_server=refusal.message, is_lost=True)
        note = "an immutable field changes, so force deletes it and creates it again"
        return self._replaced(outcome.noted(note), subject, resource, filled)

    def _replaced(self, outcome: Outcome, subject: ApplyRequest, resource: Resource, filled: Filled) -> Outcome:
        manifest, live = filled.manifest, subject.live
        assert live is not None
        merged = self.dry_runner.as_created(resource, manifest, live) or _merged_locally(subject, manifest, live)
        filled.mark_changes(merged)
        return replace(outcome, action=Action.REPLACED, before=drift_view(live), after=drift_view(merged))

    def _compare(
        self,
        outcome: Outcome,
        subject: ApplyRequest,
        resource: Resource | None,
        filled: Filled,
        result: DryRun | Unvalidated,
    ) -> Outcome:
        manifest, live = filled.manifest, subject.live
        if isinstance(result, Unvalidated):
            if live is None and self._lacks_namespace(subject.id):
                return outcome.noted(
                    f"the namespace {subject.id.namespace} does not exist, and nothing in this run creates it"
                )
            how = "the server could not validate it"
            if result.reason == READ_ONLY or live:
                outcome = replace(outcome, caveats=outcome.caveats | {Caveat.CLIENT_SIDE})
                how = "compared client-side"
            outcome = outcome.noted(f"{how}, since {result.reason}")
        elif not (subject.id.type == SECRET and subject.rendered.has_unknowns):
            # The server would warn of the placeholders in a Secret that was not decrypted.
            outcome = replace(outcome, server_warnings=result.warnings)
        if live is None:
            return replace(outcome, action=Action.CREATED, after=created_view(subject.rendered))
        merged = dry_run = (
            _merged_locally(subject, manifest, live) if isinstance(result, Unvalidated) else result.merged
        )
        needs_clean_up = takeover.needs_clean_up(live, manifest, subject.owner.take_over)
        cleaned = needs_clean_up and subject.owner.cleans_up(manifest, live)
        if cleaned:
            merged = self._cleaned_up(subject, resource, merged, manifest)
            outcome = outcome.noted(takeover.description(live, subject.owner.take_over))
        # The controller applies its ignore rules to the dry-run, which comes before the clean-up.
        pointers = pointers_ignored_by(subject.owner.ignore_rules, dry_run)
        marked = _marked(merged, filled)
        if marked is live or not (cleaned or _differs(live, marked, pointers)):
            return replace(outcome, action=Action.UNCHANGED, notes=(), sent=(), server_warnings=())
        if pointers:
            try:
                sent = with_live_values(manifest, live, dry_run, pointers)
            except IgnoreRuleError as error:
                if self._knows_ignore_rules(subject.owner):
                    return replace(outcome.noted(error.message), passes_dry_run=True)
            else:
                if resource and not isinstance(result, Unvalidated) and not same(sent, manifest):
                    return self._sent_again(outcome, subject, resource, replace(filled, manifest=sent), cleaned=cleaned)
        kept = [pointer for pointer in pointers if not _is_changed_at(pointer, dry_run, merged)]
        before, after = without_ignored_drift(drift_view(live), drift_view(marked), kept)
        return replace(outcome, action=Action.CONFIGURED, before=before, after=after)

    def _sent_again(
        self, outcome: Outcome, subject: ApplyRequest, resource: Resource, filled: Filled, *, cleaned: bool
    ) -> Outcome:
        """Dry-run the manifest again with the live values of its ignored fields, since the controller applies that."""
        assert subject.live is not None
        try:
            result = self.dry_runner.apply(resource, filled.manifest, subject.owner)
        except ApiError as error:
            if error.is_passing:
                return outcome.noted(_NO_VERDICT).uncompared(error)
            return replace(outcome, said_by_server=error.message, passes_dry_run=True)
        merged = apply_locally(filled.manifest, subject.live) if isinstance(result, Unvalidated) else result.merged
        merged = self._cleaned_up(subject, resource, merged, filled.manifest) if cleaned else merged
        before, after = drift_view(subject.live), drift_view(_marked(merged, filled))
        return replace(outcome, action=Action.CONFIGURED, before=before, after=after)

    def _knows_ignore_rules(self, owner: Owner) -> bool:
        """A Flux older than 2.9 has no `spec.ignore`, and so cannot fail on it."""
        resource = self.cluster.resource(owner.id.type)
        try:
            definition = resource and self.cluster.get(CRD.id("", f"{resource.plural}.{owner.id.group}"))
        except ApiError:
            return True
        schemas = (dig(version, "schema", "openAPIV3Schema") for version in mappings_at(definition, "spec", "versions"))
        return any("ignore" in mapping_at(schema, "properties", "spec", "properties") for schema in schemas)

    def _cleaned_up(self, subject: ApplyRequest, resource: Resource | None, merged: Json, manifest: Json) -> Json:
        stripped = takeover.clean_up(merged, manifest, subject.owner.take_over)
        if resource is None or same(without(stripped, "metadata"), without(merged, "metadata")):
            return stripped
        if not builtin_versions(subject.id.type):
            emptied = managed_fields.emptied_maps(without(merged, "metadata"), stripped)
            stripped = managed_fields.with_nulls(stripped, emptied)
        return self.dry_runner.with_defaults(resource, subject.id, stripped)

    def _lacks_namespace(self, id: ObjectId) -> bool:
        namespace = NAMESPACE.id("", id.namespace)
        if not id.namespace or self._pending.brings(namespace):
            return False
        try:
            return self.cluster.get(namespace) is None
        except ApiError:
            return False


def _is_migrated(subject: ApplyRequest, live: Json, error: ApiError) -> bool:
    """Whether the refusal comes from a manager's older API version, and the controller will mend that."""
    versions = {text_at(entry, "apiVersion") for entry in managed_fields.entries(live)}
    is_outdated = (
        bool(versions - {subject.rendered.content["apiVersion"]}) and "not declared in schema" in error.message
    )
    is_own_fault = "failed to create typed patch object" in error.message
    return subject.owner.controller.has("MigrateAPIVersion") and is_outdated and not is_own_fault


def _may_be_created_anew(subject: ApplyRequest) -> bool:
    """Whether a skipped object has another owner, which may prune it, and would be applied if it were absent."""
    rendered, owner = subject.rendered, subject.owner
    holders = labelled_owners(subject.live) if subject.live else ()
    is_applied_if_absent = not (rendered.skip_reason or owner.reason_to_skip(rendered.content, None))
    return bool(holders) and owner.id not in holders and is_applied_if_absent


def _filled(subject: ApplyRequest) -> tuple[str, Filled]:
    """Fill in the unknown values, and name the revision that their ciphertext was compared with.

    The live object may come from any earlier revision, so the one whose ciphertext differs most is taken.
    """
    rendered, live = subject.rendered, subject.live
    earlier = subject.earlier if live and rendered.has_unknowns and rendered.encrypted else {}
    since = partial(
        fill, rendered, live, is_overwritten=partial(is_overwritten, live or {}, subject.owner.field_manager)
    )
    fillings = [(revision, since(old)) for revision, old in earlier.items()]
    return max(fillings, key=lambda pair: len(pair[1].reencrypted)) if fillings else ("", since(None))


def _marked(merged: Json, filled: Filled) -> Json:
    if filled.changed or filled.reencrypted:
        merged = clone(merged)
        filled.mark_changes(merged)
    return merged


def _differs(live: Json, merged: Json, pointers: list[str]) -> bool:
    return not same(*(without_pointers(drift_view(side), pointers) for side in (live, merged)))


def _is_changed_at(pointer: str, old: Json, new: Json) -> bool:
    steps = steps_of(pointer)
    return bool(steps) and not same(value_at(old, steps), value_at(new, steps))


def _merged_locally(subject: ApplyRequest, manifest: Json, live: Json) -> Json:
    apply = partial(apply_locally, manifest, live, manager=subject.owner.field_manager)
    merged, content = apply(), subject.rendered.content
    unedited = bool(subject.earlier) and all(same(old.content, content) for old in subject.earlier.values())
    return apply(as_last_applied=True) if unedited and _differs(live, merged, []) else merged
