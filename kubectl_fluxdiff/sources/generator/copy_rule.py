"""One `copy` rule of an ArtifactGenerator (fluxcd/source-watcher internal/builder)."""

import contextlib
import functools
import itertools
import posixpath
import re

from kubectl_fluxdiff.adapters.archives import extract
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.flux_releases import Rules
from kubectl_fluxdiff.sources.assembled import AssembledTree
from kubectl_fluxdiff.sources.generator.globs import DoubleStar, go_glob
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import Json, list_at, merge_maps, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp, is_within

_GLOB = re.compile(r"[*?\[\]]")
# Go finds nothing below `./apps`, but it does list the folder `.` for a pattern such as `./*`.
_DOT_BEFORE_GLOB = re.compile(r"^\./(?=[^/]*[*?\[])")
_TARBALLS = (".tar.gz", ".tgz")


class CopyRule:
    def __init__(
        self, rule: Json, source: Tree, artifact: AssembledTree, flux: Rules, *, in_place: bool = False
    ) -> None:
        """`in_place` says that source-watcher builds the artifact in the very folder that holds `source`."""
        self._rule = rule
        self._source = source
        self._artifact = artifact
        self._flux = flux
        self._in_place = in_place
        self._strategy = text_at(rule, "strategy")
        self._pattern = text_at(rule, "from").partition("/")[2]
        self._to = text_at(rule, "to")
        if not self._to.startswith("@artifact/"):
            raise FluxdiffError(f"`to: {self._to}` must start with @artifact/")
        self._destination = _inside(self._to.removeprefix("@artifact/"))
        self._base = "/".join(
            itertools.takewhile(lambda step: not _GLOB.search(step), _inside(self._pattern).split("/"))
        )
        patterns = map(str, list_at(rule, "exclude"))
        self._exclusions = [(DoubleStar(text), flux.excludes_by_name and "/" not in text) for text in patterns]

    def apply(self) -> None:
        is_glob = _GLOB.search(self._pattern) is not None
        if is_glob:
            paths = self._matches()
        elif self._source.kind(self._base):
            paths = [self._base]
        else:
            paths = []
        if gap := self._source.gap_at(self._base):
            self._artifact.add_gap(self._destination, gap)
        elif not paths:
            raise FluxdiffError(f"it matches no file: {self._source.why_absent(self._base) or self._advice()}")
        if is_glob:
            self._apply_to_matches(paths, may_lack_some=gap is not None)
        elif paths:
            self._apply_to_named(self._base)

    def copy_uncommitted(self) -> None:
        """Copy, in place of the source's files, those on disk that the rule would match if git committed them."""
        source, on_disk = self._source, AssembledTree()
        folders = [self._base] if source.kind(self._base) is Entry.FOLDER and self._strategy != "Extract" else []
        for folder in folders:
            folders += (posixpath.join(folder, n) for n, kind in source.entries(folder).items() if kind is Entry.FOLDER)
            for path in source.uncommitted(folder):
                on_disk.add(path, source, path)
        # Usually the rule matches none of them.
        with contextlib.suppress(FluxdiffError):
            CopyRule(self._rule | {"strategy": ""}, on_disk, self._artifact, self._flux).apply()

    def _matches(self) -> list[str]:
        pattern = _DOT_BEFORE_GLOB.sub("", self._pattern)
        return DoubleStar(pattern).glob(self._source) if self._strategy == "Extract" else go_glob(self._source, pattern)

    def _advice(self) -> str:
        if self._strategy != "Extract" and ("**/" in self._pattern or "{" in self._pattern):
            return "in a copy, `**` is exactly one level and braces are plain text; copy the folder and use `exclude`"
        return "check the path"

    def _apply_to_matches(self, paths: list[str], *, may_lack_some: bool) -> None:
        kept = [path for path in paths if not self._is_excluded(path)]
        if not (kept or may_lack_some):
            raise FluxdiffError("`exclude` leaves out everything that it matches; narrow that, or remove the rule")
        # `dir/**` puts the folder's contents at the destination. Any other match keeps its whole path.
        prefix = self._pattern.removesuffix("**") if self._pattern.endswith("/**") else ""
        for path in kept:
            if self._strategy != "Extract":
                self._copy(path, posixpath.join(self._destination, path.removeprefix(prefix)))
            elif path.lower().endswith(_TARBALLS):
                self._extract(path)

    def _apply_to_named(self, path: str) -> None:
        is_folder = self._source.kind(path) is Entry.FOLDER
        if not is_folder and self._is_excluded(path):
            return
        if self._strategy == "Extract":
            self._extract(path)
        elif is_folder or self._to.endswith("/") or self._artifact.kind(self._destination) is Entry.FOLDER:
            self._copy(path, clamp(posixpath.join(self._destination, posixpath.basename(path))))
        else:
            self._copy(path, self._destination)

    def _copy(self, path: str, target: str) -> None:
        """Merge applies only to a file that the rule matches itself, and not to those inside a folder."""
        source, artifact = self._source, self._artifact
        is_folder = source.kind(path) is Entry.FOLDER
        if not is_folder and self._strategy == "Merge" and artifact.kind(target) is Entry.FILE:
            merged = merge_maps(_values(artifact, target), _values(source, path))
            artifact.add(target, source, path, yamlio.dump(merged).encode())
        elif self._in_place and path == target:
            # Source-watcher truncates the target before it reads, so a file copied onto itself ends up empty.
            for file in source.walk(path) if is_folder else [path]:
                if not self._is_excluded(file, path):
                    artifact.add(file, source, file, b"")
        elif is_folder:
            artifact.add_folder(target, source, path, lambda inner: self._is_excluded(inner, path))
        else:
            artifact.add(target, source, path)

    def _extract(self, path: str) -> None:
        source = self._source
        if source.kind(path) is not Entry.FILE or not path.lower().endswith(_TARBALLS):
            raise FluxdiffError(f"Extract takes only .tar.gz and .tgz files, and {source.origin(path)} is not one")
        self._artifact.make_folder(self._destination)
        for name, content in extract(source.read(path), source.origin(path)):
            target = clamp(posixpath.join(self._destination, name))
            if content is None:
                self._artifact.make_folder(target)
            else:
                self._artifact.add(target, source, path, content)

    def _is_excluded(self, path: str, matched_folder: str = "") -> bool:
        roots = ("", self._base) if self._flux.excludes_from_either_root else (matched_folder,)
        spellings = {path.removeprefix(f"{root}/") for root in roots}
        return any(
            any(map(glob.matches, spellings)) or (fits_names and glob.matches(posixpath.basename(path)))
            for glob, fits_names in self._exclusions
        )


def _inside(path: str) -> str:
    normal = posixpath.normpath(path or ".")
    if posixpath.isabs(normal) or is_within(normal, ".."):
        raise FluxdiffError(f"the path {path} leads outside its source or artifact")
    return "" if normal == "." else normal


def _values(tree: Tree, path: str) -> Json:
    """All the documents of a file, merged into one."""
    documents = yamlio.parse(tree.read(path), tree.origin(path), unique_keys=False)
    for document in documents:
        if not isinstance(document.value, dict):
            message = "Merge takes only YAML mappings; copy this file with another strategy"
            raise FluxdiffError(message, file=tree.origin(path), line=document.line)
    return functools.reduce(merge_maps, (document.value for document in documents), {})
