"""What one kustomize process is given, and which of kustomize's features that uses."""

import contextlib
import posixpath
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize.plan import fingerprint, staged_files
from kubectl_fluxdiff.support.documents import Json, dig, mappings_at, text_at, to_bytes
from kubectl_fluxdiff.support.paths import joined
from kubectl_fluxdiff.support.records import record

PER_OBJECT_FIELDS = frozenset(
    {"apiVersion", "kind", "metadata", "resources", "sortOptions", "buildMetadata", "generatorOptions"}
    | {"namespace", "labels", "commonLabels", "commonAnnotations", "images", "patches"}
)
"""The fields of a kustomization file that can treat each object without a look at the others."""
_PER_FOLDER_FIELDS = frozenset(
    {"bases", "components", "configMapGenerator", "secretGenerator"}
    | {"patchesStrategicMerge", "patchesJson6902", "replicas"}
)
_IDENTITY_POINTERS = ("", "/", "/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace")
# These annotations hide an object from the output, or give it a former name.
_STEERING_ANNOTATIONS = (b"config.kubernetes.io/local-config", b"internal.config.kubernetes.io")
_BYTES_AS_COSTLY_AS_AN_OBJECT = 4096


@record
class Job:
    folder: str
    kustomizations: Mapping[str, Json]
    files: Mapping[str, bytes]
    """Every file to stage, with the kustomization files."""

    @cached_property
    def key(self) -> bytes:
        return fingerprint(self.folder, self.files)

    @cached_property
    def by_folder(self) -> Mapping[str, str]:
        """The path of each folder's kustomization file."""
        return {posixpath.dirname(path): path for path in self.kustomizations}

    @property
    def top(self) -> Json:
        return self.kustomizations[self.by_folder[self.folder]]

    @cached_property
    def weight(self) -> float:
        return sum(weight_of(content) for path, content in self.files.items() if path not in self.kustomizations)

    @cached_property
    def is_transparent(self) -> bool:
        """Whether the output is in input order, and shows every object under every name that it has had.

        Only then can `crossings` tell from outputs whether two groups of objects affect each other.
        """
        return (
            self.top.get("sortOptions") == {"order": "fifo"}
            and all(self._keeps_names(path, document) for path, document in self.kustomizations.items())
            and not any(sign in content for content in self.files.values() for sign in _STEERING_ANNOTATIONS)
        )

    def amended(self, kustomizations: Mapping[str, Json], inputs: Mapping[str, bytes]) -> "Job":
        files = {**self.files, **staged_files(kustomizations, inputs)}
        return Job(self.folder, {**self.kustomizations, **kustomizations}, files)

    def patches_of(self, path: str) -> Iterator[Any]:
        """Each document of each patch in that kustomization file. A patch that cannot be read gives None."""
        document = self.kustomizations[path]
        for entry in (*mappings_at(document, "patches"), *mappings_at(document, "patchesJson6902")):
            file = self.files.get(resolve(path, text_at(entry, "path")), b"")
            yield from parsed_patch(to_bytes(text_at(entry, "patch")) or file)

    def _keeps_names(self, path: str, document: Json) -> bool:
        return (
            all(field in PER_OBJECT_FIELDS or field in _PER_FOLDER_FIELDS for field in document if document[field])
            and not any(entry.get("fields") for entry in mappings_at(document, "labels"))
            and not any(entry.get("options") for entry in mappings_at(document, "patches"))
            and all(map(_keeps_identity, self.patches_of(path)))
        )


def resolve(kustomization: str, target: str) -> str:
    """The staged path that an entry of that kustomization file leads to."""
    return joined(posixpath.dirname(kustomization), target)


def weight_of(content: bytes) -> float:
    """Roughly what a file costs kustomize, in small objects."""
    return max(1, content.count(b"\nkind:")) + len(content) / _BYTES_AS_COSTLY_AS_AN_OBJECT


@lru_cache(maxsize=256)
def parsed_patch(patch: bytes) -> tuple[Any, ...]:
    with contextlib.suppress(yamlio.YamlError):
        return tuple(document.value for document in yamlio.parse(patch, typed=False))
    return (None,)


def _keeps_identity(patch: Any) -> bool:
    """A strategic merge patch can rename only with `options`, but a JSON patch can write to any field."""
    if not isinstance(patch, list):
        return isinstance(patch, dict)
    return not any(dig(operation, end) in _IDENTITY_POINTERS for operation in patch for end in ("path", "from"))
