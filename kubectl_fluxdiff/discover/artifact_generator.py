"""ExternalArtifacts, assembled by an ArtifactGenerator's copy rules (fluxcd/source-watcher)."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from kubectl_fluxdiff import patterns, yamlio
from kubectl_fluxdiff.adapters.archives import unpack
from kubectl_fluxdiff.adapters.trees import Entry, Tree
from kubectl_fluxdiff.discover.assembled import AssembledTree
from kubectl_fluxdiff.documents import Json, list_at, map_leaves, mapping_at, mappings_at, merge_maps, text_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import ObjectId, source_id
from kubectl_fluxdiff.paths import is_within

_CAPTURE = re.compile(r"\{(\w+)\}")
_GLOB = re.compile(r"[*?\[\]]")
_TARBALLS = (".tar.gz", ".tgz")


class Generator:
    def __init__(self, manifest: Json, open_source: Callable[[ObjectId], Tree]) -> None:
        self.id = ObjectId.of(manifest)
        self._spec = mapping_at(manifest, "spec")
        self._open_source = open_source

    def rules_for(self, name: str) -> list[Json] | None:
        """The copy rules of the artifact called `name`, if this generator makes it."""
        for artifact in mappings_at(self._spec, "artifacts"):
            template = text_at(artifact, "name")
            if not name.startswith(template.partition("{")[0]):
                continue
            for captures in self._captures:
                if _filled(template, captures).lower() == name:
                    rules: list[Json] = _filled(mappings_at(artifact, "copy"), captures)
                    return rules
        return None

    def sources_of(self, rules: list[Json]) -> list[Tree]:
        return [self._split(text_at(rule, "from"))[0] for rule in rules]

    def assemble(self, rules: list[Json]) -> Tree:
        artifact = AssembledTree()
        for rule in rules:
            source, pattern = self._split(text_at(rule, "from"))
            destination = text_at(rule, "to")
            if not destination.startswith("@artifact/"):
                raise self._error(f"`to: {destination}` must start with @artifact/")
            folder = self._inside(destination.removeprefix("@artifact/"))
            into_folder = destination.endswith("/") or artifact.kind(folder) is Entry.FOLDER
            for path, target in list(self._copies(rule, source, pattern, folder, into_folder)):
                if rule.get("strategy") == "Extract":
                    for name, content in (
                        unpack(source.read(path), source.origin(path)).items() if path.endswith(_TARBALLS) else ()
                    ):
                        artifact.add(posixpath.join(folder, name), source, path, content)
                elif rule.get("strategy") == "Merge" and artifact.kind(target) is Entry.FILE:
                    old, new = (
                        mapping_at(yamlio.load(t.read(p), t.origin(p))) for t, p in ((artifact, target), (source, path))
                    )
                    artifact.add(target, source, path, yamlio.dump(merge_maps(old, new)).encode())
                else:
                    artifact.add(target, source, path)
        return artifact

    def _copies(
        self, rule: Json, source: Tree, pattern: str, folder: str, into_folder: bool
    ) -> Iterator[tuple[str, str]]:
        """Each file that a rule selects, and where it goes."""
        base = "/".join(itertools.takewhile(lambda step: not _GLOB.search(step), pattern.split("/")))
        kind = source.kind(base)
        if base == pattern and kind is Entry.FILE:
            pairs = [(base, posixpath.join(folder, posixpath.basename(base)) if into_folder else folder)]
        else:
            files = source.walk(base) if kind is Entry.FOLDER else ()
            # `dir/` is copied as a folder and `dir/**` as its contents; any other match keeps its whole path.
            stripped = posixpath.dirname(base) if base == pattern else base if pattern == f"{base}/**" else ""
            selected = (path for path in files if base == pattern or _matches_at_any_level(path, pattern))
            pairs = [(path, posixpath.join(folder, posixpath.relpath(path, stripped or "."))) for path in selected]
        if not pairs:
            raise self._error(
                f"`from: {rule.get('from')}` matches no file: {source.why_absent(base) or 'check the path'}"
            )
        for path, target in pairs:
            if not any(_is_excluded(path, base, str(exclusion)) for exclusion in list_at(rule, "exclude")):
                yield path, target

    @cached_property
    def _captures(self) -> list[dict[str, str]]:
        """One set of values for each folder that `pathPattern` matches."""
        if not (path_pattern := text_at(self._spec, "pathPattern")):
            return [{}]
        source, pattern = self._split(path_pattern)
        found: list[tuple[str, dict[str, str]]] = [("", {})]
        for step in pattern.split("/"):
            literals, names = _CAPTURE.split(step)[::2], _CAPTURE.findall(step)
            matcher = re.compile("(.+)".join(map(re.escape, literals)))
            found = [
                (posixpath.join(folder, name), captures | dict(zip(names, match.groups(), strict=True)))
                for folder, captures in found
                for name, entry in sorted(source.entries(folder).items())
                if entry is Entry.FOLDER and (match := matcher.fullmatch(name))
            ]
        return [captures for _, captures in found]

    def _split(self, reference: str) -> tuple[Tree, str]:
        alias, _, path = reference.partition("/")
        source = next(
            (entry for entry in mappings_at(self._spec, "sources") if f"@{entry.get('alias')}" == alias), None
        )
        if source is None:
            raise self._error(f"{reference} starts with no alias of spec.sources")
        return self._open_source(source_id(source, self.id.namespace)), self._inside(path)

    def _inside(self, path: str) -> str:
        normal = posixpath.normpath(path or ".")
        if posixpath.isabs(normal) or is_within(normal, ".."):
            raise self._error(f"the path {path} leads outside its source or artifact")
        return "" if normal == "." else normal

    def _error(self, message: str) -> FluxdiffError:
        return FluxdiffError(f"{self.id}: {message}")


def _filled(template: Any, captures: dict[str, str]) -> Any:
    def fill(text: str) -> str:
        return _CAPTURE.sub(lambda capture: captures.get(capture[1], capture[0]), text)

    return map_leaves(template, lambda _, leaf: fill(leaf) if isinstance(leaf, str) else leaf)


def _matches_at_any_level(path: str, pattern: str) -> bool:
    """A pattern that matches a folder takes all that is in it."""
    from wcmatch import glob

    steps = path.split("/")
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    expressions, _ = glob.translate(pattern, flags=flags)
    return any(patterns.search(e, "/".join(steps[:depth])) for e in expressions for depth in range(len(steps), 0, -1))


def _is_excluded(path: str, base: str, pattern: str) -> bool:
    pattern = pattern if "/" in pattern else f"**/{pattern}"
    return _matches_at_any_level(path, pattern) or _matches_at_any_level(posixpath.relpath(path, base or "."), pattern)
