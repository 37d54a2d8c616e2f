"""Kubernetes objects: who they are, and what Flux's markers on them say."""

import re
from typing import NamedTuple

from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, text_at

KUSTOMIZE_GROUP = "kustomize.toolkit.fluxcd.io"
SOURCE_GROUP = "source.toolkit.fluxcd.io"
HELM_GROUP = "helm.toolkit.fluxcd.io"
OPERATOR_GROUP = "fluxcd.controlplane.io"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
HASH_SUFFIX = re.compile(r"-[2456789bcdfghkmt]{10}$")
"""What kustomize appends to a generated name."""
IDENTITY_PATHS = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


class Kind(NamedTuple):
    group: str
    name: str

    def id(self, namespace: str, name: str) -> "ObjectId":
        return ObjectId(self.group, self.name, namespace, name)

    @property
    def is_of_toolkit(self) -> bool:
        """Whether one of Flux's own controllers serves it."""
        return self.group.endswith(".fluxcd.io")

    @property
    def is_of_flux(self) -> bool:
        """Whether one of those serves it, or Flux Operator does."""
        return self.is_of_toolkit or self.group == OPERATOR_GROUP


CONFIG_MAP = Kind("", "ConfigMap")
NAMESPACE = Kind("", "Namespace")
SECRET = Kind("", "Secret")
SECRET_FIELDS = ("data", "stringData")
SERVICE = Kind("", "Service")
SERVICE_ACCOUNT = Kind("", "ServiceAccount")
VOLUME_CLAIM = Kind("", "PersistentVolumeClaim")
DEPLOYMENT = Kind("apps", "Deployment")
STATEFUL_SET = Kind("apps", "StatefulSet")
CRD = Kind("apiextensions.k8s.io", "CustomResourceDefinition")
KUSTOMIZATION = Kind(KUSTOMIZE_GROUP, "Kustomization")
OVERLAY = Kind("kustomize.config.k8s.io", "Kustomization")
HELM_RELEASE = Kind(HELM_GROUP, "HelmRelease")
GIT_REPOSITORY = Kind(SOURCE_GROUP, "GitRepository")
OCI_REPOSITORY = Kind(SOURCE_GROUP, "OCIRepository")
HELM_CHART = Kind(SOURCE_GROUP, "HelmChart")
ARTIFACT_GENERATOR = Kind("source.extensions.fluxcd.io", "ArtifactGenerator")
RESOURCE_SET = Kind(OPERATOR_GROUP, "ResourceSet")
FLUX_INSTANCE = Kind(OPERATOR_GROUP, "FluxInstance")


class OwnerKind(NamedTuple):
    room: str
    """Its package in `kinds`."""
    label_prefix: str
    """How the labels begin by which it marks its objects."""
    words: tuple[str, ...] = ()
    """What the command line calls it."""


OWNER_KINDS = {
    KUSTOMIZATION: OwnerKind("kustomization", KUSTOMIZE_GROUP, ("kustomization", "kustomizations", "ks")),
    HELM_RELEASE: OwnerKind("helm", HELM_GROUP, ("helmrelease", "helmreleases", "hr")),
    RESOURCE_SET: OwnerKind("resourceset", f"resourceset.{OPERATOR_GROUP}", ("resourceset", "resourcesets", "rset")),
    FLUX_INSTANCE: OwnerKind("fluxinstance", OPERATOR_GROUP),
}
"""This is where each kind of owner is registered."""


class ObjectId(NamedTuple):
    """The version is not part of an object's identity."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Json) -> "ObjectId":
        """Read a manifest's id. This runs some twenty times for each object, so it inlines `text_at` for speed."""
        top = manifest if isinstance(manifest, dict) else {}
        metadata = found if isinstance(found := top.get("metadata"), dict) else {}
        return cls(
            version.rpartition("/")[0] if isinstance(version := top.get("apiVersion"), str) else "",
            kind if isinstance(kind := top.get("kind"), str) else "",
            namespace if isinstance(namespace := metadata.get("namespace"), str) else "",
            name if isinstance(name := metadata.get("name"), str) else "",
        )

    @classmethod
    def from_inventory(cls, entry: str) -> "ObjectId | None":
        namespace, _, rest = entry.partition("_")
        parts = rest.rsplit("_", 2)
        if len(parts) != 3 or not parts[0] or not parts[2]:
            return None
        return cls(parts[1], parts[2], namespace, parts[0].replace("__", ":"))

    @property
    def type(self) -> Kind:
        # This is `Kind(self.group, self.kind)` without the call of its constructor, since it runs so often.
        return tuple.__new__(Kind, self[:2])

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def kubectl_name(self) -> str:
        return f"{self.kind.lower()}{'.' if self.group else ''}{self.group}/{self.name}"

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


def version_of(manifest: Json) -> str:
    return text_at(manifest, "apiVersion").rpartition("/")[2]


def unhashed(id: ObjectId) -> ObjectId:
    """Return the id without the hash that kustomize appends to a generated name."""
    return id._replace(name=HASH_SUFFIX.sub("", id.name))


def defined_kind(crd: Json | None) -> Kind:
    return Kind(text_at(crd, "spec", "group"), text_at(crd, "spec", "names", "kind"))


def api_version(group: str, version: str) -> str:
    return f"{group}/{version}" if group else version


def source_id(reference: Json, namespace: str) -> ObjectId:
    """What a `sourceRef` or `chartRef` in `namespace` points at."""
    return ObjectId(
        SOURCE_GROUP,
        text_at(reference, "kind"),
        text_at(reference, "namespace") or namespace,
        text_at(reference, "name"),
    )


def owner_labels(owner: ObjectId) -> dict[str, str]:
    prefix = OWNER_KINDS[owner.type].label_prefix
    return {f"{prefix}/name": owner.name, f"{prefix}/namespace": owner.namespace}


def labelled_owner(manifest: Json, kind: Kind = KUSTOMIZATION) -> ObjectId | None:
    prefix = OWNER_KINDS[kind].label_prefix
    name = text_at(manifest, "metadata", "labels", f"{prefix}/name")
    return kind.id(text_at(manifest, "metadata", "labels", f"{prefix}/namespace"), name) if name else None


def labelled_owners(manifest: Json) -> list[ObjectId]:
    """Return every owner that the labels name. An object keeps the labels of an earlier owner of another kind."""
    labels = mapping_at(manifest, "metadata", "labels")
    kinds = (kind for kind, own in OWNER_KINDS.items() if f"{own.label_prefix}/name" in labels)
    return [owner for kind in kinds if (owner := labelled_owner(manifest, kind))]


def is_marked(
    manifest: Json | None,
    marker: str,
    value: str,
    fields: tuple[str, ...] = ("labels", "annotations"),
    group: str = KUSTOMIZE_GROUP,
) -> bool:
    """Whether a label or annotation `<group>/<marker>` has `value`, in any case."""
    key = f"{group}/{marker}"
    for field in fields:
        if (found := dig(manifest, "metadata", field, key)) is not None and str(found).lower() == value.lower():
            return True
    return False


def exclusion_marker(manifest: Json | None) -> str | None:
    """The marker that tells Flux to leave this object alone."""
    for marker, value in (("reconcile", "disabled"), ("ssa", "Ignore")):
        if is_marked(manifest, marker, value):
            return f"{marker}: {value}"
    return None
