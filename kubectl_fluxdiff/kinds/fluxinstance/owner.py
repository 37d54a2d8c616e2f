"""Flux Operator's FluxInstance: the source and Kustomization of its `spec.sync`, and the flags of its controllers."""

import contextlib

from kubectl_fluxdiff.gocompat import patterns, semver
from kubectl_fluxdiff.model import flux_releases
from kubectl_fluxdiff.model.controllers import CONTROLLERS, Controller, Flags, Flux, Origin
from kubectl_fluxdiff.model.flux_releases import LATEST_PATCH, NEWEST, SUPPORTED, Version
from kubectl_fluxdiff.model.objects import (
    FLUX_INSTANCE,
    HELM_RELEASE,
    KUSTOMIZATION,
    KUSTOMIZE_GROUP,
    OPERATOR_GROUP,
    SOURCE_GROUP,
    ObjectId,
    owner_labels,
)
from kubectl_fluxdiff.model.operator import OperatorOwner
from kubectl_fluxdiff.support.documents import Json, dig, list_at, mapping_at, mappings_at, merge_maps, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written

_LOCKDOWN = "--no-cross-namespace-refs --no-remote-bases --default-service-account="


@record
class FluxInstance(OperatorOwner):
    rendered_in_part = True
    value_fields = (("sync",), ("kustomize",), ("commonMetadata",))

    @classmethod
    def declared_by(cls, manifest: Json) -> "FluxInstance | None":
        """Read one from a FluxInstance, a HelmRelease of the flux-instance chart, or a file of that chart's values."""
        id = ObjectId.of(manifest)
        if id.type == FLUX_INSTANCE:
            spec, name = mapping_at(manifest, "spec"), id.name
        else:
            if id.kind and id.type != HELM_RELEASE:
                return None
            # A file of values has no kind.
            values = dig(manifest, "spec", "values") if id.kind else manifest
            spec, name = mapping_at(values, "instance"), "flux"
            if not text_at(spec, "sync", "url"):
                return None
        metadata = {
            "name": name,
            "namespace": text_at(manifest, "spec", "targetNamespace") or id.namespace or "flux-system",
        }
        return cls(
            {"apiVersion": f"{OPERATOR_GROUP}/v1", "kind": FLUX_INSTANCE.name, "metadata": metadata, "spec": spec}
        )

    @property
    def sync(self) -> Json:
        return mapping_at(self.spec, "sync")

    @property
    def folder(self) -> str | None:
        return clamp(text_at(self.sync, "path")) if self.sync else None

    @property
    def source(self) -> ObjectId:
        kind, name = text_at(self.sync, "kind") or "GitRepository", text_at(self.sync, "name") or self.id.namespace
        return ObjectId(SOURCE_GROUP, kind, self.id.namespace, name)

    @property
    def patches(self) -> list[Json]:
        return mappings_at(self.spec, "kustomize", "patches")

    @property
    def is_multitenant(self) -> bool:
        return dig(self.spec, "cluster", "multitenant") is True

    @property
    def flux(self) -> Flux:
        """The controllers that it installs. A range that admits the newest release tells no more than nothing does."""
        kustomize, helm = (Controller(flags=self._flags_of(name), is_seen=True) for name in CONTROLLERS)
        own, wanted = Flux(kustomize, helm), str(as_written(dig(self.spec, "distribution", "version")) or "2.x")

        def admits(version: Version) -> bool:
            with contextlib.suppress(FluxdiffError):
                return bool(semver.newest({"flux": ".".join(map(str, version))}, wanted))
            return False

        if exact := flux_releases.parsed(wanted):
            return own.at(exact, Origin.CHECKOUT)
        newest = next(filter(admits, ((major, minor, LATEST_PATCH) for major, minor in reversed(SUPPORTED))), NEWEST)
        return own if newest == NEWEST else own.at(newest, Origin.CHECKOUT)

    def _flags_of(self, controller: str) -> Flags:
        cluster = mapping_at(self.spec, "cluster")
        account = text_at(cluster, "tenantDefaultServiceAccount") or "default"
        texts = [_LOCKDOWN + account] if self.is_multitenant else []
        if "source-watcher" in list_at(self.spec, "components"):
            texts.append("--feature-gates=ExternalArtifact=true")
        if cluster.get("objectLevelWorkloadIdentity") or cluster.get("multitenantWorkloadIdentity"):
            texts.append("--feature-gates=ObjectLevelWorkloadIdentity=true")
        texts += [text_at(patch, "patch") for patch in self.patches if _targets_deployment(patch, controller)]
        return Flags.parse(" ".join(texts), controller)

    def sync_objects(self) -> list[Json]:
        """The source and the Kustomization, before `spec.kustomize.patches`."""
        if not self.sync:
            return []
        source = self.source
        spec = {"interval": "10m0s", "path": self.sync.get("path", ""), "prune": True, "force": False}
        spec["sourceRef"] = {"kind": source.kind, "name": source.name}
        if self.is_multitenant:
            spec["serviceAccountName"] = "kustomize-controller"
        return [
            self._object(SOURCE_GROUP, source.kind, self._source_spec()),
            self._object(KUSTOMIZE_GROUP, KUSTOMIZATION.name, spec),
        ]

    def reason_to_orphan(self) -> str | None:
        return "deleting a FluxInstance uninstalls Flux, and prunes nothing that Flux has applied"

    def _source_spec(self) -> Json:
        sync, kind = self.sync, self.source.kind
        url, reference = sync.get("url", ""), sync.get("ref", "")
        if kind == "Bucket":
            spec = {"endpoint": url, "bucketName": reference}
        else:
            spec = {"url": url, "ref": {"tag" if kind == "OCIRepository" else "name": reference}}
        spec["interval"] = _as_go_prints(sync.get("interval") or "1m")
        if sync.get("pullSecret"):
            spec["secretRef"] = {"name": sync["pullSecret"]}
        if sync.get("provider"):
            spec["provider"] = sync["provider"]
        return spec

    def _object(self, group: str, kind: str, spec: Json) -> Json:
        own = {
            "name": self.source.name,
            "namespace": self.id.namespace,
            "labels": owner_labels(self.id),
            "annotations": {f"{KUSTOMIZE_GROUP}/prune": "Disabled", f"{KUSTOMIZE_GROUP}/ssa": "Ignore"},
        }
        metadata = merge_maps(mapping_at(self.spec, "commonMetadata"), own)
        return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec}


def _targets_deployment(patch: Json, name: str) -> bool:
    kind, pattern = (text_at(patch, "target", field) or ".*" for field in ("kind", "name"))
    return "target" in patch and patterns.fullmatch(kind, "Deployment") and patterns.fullmatch(pattern, name)


def _as_go_prints(interval: object) -> object:
    """The operator parses the interval, so `1m`, which is also the CRD's default, reaches the source as `1m0s`."""
    import durationpy

    try:
        minutes, seconds = divmod(durationpy.from_str(str(interval)).total_seconds(), 60)
    except (ValueError, OverflowError):
        return interval
    hours, minutes = divmod(int(minutes), 60)
    return f"{hours}h" * bool(hours) + f"{minutes}m" * bool(hours or minutes) + f"{seconds:g}s"
