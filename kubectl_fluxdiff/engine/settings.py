"""`.fluxdiff.yaml`. A pull request can edit it, so it turns nothing on and names nothing outside the checkout."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model import flux_releases
from kubectl_fluxdiff.model.builtin_kinds import KUBE_VERSION
from kubectl_fluxdiff.model.controllers import Versions
from kubectl_fluxdiff.model.objects import SOURCE_GROUP, ObjectId
from kubectl_fluxdiff.model.problems import did_you_mean
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import FieldPath, dig, dotted, list_at, mapping_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp, leaves_root
from kubectl_fluxdiff.support.records import record

FILE = ".fluxdiff.yaml"
_SOURCE_KINDS = ("GitRepository", "OCIRepository", "Bucket", "ExternalArtifact", "HelmChart")
# This is the shape of the file, as in docs/settings.schema.json. A dict stands for a mapping, in which "*" is any key.
# A list stands for a list whose items all have the shape of its one item.
_SHAPE = {
    "apiVersion": str,
    "kind": str,
    "clusters": [{"path": str, "variables": {"*": str}, "kubeVersion": str, "fluxVersion": str}],
    "sources": {"*": str},
    "external": [str],
    "hide": [str],
    "plainSecrets": [str],
    "notApplied": [str],
    "schemas": [str],
}
_TYPE_NAMES: dict[type, str] = {dict: "a mapping", list: "a list", str: "text"}


@record
class ClusterSettings:
    path: str
    variables: Mapping[str, str] = field(default_factory=dict)
    versions: Versions = field(default_factory=Versions)
    base_versions: Versions = field(default_factory=Versions)
    """In a review, the versions before the change."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Variables that serve only where nothing else gives a value."""


@record
class Settings:
    clusters: Mapping[str, ClusterSettings] = field(default_factory=dict)
    sources: Mapping[ObjectId, str] = field(default_factory=dict)
    external: frozenset[str] = frozenset()
    """Objects, each as `Kind/namespace/name` in lower case."""
    hide: tuple[str, ...] = ()
    plain_secrets: tuple[str, ...] = ()
    not_applied: tuple[str, ...] = ()
    """Patterns of the files that no cluster applies."""
    schemas: tuple[str, ...] = ()
    """Folders of CRDs or JSON schemas."""
    fallback_sources: Mapping[ObjectId, str] = field(default_factory=dict)
    """Folders that serve only for sources that would otherwise be skipped."""
    searches_checkout: bool = True
    searches_base: bool = True
    """Each side that lists no clusters is searched for them."""

    def for_review(self, base: "Settings") -> "Settings":
        """Combine the branch's settings with the base's. Whatever could hide a change comes from the base."""
        clusters = dict(base.clusters)
        for path, new in self.clusters.items():
            old = clusters.get(path, ClusterSettings(path))
            # A cluster that had no version of Kubernetes is not upgraded by being given one.
            before = replace(old.versions, kubernetes=old.versions.kubernetes or new.versions.kubernetes)
            after = Versions(before.flux, new.versions.kubernetes or before.kubernetes, new.versions.flux)
            clusters[path] = replace(old, versions=after, base_versions=before, defaults=new.variables)
        return replace(
            self,
            clusters=clusters,
            sources=base.sources,
            fallback_sources=self.sources,
            external=base.external | self.external,
            hide=base.hide,
            schemas=base.schemas,
            searches_base=not base.clusters,
        )


def settings_of(checkout: Checkout, base: str | None = None) -> Settings:
    """Read the checkout's settings and, in a review, combine them with those at the commit `base`."""
    settings = read_settings(checkout.files())
    if not (base and (tree := checkout.files_at(base, checkout.root))):
        return settings
    return settings.for_review(settings_at(tree))


def settings_at(commit: Tree) -> Settings:
    """The settings before a change. Broken ones count as none, since the change may be the one that mends them."""
    try:
        return read_settings(commit)
    except FluxdiffError:
        return Settings()


def read_settings(tree: Tree) -> Settings:
    kind = tree.kind(FILE)
    if kind not in (None, Entry.FILE):
        raise FluxdiffError("it must be a plain file, and not a link or a folder", file=FILE)
    documents = yamlio.parse(tree.read(FILE), FILE, lines=True, typed=False) if kind else []
    if len(documents) > 1:
        raise FluxdiffError("it must hold one document; remove the `---`", file=FILE, line=documents[1].line)
    return _Reader(documents[0], tree).settings() if documents else Settings()


def source_named(text: str) -> ObjectId | None:
    """Parse `Kind/namespace/name`. Return None if the text does not name a source in that form."""
    typed, *place = text.split("/")
    kind = next((kind for kind in _SOURCE_KINDS if kind.lower() == typed.lower()), None)
    return ObjectId(SOURCE_GROUP, kind, *place) if kind and len(place) == 2 else None


def hide_rule(text: str) -> tuple[str, str] | None:
    """The kind and the JSON pointer of `KIND` or `KIND:/json/pointer`."""
    kind, colon, pointer = text.partition(":")
    return (
        (kind.lower(), pointer) if kind.replace("*", "a").isalnum() and (not colon or pointer.startswith("/")) else None
    )


class _Reader:
    def __init__(self, document: yamlio.Document, tree: Tree) -> None:
        self._document = document
        self._value = document.value
        self._tree = tree

    def settings(self) -> Settings:
        if not isinstance(self._value, dict):
            raise self._error((), "must be a mapping that begins with `apiVersion: fluxdiff/v1`")
        for key, wanted in (("apiVersion", "fluxdiff/v1"), ("kind", "Settings")):
            if self._value.get(key) != wanted:
                hint = "; a newer one needs a newer plugin" if key == "apiVersion" else ""
                raise self._error((key,), f"must be {wanted}{hint}")
        self._check(self._value, _SHAPE, ())
        clusters = self._clusters()
        for index, text in enumerate(self._texts("external")):
            if not all(text.split("/")) or text.count("/") not in (1, 2):
                raise self._error(("external", index), "must be Kind/namespace/name")
        for index, text in enumerate(self._texts("hide")):
            if hide_rule(text) is None:
                raise self._error(("hide", index), "must be KIND or KIND:/json/pointer")
        external = frozenset(map(str.lower, self._texts("external")))
        return Settings(
            clusters,
            self._sources(),
            external,
            self._texts("hide"),
            self._texts("plainSecrets"),
            self._texts("notApplied"),
            tuple(self._folder(("schemas", index)) for index, _ in enumerate(self._texts("schemas"))),
            searches_checkout=not clusters,
        )

    def _clusters(self) -> dict[str, ClusterSettings]:
        clusters: dict[str, ClusterSettings] = {}
        for index, entry in enumerate(list_at(self._value, "clusters")):
            path = self._folder(("clusters", index, "path"))
            if path in clusters:
                raise self._error(("clusters", index, "path"), "is listed twice; keep one")
            if entry.get("kubeVersion") and not KUBE_VERSION.fullmatch(entry["kubeVersion"]):
                raise self._error(("clusters", index, "kubeVersion"), "must be a Kubernetes version, such as 1.33")
            flux = flux_releases.parsed(entry.get("fluxVersion") or "")
            if entry.get("fluxVersion") and not flux:
                raise self._error(("clusters", index, "fluxVersion"), "must be a version of Flux, such as 2.8")
            versions = Versions(flux, entry.get("kubeVersion") or None)
            variables = {name: text or "" for name, text in mapping_at(entry, "variables").items()}
            clusters[path] = ClusterSettings(path, variables, versions, versions)
        return clusters

    def _texts(self, key: str) -> tuple[str, ...]:
        return tuple(text or "" for text in list_at(self._value, key))

    def _sources(self) -> dict[ObjectId, str]:
        sources = {}
        for name in mapping_at(self._value, "sources"):
            if (id := source_named(name)) is None:
                raise self._error(("sources", name), "must be named as in GitRepository/namespace/name")
            sources[id] = self._folder(("sources", name))
        return sources

    def _folder(self, path: FieldPath) -> str:
        if not (text := dig(self._value, *path)):
            raise self._error(path, "is missing; give a folder of the checkout, or . for its root")
        if leaves_root(text):
            raise self._error(path, "must stay inside the checkout; only a flag can name a folder outside it")
        if self._tree.kind(clamp(text)) is not Entry.FOLDER:
            raise self._error(path, f"names {text}, which is not a folder of the checkout")
        return clamp(text)

    def _check(self, value: Any, shape: Any, path: FieldPath) -> None:
        expected = shape if isinstance(shape, type) else type(shape)
        if value in (None, ""):
            return
        if not isinstance(value, expected):
            raise self._error(path, f"must be {_TYPE_NAMES[expected]}")
        if isinstance(value, list):
            for index, item in enumerate(value):
                self._check(item, shape[0], (*path, index))
        elif isinstance(value, dict):
            for key, child in value.items():
                if key not in shape and "*" not in shape:
                    raise self._error((*path, key), f"is not a setting{did_you_mean(key, shape)}")
                self._check(child, shape.get(key, shape.get("*")), (*path, key))

    def _error(self, path: FieldPath, complaint: str) -> FluxdiffError:
        lines = self._document.lines
        line = next((lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in lines), self._document.line)
        return FluxdiffError(f"{dotted(path) or 'it'} {complaint}", file=FILE, line=line)
