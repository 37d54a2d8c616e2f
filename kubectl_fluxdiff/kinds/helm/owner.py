"""A Flux HelmRelease."""

import hashlib
from dataclasses import replace
from enum import Enum, auto
from typing import Literal

from kubectl_fluxdiff.model.builtin_kinds import is_cluster_scoped
from kubectl_fluxdiff.model.managed_fields import emptied_maps, with_nulls
from kubectl_fluxdiff.model.objects import CRD, HELM_RELEASE, ObjectId, labelled_owner, source_id
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, mapping_at, mappings_at, text_at, to_bytes
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written

HOOK = "helm.sh/hook"
_DRIFT_MARKER = "helm.toolkit.fluxcd.io/driftDetection"
_LONGEST_NAME = 53

_HELM_3 = "UseHelm3Defaults"


class CrdAction(Enum):
    SKIP = auto()
    CREATE = auto()
    APPLY = auto()
    """A server-side apply that forces conflicts."""
    REPLACE = auto()


@record
class HelmRelease(Owner):
    emptied_values: tuple[FieldPath, ...] = ()
    """The values that git writes as `{}`, and that are null until Flux applies the HelmRelease once more."""

    field_manager = "helm-controller"
    normalises = False
    protection = "helm.sh/resource-policy: keep"
    deletes_from_others = True
    value_fields = (("values",), ("postRenderers",), ("commonMetadata",))

    @property
    def release_name(self) -> str:
        target = text_at(self.spec, "targetNamespace")
        name = text_at(self.spec, "releaseName") or (f"{target}-{self.id.name}" if target else self.id.name)
        return name if len(name) <= _LONGEST_NAME else f"{name[:40]}-{hashlib.sha256(to_bytes(name)).hexdigest()[:12]}"

    @property
    def release_namespace(self) -> str:
        return text_at(self.spec, "targetNamespace") or self.id.namespace

    @property
    def storage_namespace(self) -> str:
        return text_at(self.spec, "storageNamespace") or self.id.namespace

    @property
    def chart_source(self) -> ObjectId:
        reference = mapping_at(self.spec, "chartRef") or mapping_at(self.spec, "chart", "spec", "sourceRef")
        return source_id(reference, self.id.namespace)

    @property
    def values_from(self) -> list[tuple[ObjectId, Json]]:
        entries = mappings_at(self.spec, "valuesFrom")
        return [
            (ObjectId("", text_at(entry, "kind"), self.id.namespace, text_at(as_written(entry), "name")), entry)
            for entry in entries
        ]

    @property
    def value_sources(self) -> list[ObjectId]:
        return [id for id, _ in self.values_from]

    @property
    def dependencies(self) -> list[ObjectId]:
        return [self.chart_source, *self.value_sources]

    def place(self, id: ObjectId) -> ObjectId:
        return id._replace(namespace="" if is_cluster_scoped(id.type) else id.namespace or self.release_namespace)

    def applied_over(self, before: Owner) -> "HelmRelease":
        old, new = (side.spec.get("values") or None for side in (before, self))
        if not (paths := tuple(emptied_maps(old, new, ("spec", "values")))):
            return self
        masked = self.masked and with_nulls(self.masked, paths)
        return replace(self, manifest=with_nulls(self.manifest, paths), masked=masked, emptied_values=paths)

    @property
    def helm_metadata(self) -> Json:
        """What Helm adds to each object that it sends, and leaves out of its record."""
        release = {
            "meta.helm.sh/release-name": self.release_name,
            "meta.helm.sh/release-namespace": self.release_namespace,
        }
        return {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": release}

    def corrects_drift(self, manifest: Json) -> bool:
        markers = (dig(manifest, "metadata", field, _DRIFT_MARKER) for field in ("labels", "annotations"))
        exempt = any(str(marker).lower() == "disabled" for marker in markers)
        return text_at(self.spec, "driftDetection", "mode") == "enabled" and not exempt

    def options(self, *, upgrade: bool) -> Json:
        return mapping_at(self.spec, "upgrade" if upgrade else "install")

    @property
    def preserves_values(self) -> bool:
        return bool(self.options(upgrade=True).get("preserveValues"))

    @property
    def rolls_back(self) -> bool:
        """Whether Flux undoes an upgrade that fails for the last time."""
        upgrade = self.options(upgrade=True)
        remediation = mapping_at(upgrade, "remediation")
        retries = remediation.get("retries")
        remediates = remediation.get("remediateLastFailure", isinstance(retries, int) and retries > 0)
        default = "RetryOnFailure" if self.controller.has("DefaultToRetryOnFailure") else ""
        in_force = (text_at(upgrade, "strategy", "name") or default) != "RetryOnFailure"
        return bool(remediates) and in_force and remediation.get("strategy") != "uninstall"

    def requests(self, annotation: Literal["forceAt", "resetAt"], before: "HelmRelease") -> bool:
        """Whether an annotation makes a new request. Flux heeds one only if `requestedAt` has the same value."""

        def token(release: HelmRelease, key: str) -> str:
            return text_at(release.manifest, "metadata", "annotations", f"reconcile.fluxcd.io/{key}")

        new = token(self, annotation)
        return bool(new) and new == token(self, "requestedAt") and new != token(before, annotation)

    @property
    def post_render_strategy(self) -> str:
        combines = self.controller.rules.post_renders_hooks and not self.controller.has(_HELM_3)
        return text_at(self.spec, "postRenderStrategy") or ("combined" if combines else "nohooks")

    @property
    def creates_namespace(self) -> bool:
        """Whether an install creates the namespace. Flux ignores `createNamespace` without a `targetNamespace`."""
        return bool(self.spec.get("targetNamespace") and self.options(upgrade=False).get("createNamespace"))

    def applies_server_side(self, *, upgrade: bool, last_time: bool = False) -> bool:
        """Whether Helm applies server-side. By default an install does, and an upgrade does as it did `last_time`."""
        setting = self.options(upgrade=upgrade).get("serverSideApply")
        if not self.controller.rules.has_helm_4:
            return False
        if not upgrade:
            return not self.controller.has(_HELM_3) if setting is None else setting is not False
        return last_time if setting in (None, "auto") else setting == "enabled"

    def is_forced(self, *, server_side: bool) -> bool:
        is_ignored = server_side and not self.controller.rules.forces_under_server_side
        return bool(self.options(upgrade=True).get("force")) and not is_ignored

    def cleans_up(self, desired: Json, current: Json) -> bool:
        """Only drift detection takes fields from the managers of --override-manager."""
        return self.corrects_drift(desired)

    def crd_policy(self, *, upgrade: bool) -> str:
        """Flux documents Skip as the default for upgrades, but helm-controller takes Create for both."""
        return text_at(self.options(upgrade=upgrade), "crds") or "Create"

    def crd_action(self, *, exists: bool, upgrade: bool, server_side: bool) -> CrdAction:
        """What happens to one CRD of the chart's `crds/` folder (helm-controller's applyCRDs). None is ever deleted."""
        policy = self.crd_policy(upgrade=upgrade)
        if policy == "Skip":
            return CrdAction.SKIP
        if not exists:
            return CrdAction.CREATE
        # Create skips a CRD when the server says that it exists, and a server-side apply never says that.
        if server_side:
            return CrdAction.APPLY
        return CrdAction.REPLACE if policy == "CreateReplace" else CrdAction.SKIP

    def runs_hook(self, hook: Json, action: Literal["install", "upgrade", "uninstall"]) -> bool:
        events = hook_names(hook)
        if action != "uninstall" and events & {"test", "test-success"} and self._runs_test(ObjectId.of(hook).name):
            return True
        event = "delete" if action == "uninstall" else action
        return bool(events & {f"pre-{event}", f"post-{event}"}) and not dig(self.spec, action, "disableHooks")

    def _runs_test(self, name: str) -> bool:
        filters = mappings_at(self.spec, "test", "filters")
        included = [entry.get("name") for entry in filters if not entry.get("exclude")]
        excluded = [entry.get("name") for entry in filters if entry.get("exclude")]
        return bool(dig(self.spec, "test", "enable")) and name not in excluded and (not included or name in included)

    def reason_to_keep(self, stale: Json) -> str | None:
        return why_kept(stale, uninstall=False)

    def reason_to_spare(self, stale: Json) -> str | None:
        return why_kept(stale, uninstall=True)

    def reason_to_orphan(self) -> str | None:
        return "Flux does not uninstall a suspended HelmRelease" if self.is_suspended else None


def hook_names(hook: Json, annotation: str = HOOK) -> set[str]:
    """The events at which a hook runs, or the words of another of its annotations."""
    return {word.strip().lower() for word in text_at(hook, "metadata", "annotations", annotation).split(",")}


def is_delete_hook(manifest: Json) -> bool:
    return not hook_names(manifest).isdisjoint(("pre-delete", "post-delete"))


def outlasts_its_run(hook: Json) -> bool:
    return "hook-succeeded" not in hook_names(hook, f"{HOOK}-delete-policy")


def why_kept(manifest: Json, *, uninstall: bool) -> str | None:
    """Why Helm does not delete an object that leaves a release.

    An uninstall reads the annotation in the stored manifest, and spares the object whatever the value is.
    An upgrade reads it on the live object, and spares it only for `keep`.
    """
    policy = dig(manifest, "metadata", "annotations", "helm.sh/resource-policy")
    kept = policy is not None if uninstall else policy == "keep"
    return "it is marked helm.sh/resource-policy: keep" if kept else None


def is_from_crds_folder(live: Json) -> bool:
    """Whether a CRD came from a chart's `crds/` folder, whose files are not templates and so hold no secret value.

    Helm annotates whatever it renders from a template, whereas these CRDs get only Flux's labels.
    """
    annotations = mapping_at(live, "metadata", "annotations")
    is_rendered = HOOK in annotations or "meta.helm.sh/release-name" in annotations
    return ObjectId.of(live).type == CRD and bool(labelled_owner(live, HELM_RELEASE)) and not is_rendered
