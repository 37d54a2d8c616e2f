"""What a cluster holds after the merge: what is rendered, and what controllers and charts may add."""

import re
from collections.abc import Container, Mapping

from kubectl_fluxdiff.forecast.providers import is_made_by
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    CRD,
    GIT_REPOSITORY,
    HELM_RELEASE,
    NAMESPACE,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Kind,
    ObjectId,
)
from kubectl_fluxdiff.model.references import as_named, has_known_references, uses
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.workloads import containers_of, pod_spec_path
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    leaves,
    list_at,
    mapping_at,
    mappings_at,
    merge_maps,
    text_at,
)
from kubectl_fluxdiff.support.unknown import Unknown, as_written

Parts = frozenset[str] | None
"""An object's keys, ports or listeners. None means that they are not known."""

_ALWAYS_THERE = {
    NAMESPACE: re.compile(r"default|flux-system|kube-(system|public|node-lease)"),
    SERVICE_ACCOUNT: re.compile("default"),
    CONFIG_MAP: re.compile(r"kube-root-ca\.crt|openshift-service-ca\.crt"),
    SERVICE: re.compile(r"kubernetes|.*-operated"),
    Kind("rbac.authorization.k8s.io", "ClusterRole"): re.compile(r"cluster-admin|admin|edit|view|.*:.*"),
}
# These are the kinds that make exactly one Secret, each with the field that may give it another name.
_SECRET_NAMES: dict[Kind, FieldPath] = {
    Kind("external-secrets.io", "ExternalSecret"): ("spec", "target", "name"),
    Kind("cert-manager.io", "Certificate"): ("spec", "secretName"),
    Kind("bitnami.com", "SealedSecret"): ("metadata", "name"),
}
# A chart makes these only under a name that its release or its values give.
_NAMED_BY_USERS = re.compile(r"Secret|PersistentVolumeClaim|Namespace|(Cluster)?(SecretStore|Issuer)|Gateway")


def offered_by(manifest: Json | None, id: ObjectId) -> dict[ObjectId, Parts]:
    """An object itself, and those that a controller surely makes from it."""
    if not manifest:
        return {}
    found = {as_named(id): _parts(manifest, id.type)}
    if id.type in _SECRET_NAMES:
        name = as_written(dig(manifest, *_SECRET_NAMES[id.type])) or id.name
        found[SECRET.id(id.namespace, str(name))] = _keys_of_external_secret(manifest, id)
    elif any(key.startswith("cert-manager.io/") for key in mapping_at(manifest, "metadata", "annotations")):
        found |= {r.target: None for r in uses(manifest, id) if "tls" in r.path}
    if id.type == HELM_RELEASE and (release := HelmRelease(manifest)).creates_namespace:
        found[NAMESPACE.id("", release.release_namespace)] = None
    return found


def _parts(manifest: Json, kind: Kind) -> Parts:
    if kind in (CONFIG_MAP, SECRET):
        keys = frozenset(key for field in ("data", "binaryData", "stringData") for key in mapping_at(manifest, field))
        # Controllers fill in an object that is empty, or whose annotations or markers invite them to.
        is_shared = re.search("reflect|replicat|inject|/ssa'|service-account", str(manifest.get("metadata")))
        return None if is_shared or any("${" in key for key in keys) else keys or None
    entries = mappings_at(manifest, "spec", "ports" if kind == SERVICE else "listeners")
    parts = [entry[field] for entry in entries for field in ("name", "port") if field in entry]
    is_open = dig(manifest, "spec", "type") == "ExternalName" or any(isinstance(part, Unknown) for part in parts)
    return None if is_open else frozenset(map(str, parts)) or None


def _keys_of_external_secret(manifest: Json, id: ObjectId) -> Parts:
    target = mapping_at(manifest, "spec", "target")
    template = mapping_at(target, "template")
    is_shared = target.get("creationPolicy") == "Merge" or template.get("mergePolicy") == "Merge"
    if id.kind != "ExternalSecret" or is_shared or template.get("templateFrom"):
        return None
    fetched = [] if dig(manifest, "spec", "dataFrom") else mappings_at(manifest, "spec", "data")
    keys = list(mapping_at(template, "data")) or [text_at(entry, "secretKey") for entry in fetched]
    return frozenset(keys) if keys and all(key and "{" not in key for key in keys) else None


class Provision:
    def __init__(self, manifests: Mapping[ObjectId, Json], rendered_releases: Container[ObjectId]) -> None:
        """`manifests` are the cluster's objects, among which are the objects of `rendered_releases`."""
        self._manifests = manifests
        self.offers: dict[ObjectId, Parts] = {}
        for id, manifest in manifests.items():
            for offer, parts in offered_by(manifest, id).items():
                self.offers[offer] = None if offer in self.offers else parts
        self._releases = [
            HelmRelease(merge_maps(manifest, {"metadata": {"namespace": id.namespace}}))
            for id, manifest in manifests.items()
            if id.type == HELM_RELEASE and id not in rendered_releases
        ]

    def has(self, id: ObjectId) -> bool:
        always = _ALWAYS_THERE.get(id.type)
        # A cloud or a distribution fills kube-system, and binds its own ServiceAccounts.
        is_system = (
            id.namespace == "kube-system" and id.type not in (SECRET, VOLUME_CLAIM) and builtin_versions(id.type)
        )
        return id in self.offers or bool(is_system or (always and always.fullmatch(id.name)))

    def may_have(self, id: ObjectId, *, but_from: ObjectId | None = None) -> bool:
        """Whether it is there, or an operator, a Job or a chart that was not rendered may make it."""
        return (
            self.has(id)
            or any(_may_make(other, manifest, id) for other, manifest in self._manifests.items() if other != but_from)
            or any(self._may_install(release, id) for release in self._releases if release.id != but_from)
        )

    def may_run_pods(self, namespace: str, selector: Json) -> bool:
        """Whether a chart or an operator, by its name, may run the pods that a selector asks for."""
        names = [release.id.name for release in self._releases if release.release_namespace == namespace]
        names += (id.name for id in self._manifests if id.namespace == namespace and not has_known_references(id.type))
        return any(name in str(value) or str(value) in name for name in names for value in selector.values())

    def _may_install(self, release: HelmRelease, id: ObjectId) -> bool:
        is_at_home = release.release_namespace == id.namespace
        if not (_NAMED_BY_USERS.fullmatch(id.kind) or id.type.is_of_flux):
            return is_at_home or not id.namespace
        if is_at_home and builtin_versions(id.type) and (release.id.name in id.name or id.name in release.id.name):
            return True
        if is_at_home or not id.namespace:
            files = (mapping_at(self._manifests.get(source), "data").values() for source in release.value_sources)
            in_files = any(_spells(text, id.name) for own in files for text in own)
            is_own_chart = release.chart_source.type == GIT_REPOSITORY and is_at_home
            return is_own_chart or in_files or _mentions(release.manifest, release.id, id, "spec", "values")
        return False


def _may_make(maker: ObjectId, manifest: Json, id: ObjectId) -> bool:
    if maker.type == STATEFUL_SET and id.type == VOLUME_CLAIM:
        return maker.namespace == id.namespace and f"-{maker.name}-" in id.name
    if pod := pod_spec_path(maker.type):
        words = (
            word for _, c in containers_of(manifest, pod) for word in (*list_at(c, "command"), *list_at(c, "args"))
        )
        return id.type in (SECRET, CONFIG_MAP) and any(_spells(word, id.name) for word in words)
    if has_known_references(maker.type) or maker.type in (*_SECRET_NAMES, CRD) or id.type.is_of_flux:
        return False
    is_near = as_named(maker).namespace in ("", id.namespace) or maker.namespace in id.name
    if is_near and any(reference.target == id for reference in uses(manifest, maker)):
        return is_made_by(RenderedObject(manifest), id)
    is_passive = re.search("(Policy|Rule|Dashboard|Probe|Source|Destination|Middleware|Route)$", maker.kind)
    is_named_after = is_near and not is_passive and maker.name in id.name and id.type != NAMESPACE
    return bool(is_named_after) or ((is_near or not id.namespace) and _mentions(manifest, maker, id, "spec"))


def _mentions(manifest: Json, own: ObjectId, id: ObjectId, *start: str) -> bool:
    """Whether a key or a value below `start` is the name of `id`, other than in a reference to it."""
    if id.name not in str(part := dig(manifest, *start)):
        return False
    references = [reference.path for reference in uses(manifest, own) if reference.target == id]
    return any(
        id.name in (leaf, *path)
        and not any(path[: len(known)] == known for known in references)
        # An object of a custom kind is only made where its kind is spelled too, as in `clusterIssuers`.
        and (builtin_versions(id.type) or id.kind.lower().removeprefix("cluster") in str(part).lower())
        for path, leaf in leaves(part, start)
    )


def _spells(text: object, name: str) -> bool:
    return isinstance(text, str) and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text))
