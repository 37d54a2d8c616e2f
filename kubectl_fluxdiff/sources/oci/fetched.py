"""The files of an OCI artifact, as source-controller pulls them."""

import contextlib
import json
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kubectl_fluxdiff.adapters import caches
from kubectl_fluxdiff.adapters.archives import extract
from kubectl_fluxdiff.adapters.registry import OciRepository, has_digest, helm_registry_config, is_digest
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.gocompat import patterns, semver
from kubectl_fluxdiff.sources.trees import Entry, Tree, check_size
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError

_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
# A revision is `main@sha1:COMMIT`, `main/COMMIT` or the bare commit.
_COMMIT = re.compile(r"\b[0-9a-f]{7,64}$")


class Origin(NamedTuple):
    """The git repository and commit that an artifact's annotations say it was built from."""

    url: str
    commit: str | None


class OciRef(NamedTuple):
    """All that decides which layer an OCIRepository takes."""

    url: str
    plain_http: bool
    media_type: str
    digest: str
    semver: str
    semver_filter: str
    tag: str

    @classmethod
    def of(cls, spec: Json, digest: str | None = None) -> "OciRef":
        reference = {"digest": digest} if digest else mapping_at(spec, "ref")
        fields = (str(reference.get(key) or "") for key in ("digest", "semver", "semverFilter", "tag"))
        return cls(
            text_at(spec, "url"), bool(spec.get("insecure")), text_at(spec, "layerSelector", "mediaType"), *fields
        )


class OciFetcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._repositories: Once[OciRepository] = Once()
        self._tags: Once[list[str]] = Once()
        self._digests: Once[str] = Once()
        self._manifests: Once[Json] = Once()
        self._layers: Once[Tree] = Once()

    def origin(self, ref: OciRef) -> Origin:
        annotations = mapping_at(self._open(ref)[2], "annotations")
        url, revision = (text_at(annotations, f"org.opencontainers.image.{key}") for key in ("source", "revision"))
        commit = _COMMIT.search(revision)
        return Origin(url, commit[0] if commit else None)

    def tree(self, ref: OciRef) -> Tree:
        repository, digest, manifest = self._open(ref)
        layer = text_at(_layer(manifest, ref), "digest")
        label = f"{ref.url}@{digest[:14]}"
        return self._layers.get((label, layer), lambda: LayerTree(_cached(ref.url, layer, repository.layer), label))

    def _open(self, ref: OciRef) -> tuple[OciRepository, str, Json]:
        """Return the repository, and the digest and manifest that `ref` leads to."""
        repository = self._repositories.get(
            (ref.url, ref.plain_http),
            lambda: OciRepository(self._runtime, ref.url, helm_registry_config(), plain_http=ref.plain_http),
        )
        what = f"the tag {ref.semver or ref.tag or 'latest'} of {ref.url}"
        digest = ref.digest or caches.resolved(
            self._runtime.network, ref.url, ref, what, lambda: self._digest(ref, repository)
        )
        return (
            repository,
            digest,
            self._manifests.get((ref.url, digest), lambda: _manifest(ref.url, digest, repository)),
        )

    def _digest(self, ref: OciRef, repository: OciRepository) -> str:
        tag = self._newest_tag(ref, repository) if ref.semver else ref.tag or "latest"
        return self._digests.get((ref.url, tag), lambda: repository.digest(tag))

    def _newest_tag(self, ref: OciRef, repository: OciRepository) -> str:
        tags = [tag for tag in self._tags.get(ref.url, repository.tags) if patterns.search(ref.semver_filter, tag)]
        # A tag cannot hold `+`, so Helm writes `_` in its place.
        versions = {tag: tag.replace("_", "+") if ref.media_type == _CHART_LAYER else tag for tag in tags}
        if tag := semver.newest(versions, ref.semver):
            return tag
        with_filter = " and its filter" if ref.semver_filter else ""
        raise FluxdiffError(f"no tag of {ref.url} matches ref.semver{with_filter}")


def _manifest(url: str, digest: str, repository: OciRepository) -> Json:
    """Read a manifest. From an index, Flux takes the first image that is for linux/amd64 or names no platform."""

    def read(digest: str) -> Json:
        try:
            return mapping_at(json.loads(_cached(url, digest, repository.manifest)))
        except (ValueError, RecursionError):
            raise FluxdiffError(f"the manifest {digest} of {url} is not JSON") from None

    manifest = read(digest)
    for image in mappings_at(manifest, "manifests"):
        platform = mapping_at(image, "platform")
        if not platform or (platform.get("os"), platform.get("architecture")) == ("linux", "amd64"):
            return read(text_at(image, "digest"))
    return manifest


def _layer(manifest: Json, ref: OciRef) -> Json:
    layers = (layer for layer in mappings_at(manifest, "layers") if ref.media_type in ("", layer.get("mediaType")))
    if (layer := next(layers, None)) is None:
        of_type = f" of the type {ref.media_type}" if ref.media_type else ""
        raise FluxdiffError(f"the artifact in {ref.url} has no layer{of_type}")
    if isinstance(size := dig(layer, "size"), int) and size > limits.EXTRACTED_BYTES:
        raise FluxdiffError(f"the layer in {ref.url} is larger than the limit of {limits.EXTRACTED_BYTES >> 20} MiB")
    return layer


def _cached(url: str, digest: str, download: Callable[[str], bytes]) -> bytes:
    if not is_digest(digest):
        raise FluxdiffError(f"{digest!r} is not a digest, such as sha256: and 64 digits")
    kept = caches.entry(url, digest)
    with contextlib.suppress(OSError):
        if has_digest(content := kept.read_bytes(), digest):
            caches.mark_used(kept)
            return content
    content = download(digest)
    caches.store(kept, lambda place: place.write_bytes(content))
    return content


class LayerTree(Tree):
    """A tar.gz, unpacked in memory. Flux skips its symbolic links."""

    def __init__(self, archive: bytes, label: str) -> None:
        self._label = label
        self._contents: dict[str, bytes] = {}
        self._folders: dict[str, dict[str, Entry]] = {"": {}}
        for path, content in extract(archive, label, most_bytes=limits.EXTRACTED_BYTES, skip_links=True):
            if path.count("/") >= limits.FETCHED_FOLDER_DEPTH:
                raise FluxdiffError(f"{label} nests folders deeper than the limit of {limits.FETCHED_FOLDER_DEPTH}")
            if path:
                self._register(path, Entry.FOLDER if content is None else Entry.FILE)
                self._contents[path] = content or b""

    def entries(self, folder: str) -> Mapping[str, Entry]:
        return self._folders.get(folder, {})

    def read(self, path: str) -> bytes:
        check_size(len(self._contents[path]), self.origin(path))
        return self._contents[path]

    def origin(self, path: str) -> str:
        return f"{self._label}:{path}"

    def _register(self, path: str, kind: Entry) -> None:
        parent, name = posixpath.split(path)
        if parent not in self._folders:
            self._register(parent, Entry.FOLDER)
        if self._folders.setdefault(parent, {}).setdefault(name, kind) is not kind:
            raise FluxdiffError(f"{self._label} holds {path} both as a file and as a folder")
