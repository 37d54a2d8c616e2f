"""The changed files that no rendering reads. Silence about them could pass for "no changes"."""

import contextlib
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.discover.work_list import Setting
from kubectl_fluxdiff.documents import text_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.problems import Problem, counted, listed
from kubectl_fluxdiff.paths import is_within
from kubectl_fluxdiff.render.kustomization_file import NAMES
from kubectl_fluxdiff.settings import FILE
from kubectl_fluxdiff.sources.trees import Entry, Tree


@dataclass(frozen=True)
class Gaps:
    unjudged: tuple[str, ...] = ()
    """Changed files that may belong to an owner which was skipped."""
    suspects: frozenset[str] = frozenset()
    """The paths of those owners."""
    problems: tuple[Problem, ...] = ()


class Coverage:
    def __init__(self, setting: Setting, commit: str, snapshots: Iterable[Snapshot]) -> None:
        self._setting = setting
        self._then, self._now = setting.files(commit), setting.files(None)
        snapshots = list(snapshots)
        self._selected = [member for snapshot in snapshots for member in snapshot.selected]
        self._read = _paths_of(member for snapshot in snapshots for member in snapshot.members.values())
        edited = sorted(setting.checkout.git.edited_since(commit) - self._read - {FILE})
        self._unread = [
            path for path in edited if not _is_hidden(path) and _content(self._then, path) != _content(self._now, path)
        ]

    def gaps(self, *, whole: bool) -> Gaps:
        """`whole` says that the run has evaluated every cluster of the checkout."""
        if not self._unread:
            return Gaps()
        manifests = [path for path in self._unread if self._is_manifest(path)]
        skipped = [m.owner for m in self._selected if m.skip_reason and not m.left_behind]
        # Where the checkout has the path of a skipped Kustomization, its source may well be this checkout.
        folders = {k.path: k.folder for k in skipped if isinstance(k, Kustomization) and self._is_folder(k.folder)}
        inside = {
            path: [f for f in self._unread if folder and is_within(f, folder) and not f.endswith(".md")]
            for path, folder in folders.items()
        }
        suspects = {path for path in folders if manifests or inside[path]}
        unjudged = sorted({*(manifests if folders else ()), *(file for files in inside.values() for file in files)})
        forgotten = list(self.forgotten())
        unjudged = [path for path in unjudged if all(problem.file != path for problem in forgotten)]
        said = {*unjudged, *(problem.file for problem in forgotten)}
        idle = [path for path in manifests if path not in said and self._now.kind(path)]
        if whole and idle and not any(member.failed for member in self._selected):
            forgotten.append(
                Problem.warning(
                    f"no cluster that was found applies {counted(len(idle), 'changed manifest')}: {listed(idle)}"
                )
            )
        return Gaps(tuple(unjudged), frozenset(suspects if unjudged else ()), tuple(forgotten))

    def forgotten(self) -> Iterator[Problem]:
        """New manifests beside a kustomization file that is built, and that none lists."""
        built = _paths_of(self._selected) if self._unread else set()
        for path in self._unread:
            is_new = self._then.kind(path) is None and posixpath.basename(path) not in NAMES and self._is_manifest(path)
            if (
                is_new
                and (file := self._nearest_kustomization_file(path, built))
                and not self._setting.survey(None).is_listed(path)
            ):
                yield Problem.warning(
                    f"no kustomization file lists this new manifest, so Flux will not apply it; add it to {file}", path
                )

    def _nearest_kustomization_file(self, path: str, built: set[str]) -> str | None:
        for folder in _parents(path):
            if found := next((file for name in NAMES if self._now.kind(file := posixpath.join(folder, name))), None):
                return found if found in built else None
        return None

    def _is_manifest(self, path: str) -> bool:
        if posixpath.basename(path) in NAMES:
            return True
        is_template = any(self._now.kind(posixpath.join(folder, "Chart.yaml")) for folder in _parents(path))
        with contextlib.suppress(yamlio.YamlError):
            if path.endswith((".yaml", ".yml")) and not is_template:
                documents = yamlio.parse(_content(self._now, path) or _content(self._then, path) or b"", typed=False)
                return any(text_at(d.value, "kind") and text_at(d.value, "metadata", "name") for d in documents)
        return False

    def _is_folder(self, path: str) -> bool:
        return Entry.FOLDER in (self._then.kind(path), self._now.kind(path))


def _paths_of(members: Iterable[Evaluation]) -> set[str]:
    return {path for member in members if member.recipe for path in member.recipe.outline.paths}


def _parents(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


def _is_hidden(path: str) -> bool:
    return path.startswith(".") and "/" in path


def _content(tree: Tree, path: str) -> bytes | None:
    with contextlib.suppress(FluxdiffError):
        return tree.read(path) if tree.kind(path) is Entry.FILE else None
    return None
