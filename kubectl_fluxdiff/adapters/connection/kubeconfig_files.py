"""Finding, reading and merging kubeconfig files, as client-go's ClientConfigLoadingRules does."""

import os
from dataclasses import field
from pathlib import Path
from typing import Any, TypeVar

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import ClusterError
from kubectl_fluxdiff.support.records import record

T = TypeVar("T")


@record
class Section:
    """A mapping in a kubeconfig that knows where it stands. Its errors never quote a value."""

    values: Json = field(default_factory=dict, repr=False)
    file: Path | None = None
    label: str = ""

    def text(self, key: str) -> str:
        return self._typed(key, str, "text")

    def flag(self, key: str) -> bool:
        return self._typed(key, bool, "true or false")

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self._list(key, str, "a list of text"))

    def section(self, key: str) -> "Section":
        return Section(self._typed(key, dict, "a mapping"), self.file, self.label)

    def sections(self, key: str) -> list["Section"]:
        return [Section(item, self.file, self.label) for item in self._list(key, dict, "a list of mappings")]

    def path(self, key: str) -> Path | None:
        """A relative path starts at the file that holds it."""
        name = self.text(key)
        folder = self.file.parent if self.file else Path()
        return folder / name if name else None

    def error(self, problem: str) -> ClusterError:
        place = [f"kubeconfig {self.file}", self.label] if self.file else []
        return ClusterError(": ".join(filter(None, (*place, problem))))

    def _list(self, key: str, kind: type, expected: str) -> list[Any]:
        items: list[Any] = self._typed(key, list, expected)
        if not all(isinstance(item, kind) for item in items):
            raise self.error(f"{key} must be {expected}")
        return items

    def _typed(self, key: str, kind: type[T], expected: str) -> T:
        value = self.values.get(key)
        if value is None:
            return kind()
        if not isinstance(value, kind):
            raise self.error(f"{key} must be {expected}")
        return value


@record
class Kubeconfig:
    """The files merged: the first to define a name, or the current context, wins."""

    searched: tuple[Path, ...]
    current_context: str
    entries: dict[tuple[str, str], Section]

    @property
    def is_empty(self) -> bool:
        return not self.entries and not self.current_context

    @property
    def places(self) -> str:
        return ", ".join(map(str, self.searched))

    def names(self, kind: str) -> list[str]:
        return sorted(name for its_kind, name in self.entries if its_kind == kind)

    def find(self, kind: str, name: str, *, required: bool) -> Section:
        if required and (kind, name) not in self.entries:
            known = ", ".join(self.names(kind))
            advice = f"choose one of these with --{kind}: {known}" if known else f"it defines no {kind}s"
            raise ClusterError(f'{kind} "{name}" does not exist in kubeconfig {self.places}; {advice}')
        return self.entries.get((kind, name), Section())


def load_kubeconfig(explicit: str | None) -> Kubeconfig:
    listed = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
    names = [explicit] if explicit else list(listed) or [os.path.expanduser("~/.kube/config")]
    paths = tuple(dict.fromkeys(Path(os.path.abspath(name)) for name in names))
    current_context = ""
    entries: dict[tuple[str, str], Section] = {}
    for path in paths:
        root = _read(path, required=bool(explicit))
        current_context = current_context or root.text("current-context")
        entries = _named_entries(root) | entries
    return Kubeconfig(paths, current_context, entries)


def _read(path: Path, *, required: bool) -> Section:
    try:
        document = yamlio.load(path.read_bytes())
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not required:
            return Section()
        raise ClusterError(f"cannot read kubeconfig {path}: {error.strerror}") from None
    except yamlio.YamlError as error:
        line = f", line {error.line}" if error.line else ""
        raise ClusterError(f"kubeconfig {path}{line}: {error.message}") from None
    if document is None:
        return Section()
    if not isinstance(document, dict) or document.get("kind") not in (None, "", "Config"):
        raise ClusterError(f"{path} is not a kubeconfig: expected a mapping with clusters, users and contexts")
    return Section(document, path)


def _named_entries(root: Section) -> dict[tuple[str, str], Section]:
    entries = {}
    for kind in ("cluster", "user", "context"):
        for item in root.sections(f"{kind}s"):
            name = item.text("name")
            if (kind, name) in entries:
                raise root.error(f'{kind} "{name}" is defined twice; remove one')
            entries[kind, name] = Section(item.section(kind).values, root.file, f'{kind} "{name}"')
    return entries
