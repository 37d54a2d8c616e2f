"""What source-controller has of a GitRepository before it applies any ignore rule."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp, is_within
from kubectl_fluxdiff.support.records import record


class BrokenSourceError(FluxdiffError):
    """Source-controller would make no artifact. The message does not name the source."""


@record
class Include:
    """One entry of `spec.include`. `artifact` is that of the repository called `name`."""

    name: str
    artifact: Tree
    from_path: str
    to_path: str


def clone(files: Tree, left_out: Mapping[str, str], only: Sequence[str], includes: Sequence[Include]) -> Tree:
    """Return the files that source-controller checks out, with its includes in place.

    `left_out` maps folders to the reason why the source skips them. `only` is its `sparseCheckout`.
    """
    tree = _Partial(files, left_out, only) if left_out or only else files
    for listed in only:
        path = clamp(listed)
        if not (tree.kind(path) or path in left_out or files.gap_at(path)):
            why = tree.why_absent(path) or "there is no such folder"
            raise BrokenSourceError(f"spec.sparseCheckout lists {listed}, but {why}; restore it or change the list")
    for include in includes:
        _check(include, tree)
        tree = _WithInclude(tree, include)
    return tree


def _check(include: Include, tree: Tree) -> None:
    """Flux moves the included path into place by renaming it, so only a file can replace a file."""
    artifact, path = include.artifact, include.from_path
    kind = artifact.kind(path)
    if kind is None and not artifact.gap_at(path):
        why = artifact.why_absent(path) or "it does not exist"
        raise BrokenSourceError(f"spec.include takes {path} from {include.name}, but {why}; correct its fromPath")
    obstacle = include.to_path
    while (existing := tree.kind(obstacle)) is None:
        obstacle = posixpath.dirname(obstacle)
    is_blocked = Entry.FOLDER in (kind, existing) if obstacle == include.to_path else existing is Entry.FILE
    if is_blocked:
        raise BrokenSourceError(
            f"spec.include puts {include.name} at {include.to_path or '.'}, but {obstacle or 'the root'} exists "
            "already; choose a toPath that does not"
        )


class _Partial(Tree):
    """A clone that is sparse, or lacks its submodules."""

    def __init__(self, files: Tree, left_out: Mapping[str, str], only: Sequence[str]) -> None:
        self._files = files
        self._left_out = left_out
        # go-git compares plain text, so `apps` also takes `apps-old/` and `apps.yaml`.
        self._prefixes = tuple(path.removeprefix("./") for path in only) or ("",)
        self._listings: dict[str, dict[str, Entry]] = {}

    def entries(self, folder: str) -> Mapping[str, Entry]:
        if folder not in self._listings:
            found = self._files.entries(folder).items()
            self._listings[folder] = {
                name: kind for name, kind in found if not self._exclusion(posixpath.join(folder, name), kind)
            }
        return self._listings[folder]

    def read(self, path: str) -> bytes:
        return self._files.read(path)

    def origin(self, path: str) -> str:
        return self._files.origin(path)

    def find(self, name: str) -> list[str]:
        return [path for path in self._files.find(name) if self.kind(path)]

    def gaps(self) -> Mapping[str, str]:
        return self._files.gaps()

    def why_absent(self, path: str) -> str | None:
        kind = self._files.kind(path)
        return self._exclusion(path, kind) if kind else self._why_skipped(path) or self._files.why_absent(path)

    def uncommitted(self, folder: str) -> Iterator[str]:
        return (path for path in self._files.uncommitted(folder) if not self._exclusion(path, Entry.FILE))

    def _why_skipped(self, path: str) -> str | None:
        return next((why for folder, why in self._left_out.items() if is_within(path, folder)), None)

    def _exclusion(self, path: str, kind: Entry) -> str | None:
        if why := self._why_skipped(path):
            return why
        if kind is Entry.FOLDER:
            leads_to_one = any(prefix.startswith(f"{path}/") for prefix in self._prefixes)
            is_taken = f"{path}/".startswith(self._prefixes) or (leads_to_one and bool(self.entries(path)))
        else:
            is_taken = path.startswith(self._prefixes)
        return None if is_taken else "the source's spec.sparseCheckout leaves it out"


class _WithInclude(Tree):
    def __init__(self, files: Tree, include: Include) -> None:
        self._files = files
        self._include = include
        self._kind = include.artifact.kind(include.from_path)

    def entries(self, folder: str) -> Mapping[str, Entry]:
        tree, inner = self._locate(folder)
        own = tree.entries(inner) if tree.kind(inner) is Entry.FOLDER else {}
        to_path = self._include.to_path
        if self._kind is None or folder == to_path or not is_within(to_path, folder):
            return own
        name, _, deeper = _moved(to_path, folder, "").partition("/")
        return {**own, name: Entry.FOLDER if deeper else self._kind}

    def read(self, path: str) -> bytes:
        tree, inner = self._locate(path)
        return tree.read(inner)

    def origin(self, path: str) -> str:
        tree, inner = self._locate(path)
        return tree.origin(inner)

    def find(self, name: str) -> list[str]:
        to_path = self._include.to_path
        included: Iterable[str] = []
        if self._kind is Entry.FOLDER:
            included = self.walk(to_path)
        elif self._kind:
            included = [to_path]
        return list(dict.fromkeys([*self._files.find(name), *(p for p in included if posixpath.basename(p) == name)]))

    def gaps(self) -> Mapping[str, str]:
        gap = self._include.artifact.gap_at(self._include.from_path)
        gaps = dict(self._files.gaps())
        if gap:
            gaps[self._include.to_path] = gap
        return gaps

    def why_absent(self, path: str) -> str | None:
        tree, inner = self._locate(path)
        return tree.why_absent(inner)

    def uncommitted(self, folder: str) -> Iterator[str]:
        tree, inner = self._locate(folder)
        paths = (_moved(path, inner, folder) for path in tree.uncommitted(inner))
        # People keep a git-ignored copy of what is included at its toPath, so that kustomize builds locally.
        return (path for path in paths if self._is_included(folder) or not self._is_included(path))

    def _is_included(self, path: str) -> bool:
        return is_within(path, self._include.to_path)

    def _locate(self, path: str) -> tuple[Tree, str]:
        if self._is_included(path):
            return self._include.artifact, _moved(path, self._include.to_path, self._include.from_path)
        return self._files, path


def _moved(path: str, old_folder: str, new_folder: str) -> str:
    return posixpath.join(new_folder, path[len(old_folder) :].lstrip("/")).rstrip("/")
