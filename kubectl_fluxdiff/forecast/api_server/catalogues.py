"""The CRDs and JSON schemas that `--schemas` and the setting `schemas` point at."""

import codecs
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from kubectl_fluxdiff.adapters.network import OfflineError
from kubectl_fluxdiff.adapters.remote_file import download, shown_url
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.forecast.api_server.definitions import reduced
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.objects import CRD, Kind, ObjectId, defined_kind
from kubectl_fluxdiff.sources.trees import Entry, FolderTree, Tree, is_yaml, read_file
from kubectl_fluxdiff.support.documents import Json, mapping_at, mappings_at, to_bytes
from kubectl_fluxdiff.support.errors import FluxdiffError, UnavailableError

_LAYOUT = "{{.Group}}/{{.ResourceKind}}_{{.ResourceAPIVersion}}.json"
# The scripts that convert CRDs for kubeconform also write these.
_FLAT_LAYOUTS = (
    "{{.ResourceKind}}{{.KindSuffix}}.json",
    "{{.ResourceKind}}-{{.Group}}-{{.ResourceAPIVersion}}.json",
    "{{.ResourceKind}}_{{.ResourceAPIVersion}}.json",
)
_VARIABLE = re.compile(r"\{\{\s*\.(\w+)\s*\}\}")
_VARIABLES = ("Group", "ResourceKind", "Kind", "ResourceAPIVersion", "Version", "KindSuffix")
_IS_OF_A_VERSION = re.compile(r"[-_]v\d\w*\.json$")
_IS_A_NAME = re.compile(r"\w[\w-]*(?:\.[\w-]+)*", re.ASCII)
_LIST_ITEM = re.compile(rb"(?m)^- .*(?:\n(?:[ #].*|\r?$))*")


class Catalogue(ABC):
    def __init__(self) -> None:
        self.crd = cache(self._crd)
        self.schema = cache(self._schema)

    @abstractmethod
    def _crd_files(self) -> Iterator[tuple[str, bytes]]:
        """The name and content of each file that may hold CRDs."""

    @abstractmethod
    def _schema_file(self, variables: dict[str, str]) -> tuple[str, bytes] | None: ...

    def _crd(self, kind: Kind) -> Json | None:
        found = (crd for name, content in self._crd_files() for crd in _crds_in(content, name, kind))
        return next(found, None)

    def _schema(self, kind: Kind, version: str) -> Json | None:
        """The schema as `reduced` gives it."""
        # These words become part of a path or an address.
        if not all(map(_IS_A_NAME.fullmatch, (*kind, version))):
            return None
        name, suffix = kind.name.lower(), f"-{kind.group.partition('.')[0]}-{version}"
        found = self._schema_file(
            dict(zip(_VARIABLES, (kind.group, name, name, version, version, suffix), strict=True))
        )
        return _schema_in(*found) if found else None


class FolderCatalogue(Catalogue):
    def __init__(self, tree: Tree, layouts: tuple[str, ...] = (_LAYOUT, *_FLAT_LAYOUTS)) -> None:
        super().__init__()
        self._tree = tree
        self._layouts = layouts

    @cached_property
    def _paths(self) -> list[str]:
        """A catalogue has thousands of JSON files, so only those at the top are read for CRDs."""
        paths = (path for path in self._tree.walk() if "/." not in f"/{path}")
        return [
            p for p in paths if is_yaml(p) or (p.endswith(".json") and "/" not in p and not _IS_OF_A_VERSION.search(p))
        ]

    def _crd_files(self) -> Iterator[tuple[str, bytes]]:
        return ((self._tree.origin(path), self._tree.read(path)) for path in self._paths)

    def _schema_file(self, variables: dict[str, str]) -> tuple[str, bytes] | None:
        paths = (_filled(layout, variables) for layout in self._layouts)
        path = next((path for path in paths if self._tree.kind(path) is Entry.FILE), None)
        return (self._tree.origin(path), self._tree.read(path)) if path else None


class _CrdFile(Catalogue):
    def __init__(self, name: str, content: bytes) -> None:
        super().__init__()
        self._file = name, content

    def _crd_files(self) -> Iterator[tuple[str, bytes]]:
        yield self._file

    def _schema_file(self, variables: dict[str, str]) -> None:
        return None


class _RemoteCatalogue(Catalogue):
    def __init__(self, runtime: Runtime, url: str) -> None:
        super().__init__()
        self._download = cache(lambda url: download(runtime, url))
        address, mark, query = url.partition("?")
        self._is_file = not _VARIABLE.search(url) and address.endswith((".yaml", ".yml", ".json"))
        self._url = url if self._is_file or _VARIABLE.search(url) else f"{address.rstrip('/')}/{_LAYOUT}{mark}{query}"

    def _crd_files(self) -> Iterator[tuple[str, bytes]]:
        if self._is_file:
            yield shown_url(self._url), self._download(self._url)

    def _schema_file(self, variables: dict[str, str]) -> tuple[str, bytes] | None:
        url = _filled(self._url, variables)
        try:
            return None if self._is_file else (shown_url(url), self._download(url))
        except FluxdiffError as error:
            # A catalogue answers 404 for a kind that it lacks, and that answer is not cached.
            if isinstance(error, UnavailableError) and not isinstance(error, OfflineError):
                raise
            return None


@cache
def catalogue_at(place: str, runtime: Runtime, checkout: Path) -> Catalogue:
    """What one `--schemas` names. All clusters of a run share it."""
    if unknown := set(_VARIABLE.findall(place)) - set(_VARIABLES):
        raise FluxdiffError(f"--schemas knows no {{{{.{min(unknown)}}}}}; write a template such as {_LAYOUT}")
    if re.match(r"(?i)https?://", place):
        return _RemoteCatalogue(runtime, place)
    start = place.rfind("/", 0, variable.start()) + 1 if (variable := _VARIABLE.search(place)) else len(place)
    path = Path(place[:start]).resolve()
    if path.is_dir():
        tree = FolderTree(path, checkout)
        return FolderCatalogue(tree, (place[start:],)) if variable else FolderCatalogue(tree)
    if not path.is_file():
        raise FluxdiffError(f"--schemas {shown_url(place)}: there is no such folder or file, and it is no http(s) URL")
    return _CrdFile(place, read_file(path, place))


def _filled(template: str, variables: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda match: variables[match[1]], template)


def _crds_in(content: bytes, file: str, kind: Kind) -> Iterator[Json]:
    for text in _parts_about(content, kind):
        for document in yamlio.parse(text, file, unique_keys=False):
            items = mappings_at(document.value, "items") or mappings_at(document.value) or [document.value]
            for crd in (item for item in items if ObjectId.of(item).type == CRD and defined_kind(item) == kind):
                # What a cluster has added to a CRD would keep another server from taking it.
                metadata = {"name": ObjectId.of(crd).name, "annotations": mapping_at(crd, "metadata", "annotations")}
                yield {"apiVersion": crd["apiVersion"], "kind": CRD.name, "metadata": metadata, "spec": crd["spec"]}


def _parts_about(content: bytes, kind: Kind) -> Iterator[bytes]:
    """Parsing all of a cluster's CRDs takes many seconds, so only the documents or items that spell a kind are read."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        yield content
        return
    words = [to_bytes(word) for word in (CRD.name, *kind)]
    for document in yamlio.document_texts(content):
        is_list = re.search(rb"(?m)^items:\s*^- ", document)
        for part in _LIST_ITEM.findall(document) if is_list else [document]:
            if all(word in part for word in words):
                # The empty lines keep the line numbers of an error right.
                yield b"\n" * content.count(b"\n", 0, content.find(part)) + part


def _schema_in(file: str, content: bytes) -> Json:
    try:
        written = json.loads(content)
        if isinstance(written, dict):
            # Only a CRD says whether the status is kept apart, and nearly all say so.
            return reduced(_as_in_a_crd(written)) | {"statusApart": True}
    except json.JSONDecodeError as error:
        raise FluxdiffError(f"invalid JSON: {error.msg}", file=file, line=error.lineno) from None
    except (ValueError, RecursionError):
        pass
    raise FluxdiffError("it must be a JSON schema, which is a mapping in UTF-8", file=file)


def _as_in_a_crd(schema: Any) -> Any:
    """Undo what converters do to a CRD's schema. A mapping with declared fields is closed, as it is to the server."""
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    if isinstance(types := schema.get("type"), list):
        others = [name for name in types if name != "null"]
        result |= {"type": others[0] if len(others) == 1 else None, "nullable": "null" in types}
    if schema.get("additionalProperties") is True or not (
        schema.keys() & {"properties", "additionalProperties", "items"}
    ):
        result["x-kubernetes-preserve-unknown-fields"] = True
    result["properties"] = {name: _as_in_a_crd(child) for name, child in mapping_at(schema, "properties").items()}
    return result | {key: _as_in_a_crd(schema[key]) for key in ("items", "additionalProperties") if key in schema}
