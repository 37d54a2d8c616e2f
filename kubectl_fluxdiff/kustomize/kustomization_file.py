"""The top kustomization file, as Flux generates or amends it (fluxcd/pkg kustomize.Generator)."""

import itertools
import posixpath
from collections.abc import Callable, Iterator
from functools import lru_cache

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kustomize.kustomization_schema import KUSTOMIZATION, conform
from kubectl_fluxdiff.kustomize.references import is_remote
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    dotted,
    leaves,
    list_at,
    map_leaves,
    mappings_at,
    same,
    text_at,
)
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import child_of, joined, leaves_root

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_REPLACED_FIELDS = {
    "targetNamespace": "namespace",
    "namePrefix": "namePrefix",
    "nameSuffix": "nameSuffix",
    "buildMetadata": "buildMetadata",
}
SPEC_FIELDS = (*_REPLACED_FIELDS, "patches", "components", "ignoreMissingComponents", "images")
"""The fields of a Flux Kustomization that reach kustomize."""
REPLACES_IMAGES = "replacesImages"
"""Set beside those fields for a Flux in which an entry of `spec.images` takes the place of the file's own."""
_MANIFEST_SUFFIXES = (".yaml", ".yml")
_UNCOMMITTED_FILES_NAMED = 10
_FILES_KEPT = 4096

IsIgnored = Callable[[str], bool]


def find_in(tree: Tree, folder: str) -> str | None:
    paths = [path for name in NAMES if tree.kind(path := child_of(folder, name)) is Entry.FILE]
    if len(paths) > 1:
        raise FluxdiffError(
            f"its folder also holds {posixpath.basename(paths[1])}; keep one", file=tree.origin(paths[0])
        )
    return paths[0] if paths else None


def read(tree: Tree, path: str) -> Json:
    """Read a file as kustomize does. Many builds share one result, so it must not be edited."""
    return _read(tree.read(path), tree.origin(path))


@lru_cache(maxsize=_FILES_KEPT)
def _read(content: bytes, file: str) -> Json:
    return _conformed(yamlio.load(content, file), file, None)


def read_leniently(tree: Tree, path: str) -> tuple[Json, list[Problem]]:
    """Read the top file as Flux does, with a warning for each field that Flux drops or respells."""
    return _read_leniently(tree.read(path), tree.origin(path))


@lru_cache(maxsize=_FILES_KEPT)
def _read_leniently(content: bytes, file: str) -> tuple[Json, list[Problem]]:
    documents = yamlio.parse(content, file, unique_keys=False, spellings=True)
    dropped: list[FieldPath] = []
    document = _conformed(documents[0].value if documents else None, file, dropped)
    warnings = [
        Problem.warning(f"Flux ignores the unknown field {dotted(field)}; is it a typo?", file) for field in dropped
    ]
    for field, leaf in leaves(document):
        if isinstance(leaf, yamlio.Unquoted) and isinstance(leaf.value, str) and leaf.value != leaf.text:
            message = f'Flux reads {dotted(field)} as {leaf.value}; to keep it as written, quote it: "{leaf.text}"'
            warnings.append(Problem.warning(message, file, leaf.line))
    values: Json = map_leaves(
        document, lambda _, leaf: yamlio.through_json(leaf.value) if isinstance(leaf, yamlio.Unquoted) else leaf
    )
    return values, warnings


def _conformed(document: object, file: str, dropped: list[FieldPath] | None) -> Json:
    if not isinstance(document, dict | None):
        raise FluxdiffError("a kustomization file must be a mapping, such as `resources: [...]`", file=file)
    try:
        conformed: Json = conform(document or {}, KUSTOMIZATION, dropped)
    except FluxdiffError as error:
        raise FluxdiffError(error.message, file=file, line=error.line) from None
    return conformed


def generate(tree: Tree, folder: str, is_ignored: IsIgnored) -> Json:
    """Make the kustomization file that Flux generates for a folder that has none."""
    resources = [f"./{posixpath.relpath(path, folder or '.')}" for path in _scan(tree, folder, is_ignored)]
    return {"resources": resources} if resources else {"namespace": "_placeholder"}


def uncommitted_manifests(tree: Tree, folder: str, is_ignored: IsIgnored) -> list[Problem]:
    """Warn of the first few files that `generate` would list if they were committed."""
    missed = (
        path
        for path in _uncommitted(tree, folder)
        if (path.endswith(_MANIFEST_SUFFIXES) or posixpath.basename(path) in NAMES) and not is_ignored(path)
    )
    return [
        Problem.warning(f"left out: {tree.why_absent(path)}", tree.origin(path))
        for path in itertools.islice(missed, _UNCOMMITTED_FILES_NAMED)
    ]


def adopt(document: Json, folder: str, is_ignored: IsIgnored) -> Json:
    """Change a file that the user wrote as Flux does, before the Kustomization's spec is applied to it."""
    adopted = dict(document)
    if not document.get("resources"):
        adopted["buildMetadata"] = ["originAnnotations"]
    for field in ("resources", "components", "crds"):
        if entries := list_at(document, field):
            adopted[field] = [e for e in entries if not is_ignored(joined(folder, str(e)))]
    return adopted


def amend(document: Json, spec: Json, tree: Tree, folder: str) -> Json:
    """Apply the fields of a Flux Kustomization's spec to the top kustomization file."""
    # Flux keeps the order of the input, which the kustomize program would sort.
    amended = {"sortOptions": {"order": "fifo"}, **document}
    amended |= {field: spec[name] for name, field in _REPLACED_FIELDS.items() if spec.get(name)}
    if patches := inline_patches(spec):
        amended["patches"] = [*list_at(document, "patches"), *patches]
    if components := list(_components(spec, tree, folder)):
        amended["components"] = [*list_at(document, "components"), *components]
    if images := mappings_at(spec, "images"):
        amended["images"] = _merged_images(mappings_at(document, "images"), images, whole=REPLACES_IMAGES in spec)
    added = {field: value for field, value in amended.items() if value is not document.get(field)}
    conformed: Json = amended | conform(added, KUSTOMIZATION, [])
    return conformed


def inline_patches(spec: Json) -> list[Json]:
    """Keep only the fields that Flux passes on to kustomize, since a `path` would make it read a file."""
    return [{key: patch[key] for key in ("patch", "target") if key in patch} for patch in mappings_at(spec, "patches")]


def _scan(tree: Tree, folder: str, is_ignored: IsIgnored) -> Iterator[str]:
    """Yield each manifest, and each folder that has a kustomization file. Other folders are searched in turn."""
    for name, entry in sorted(tree.entries(folder).items()):
        path = posixpath.join(folder, name)
        is_manifest = entry is Entry.FILE and name.endswith(_MANIFEST_SUFFIXES)
        if entry is Entry.FOLDER and not find_in(tree, path):
            yield from _scan(tree, path, is_ignored)
        elif (entry is Entry.FOLDER or is_manifest) and not is_ignored(path):
            yield path


def _uncommitted(tree: Tree, folder: str) -> Iterator[str]:
    yield from tree.uncommitted(folder)
    for name, entry in sorted(tree.entries(folder).items()):
        if entry is Entry.FOLDER and not find_in(tree, path := posixpath.join(folder, name)):
            yield from _uncommitted(tree, path)


def _components(spec: Json, tree: Tree, folder: str) -> Iterator[str]:
    for component in map(str, list_at(spec, "components")):
        if is_remote(component) or posixpath.isabs(component):
            raise FluxdiffError(f"spec.components lists {component}, but takes only local, relative paths")
        path = joined(folder, component)
        is_absent = not (tree.kind(path) or leaves_root(path) or tree.why_absent(path) or tree.gap_at(path))
        if spec.get("ignoreMissingComponents") and not tree.kind(path):
            continue
        if is_absent:
            raise FluxdiffError(f"spec.components lists {component}, but it does not exist")
        yield component


def _merged_images(own: list[Json], overrides: list[Json], *, whole: bool) -> list[Json]:
    images = [dict(image) for image in own]
    for override in overrides:
        image = next((image for image in images if image.get("name") == override.get("name")), None)
        if image is None:
            image = {"name": text_at(override, "name")}
            images.append(image)
        if override.get("newName") or whole:
            image["newName"] = override.get("newName", "")
        if override.get("newTag") or override.get("digest") or whole:
            image |= {field: override.get(field, "") for field in ("newTag", "digest")}
    return images


def has_secret_spec(kustomization: Kustomization | None) -> bool:
    """Whether the fields that go into the top kustomization file hold a secret."""
    if kustomization is None or kustomization.masked is None:
        return False
    return not all(
        same(kustomization.spec.get(field), dig(kustomization.masked, "spec", field)) for field in SPEC_FIELDS
    )
