"""Every place where a kustomization file, or a built-in plugin's configuration, names another file."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.support.documents import FieldPath, Json, list_at, map_leaves, mapping_at, mappings_at
from kubectl_fluxdiff.support.paths import clamp, joined

PLUGIN_FIELDS = ("generators", "transformers", "validators")
_REMOTE = re.compile(r"(?i)git::|(?:https?|ssh|file)://|[a-z][a-z0-9-]*@[^/:]+[/:]|github\.com[/:]")


class Role(Enum):
    """What the build uses a file for, which decides how the controller decrypts it."""

    RESOURCE = auto()
    PATCH = auto()
    SECRET_ENV = auto()
    SECRET_FILE = auto()
    OTHER = auto()


class FileReference(NamedTuple):
    field: str
    target: str
    role: Role = Role.OTHER
    key: str = ""
    """The key under which a generator stores the file."""
    has_selector: bool = False
    """A patch with a `target` does not need to name its object."""

    @property
    def may_be_inline(self) -> bool:
        return self.field in (*PLUGIN_FIELDS, "patchesStrategicMerge", "paths") and ":" in self.target


def is_remote(target: str) -> bool:
    return not target.startswith(".") and _REMOTE.match(target) is not None


def references(kustomization: Json) -> Iterator[FileReference]:
    def present(*fields: str) -> Iterator[str]:
        return filter(kustomization.get, fields)

    for field in present("resources", "bases", "components", *PLUGIN_FIELDS):
        role = Role.OTHER if field in PLUGIN_FIELDS else Role.RESOURCE
        yield from (FileReference(field, target, role) for target in _texts(list_at(kustomization, field)))
    for field in present("crds", "configurations", "patchesStrategicMerge"):
        yield from (FileReference(field, target) for target in _texts(list_at(kustomization, field)))
    for field in present("patches", "patchesJson6902", "replacements"):
        role = Role.PATCH if field == "patches" else Role.OTHER
        for entry in mappings_at(kustomization, field):
            yield from (
                FileReference(field, t, role, has_selector="target" in entry) for t in _texts([entry.get("path")])
            )
    for field in present("openapi"):
        yield from (FileReference(field, target) for target in _texts([mapping_at(kustomization, field).get("path")]))
    for field in present("configMapGenerator", "secretGenerator"):
        roles = (Role.SECRET_FILE, Role.SECRET_ENV) if field == "secretGenerator" else (Role.OTHER, Role.OTHER)
        for generator in mappings_at(kustomization, field):
            yield from _generator_inputs(generator, field, *roles)


@lru_cache(maxsize=4096)
def listed_in(path: str, content: bytes) -> Mapping[str, set[Role]]:
    """The paths that a kustomization file names, each with what it is used for. A broken file names none."""
    found: dict[str, set[Role]] = {}
    with contextlib.suppress(yamlio.YamlError):
        for document in yamlio.parse(content, unique_keys=False):
            for reference in references(mapping_at(document.value)):
                target = clamp(joined(posixpath.dirname(path), reference.target))
                found.setdefault(target, set()).add(reference.role)
    return found


def with_targets(kustomization: Json, targets: Mapping[tuple[str, str], str]) -> Json:
    """`targets` gives the new target of a reference, by its field and its present target."""

    def changed(path: FieldPath, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        field, inner = str(path[0]), path[2:3]
        if inner == ("files",) and "=" in value:
            key, _, target = value.partition("=")
            return f"{key}={targets.get((field, target), target)}"
        return (
            targets.get((field, value), value) if inner in ((), ("path",), ("files",), ("envs",), ("env",)) else value
        )

    rewritten: Json = map_leaves(kustomization, changed)
    return rewritten


def plugin_references(config: Json) -> Iterator[FileReference]:
    single = [
        config.get("path"),
        config.get("targetFilePath"),
        *(r.get("path") for r in mappings_at(config, "replacements")),
    ]
    yield from (FileReference("path", target) for target in _texts(single))
    yield from (FileReference("paths", target) for target in _texts(list_at(config, "paths")))
    yield from _generator_inputs(config, "files", Role.OTHER, Role.OTHER)


def _generator_inputs(generator: Json, field: str, file_role: Role, env_role: Role) -> Iterator[FileReference]:
    for entry in _texts(list_at(generator, "files")):
        key, equals, target = entry.partition("=")
        yield FileReference(field, target if equals else entry, file_role, key if equals else posixpath.basename(entry))
    yield from (
        FileReference(field, target, env_role) for target in _texts([*list_at(generator, "envs"), generator.get("env")])
    )


def _texts(values: list[Any]) -> list[str]:
    return [value for value in values if isinstance(value, str) and value]
