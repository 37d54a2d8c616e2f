"""Which files a build reads. Only these are copied for kustomize, and none may lie outside the artifact."""

import contextlib
import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from kubectl_fluxdiff.adapters.kustomize import Kustomize
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize import kustomization_file
from kubectl_fluxdiff.kustomize.kustomization_file import NAMES, IsIgnored
from kubectl_fluxdiff.kustomize.plugins import Listing, PluginResolver
from kubectl_fluxdiff.kustomize.references import (
    PLUGIN_FIELDS,
    FileReference,
    Role,
    is_remote,
    listed_in,
    references,
    with_targets,
)
from kubectl_fluxdiff.kustomize.remote_bases import FOLDER_FIELDS, RemoteBase, UnreachedError, WithRemoteBases
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sources.artifact import Artifact
from kubectl_fluxdiff.sources.ignore_rules import is_brought_back, is_hidden, parse_rules
from kubectl_fluxdiff.sources.trees import Entry, Tree, is_yaml
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import Json, list_at, mapping_at, text_at, texts_in, to_bytes
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp, is_within, joined
from kubectl_fluxdiff.support.records import record

if TYPE_CHECKING:
    from kubectl_fluxdiff.sources.fetcher import Fetcher

# A file:// base reads this machine, and kustomize hands a ref or a host to git as it is.
_UNSAFE_REMOTE = re.compile(r"(?i)file://|[?&](?:ref|version)=\s*-|(?://|@)-")
_BUILT_IN = ".fluxdiff-built-in-schema"
_CUSTOM = ".fluxdiff-custom-schema"
_DELETION = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "schema"}, "$patch": "delete"}
_LOADS_BUILT_IN = {"configMapGenerator": [{"name": "schema"}], "patches": [{"patch": json.dumps(_DELETION)}]}


class MissingFolderError(FluxdiffError):
    """The source lacks the folder to build."""


@record
class Plan:
    """The files that one kustomize build reads. Every path is relative to `tree`."""

    tree: Tree
    folder: str
    kustomizations: Mapping[str, Json]
    inputs: Mapping[str, bytes]
    uses: Mapping[str, FileReference]
    warnings: tuple[Problem, ...] = ()
    gap: str | None = None
    runs_plugins: bool = False
    has_remote_bases: bool = False
    """Kustomize will fetch something that is not among the inputs."""
    for_flux: bool = False
    """This is False for a plain overlay, which is built as the kustomize program builds it."""
    repositories: Mapping[str, RemoteBase] = field(default_factory=dict)
    """The fetched repositories among the inputs, by their folders."""
    downloads: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The downloaded files among the inputs, each with its URL and the folder that lists it."""

    @property
    def lists_remotes(self) -> bool:
        return bool(self.has_remote_bases or self.repositories or self.downloads)

    @cached_property
    def files(self) -> dict[str, bytes]:
        staged = self.kustomizations
        if self.for_flux:
            staged = with_built_in_schema(staged, self.folder, remote=self.has_remote_bases)
        return staged_files(staged, self.inputs)

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self.folder, self.files)

    @property
    def adds_to_names(self) -> bool:
        fields = ("namePrefix", "nameSuffix")
        return any(document.get(name) for document in self.kustomizations.values() for name in fields)

    @property
    def copies_values(self) -> bool:
        """Whether the build may move a value from one object into another."""
        fields = ("replacements", "vars", "transformers")
        return any(document.get(name) for document in self.kustomizations.values() for name in fields)

    def locate(self, text: str) -> tuple[str | None, int | None]:
        """Return the file and line of the first input that holds `text`."""
        needle = to_bytes(text)
        for path, content in self.inputs.items():
            if (offset := content.find(needle)) >= 0:
                return self.tree.origin(path), content.count(b"\n", 0, offset) + 1
        return None, None

    def locate_object(self, id: ObjectId) -> tuple[str | None, int | None]:
        """Return the file and line of the object, if exactly one manifest has its kind and name.

        An object that was generated, or renamed by a prefix, has no such manifest.
        """
        places = []
        for path, use in self.uses.items():
            if use.role is Role.RESOURCE and to_bytes(id.name) in self.inputs[path]:
                with contextlib.suppress(yamlio.YamlError):
                    for document in yamlio.parse(self.inputs[path]):
                        own = ObjectId.of(document.value)
                        if (own.kind, own.name) == (id.kind, id.name):
                            places.append((self.tree.origin(path), document.line))
        return places[0] if len(places) == 1 else (None, None)


def staged_files(kustomizations: Mapping[str, Json], inputs: Mapping[str, bytes]) -> dict[str, bytes]:
    # Kustomization files are written as we parsed them, so that kustomize follows no reference that we did not check.
    return {**inputs, **{path: _as_yaml(document) for path, document in kustomizations.items()}}


def fingerprint(folder: str, files: Mapping[str, bytes]) -> bytes:
    paths = sorted(files)
    names = to_bytes(json.dumps([folder, paths]))
    return hashlib.sha256(b"".join([names, *(_digest(files[path]) for path in paths)])).digest()


@lru_cache(maxsize=8192)
def _digest(content: bytes) -> bytes:
    """Every cluster lists the same large files, such as Flux's own manifests."""
    return hashlib.sha256(content).digest()


def make_plan(
    tree: Tree,
    folder: str,
    spec: Json | None,
    ignore_paths: tuple[str, ...],
    kustomize: Kustomize,
    fetcher: "Callable[[], Fetcher] | None" = None,
) -> Plan:
    """With no `spec`, the folder is a plain kustomize overlay."""
    rules = parse_rules(ignore_paths, "in --ignore-paths", folder)
    brings_back = any(not rule.hides for rule in rules)
    visible = tree.overridden_by(rules) if brings_back and isinstance(tree, Artifact) else tree

    def is_ignored(path: str) -> bool:
        if not rules:
            return False
        is_folder = visible.kind(path) is Entry.FOLDER
        # As in `flux build`, a hidden folder is listed as a base only if a `!` matches the folder itself.
        stays_hidden = is_folder and not tree.kind(path) and not is_brought_back(rules, path, is_folder)
        return stays_hidden or is_hidden(rules, path, is_folder)

    return _Planner(visible, kustomize, fetcher).plan(folder, spec, is_ignored)


def files_in_reach(tree: Tree, folder: str, components: list[object]) -> dict[str, bytes]:
    """The files that a build which cannot be planned may read once it is mended."""
    files: dict[str, bytes] = {}
    pending = [folder, *(clamp(posixpath.join(folder, str(name))) for name in components)]
    for path in pending:
        found: Iterable[str] = ()
        with contextlib.suppress(FluxdiffError):
            if tree.kind(path) is Entry.FOLDER:
                found = [file for file in tree.walk(path) if is_yaml(file) or _is_kustomization_file(file)]
            elif tree.kind(path) is Entry.FILE:
                files[path] = tree.read(path)
                if _is_kustomization_file(path):
                    found = listed_in(path, files[path]).keys()
        pending += set(found).difference(pending) if found else ()
    return files


def _is_kustomization_file(path: str) -> bool:
    return path.rpartition("/")[2] in NAMES


class _Planner:
    def __init__(self, tree: Tree, kustomize: Kustomize, fetcher: "Callable[[], Fetcher] | None") -> None:
        self._fetcher = fetcher
        self._bases = WithRemoteBases(tree, fetcher) if fetcher else None
        self._downloads: dict[str, tuple[str, str]] = {}
        self._tree = self._bases or tree
        self._kustomizations: dict[str, Json] = {}
        self._inputs: dict[str, bytes] = {}
        self._uses: dict[str, FileReference] = {}
        self._warnings: list[Problem] = []
        self._remote = False
        self._fetched: dict[tuple[str, str], str] = {}
        """The address of each fetched base or file, by the kustomization file and the path that now stands for it."""
        self._plugins = PluginResolver(
            kustomize,
            self._tree,
            self._kustomizations,
            lambda: staged_files(self._kustomizations, self._inputs),
            self._add_all,
        )

    def plan(self, folder: str, spec: Json | None, is_ignored: IsIgnored) -> Plan:
        tree = self._tree
        if tree.kind(folder) is not Entry.FOLDER:
            why = tree.why_absent(folder) or tree.gap_at(folder) or "there is no such folder"
            raise MissingFolderError(f"cannot build {tree.origin(folder)}: {why}")
        path = kustomization_file.find_in(tree, folder)
        if path is None:
            document = kustomization_file.generate(tree, folder, is_ignored)
            self._warnings += kustomization_file.uncommitted_manifests(tree, folder, is_ignored)
        elif spec is None:
            document = kustomization_file.read(tree, path)
        else:
            written, warnings = kustomization_file.read_leniently(tree, path)
            self._warnings += warnings
            document = kustomization_file.adopt(written, folder, is_ignored)
        if spec is not None:
            document = kustomization_file.amend(document, spec, tree, folder)
        self._visit(path or posixpath.join(folder, kustomization_file.NAMES[0]), document, (), decrypted=True)
        return Plan(
            tree,
            folder,
            self._kustomizations,
            self._inputs,
            self._uses,
            (*self._warnings, *self._plugins.warnings),
            gap=None if path else tree.gap_at(folder),
            runs_plugins=self._plugins.found,
            has_remote_bases=self._remote,
            for_flux=spec is not None,
            repositories=self._bases.repositories if self._bases else {},
            downloads=self._downloads,
        )

    def _visit(self, path: str, document: Json, parents: tuple[str, ...], *, decrypted: bool) -> None:
        """Add a kustomization file, and all that it refers to, to the plan.

        `decrypted` is whether the controller looks in this file for inputs to decrypt before the build.
        """
        file = self._tree.origin(path)
        if len(parents) >= limits.KUSTOMIZE_FOLDER_DEPTH:
            raise FluxdiffError(f"bases nest deeper than the limit of {limits.KUSTOMIZE_FOLDER_DEPTH}", file=file)
        if document.get("helmCharts") or document.get("helmChartInflationGenerator"):
            raise FluxdiffError("Flux does not inflate helmCharts; use a HelmRelease", file=file)
        for value in texts_in(document):
            if ":" in value:
                yamlio.enforce_limits(to_bytes(value), file)
        listed, parents = list(references(document)), (*parents, path)
        if remote := [r for r in listed if is_remote(r.target) and not _UNSAFE_REMOTE.search(unquote(r.target))]:
            document = self._with_fetched_bases(path, document, remote)
            listed = list(references(document))
        self._kustomizations[path] = document
        for reference in listed:
            self._follow(reference, parents, decrypted=decrypted)
        for name in PLUGIN_FIELDS:
            if document.get(name):
                for reference in self._plugins.resolve(Listing(path, name)):
                    self._follow(reference, parents, decrypted=False)

    def _with_fetched_bases(self, path: str, document: Json, remote: list[FileReference]) -> Json:
        """Replace each remote base and file with the path that it is fetched to."""
        bases, folder = self._bases, posixpath.dirname(path)
        if not bases:
            return document
        waits, targets = {}, {}
        for reference in remote:
            if self._tree.kind(joined(folder, reference.target)) is not Entry.FILE:
                with self._fetching(reference, path):
                    if wait := bases.start(reference):
                        waits[reference] = wait
        for reference, wait in waits.items():
            with self._fetching(reference, path):
                place = wait()
            if place in bases.downloads:
                self._downloads.setdefault(place, (reference.target, folder))
            relative = targets[reference.field, reference.target] = posixpath.relpath(f"/{place}", f"/{folder}")
            self._fetched[path, relative] = reference.target
        return with_targets(document, targets)

    @contextlib.contextmanager
    def _fetching(self, reference: FileReference, listing: str) -> Iterator[None]:
        try:
            yield
        except FluxdiffError as error:
            message = f"{reference.field} lists {reference.target}, but it cannot be fetched: {error}"
            file = self._tree.origin(listing)
            if error.is_ours:
                raise UnreachedError(message, reference.target, file) from None
            raise FluxdiffError(message, file=file) from None

    def _follow(self, reference: FileReference, parents: tuple[str, ...], *, decrypted: bool) -> None:
        """Add what a reference names to the plan. `parents` are the kustomization files that lead to it."""
        tree, target, listing = self._tree, reference.target, parents[-1]
        address = self._fetched.get((listing, target))

        def refuse(why: str) -> FluxdiffError:
            return FluxdiffError(f"{reference.field} lists {address or target}, but {why}", file=tree.origin(listing))

        folder = listing.rpartition("/")[0]
        path, bases = joined(folder, target), self._bases if self._fetched else None
        leaves_repository = bases and not address and bases.root_of(path) != bases.root_of(listing)
        if path == ".." or path.startswith(("/", "../")) or leaves_repository:
            raise refuse("a build may read nothing outside its source")
        kind = tree.kind(path)
        if bases and kind in (None, Entry.LINK) and (link := bases.link_on(path)):
            # Kustomize would follow it in its own clone, so this says nothing against the base.
            why = f"{tree.origin(link)} is a symbolic link, which is not followed in a remote base"
            raise UnreachedError(why, bases.repositories[bases.root_of(link)].url, tree.origin(listing))
        # Flux lifts kustomize's load restrictions only for its own source.
        is_remote_file = bases and kind is Entry.FILE and bases.root_of(path) and path not in self._downloads
        if is_remote_file and not is_within(path, folder):
            raise refuse("a remote base may read only the files in and below its own folder")
        is_address = is_remote(target)
        if is_address and _UNSAFE_REMOTE.search(unquote(target)):
            raise refuse("that is not a remote address that is safe to fetch")
        if is_address and kind is not Entry.FILE:
            network = self._fetcher().network if self._fetcher else None
            if network and (network.offline or network.route(target) != target):
                why = f"only kustomize can fetch {target} here, and it heeds neither --offline nor --mirror"
                raise UnreachedError(why, target, tree.origin(listing))
            self._remote = True
        elif kind is Entry.FILE:
            self._add_file(path, reference, decrypted=decrypted and not address)
        elif kind is Entry.FOLDER and reference.field in FOLDER_FIELDS:
            inner = kustomization_file.find_in(tree, path)
            if inner is None:
                hidden = tree.why_absent(posixpath.join(path, kustomization_file.NAMES[0])) or tree.gap_at(path)
                raise refuse("that folder has no kustomization file" + (f": {hidden}" if hidden else ""))
            if inner in parents:
                raise refuse("that leads back here: the folders form a cycle")
            if inner not in self._kustomizations:
                followed = decrypted and not address and reference.field in ("resources", "components")
                self._visit(inner, kustomization_file.read(tree, inner), parents, decrypted=followed)
        elif not reference.may_be_inline:
            raise refuse(
                tree.why_absent(path) or tree.gap_at(path) or ("it is not a file" if kind else "it does not exist")
            )

    def _add_file(self, path: str, reference: FileReference, *, decrypted: bool) -> None:
        """A file that is listed several times keeps the first of its roles that matters for decryption."""
        self._inputs[path] = self._tree.read(path)
        if path not in self._uses or self._uses[path].role is Role.OTHER:
            keeps_role = decrypted or reference.role is Role.RESOURCE
            self._uses[path] = reference if keeps_role else reference._replace(role=Role.OTHER)

    def _add_all(self) -> None:
        """Add every file of the source, since a plugin may read any of them."""
        for path in self._tree.walk():
            try:
                self._inputs.setdefault(path, self._tree.read(path))
            except FluxdiffError:
                continue  # A file past the size limit is no reason to fail a build that may not need it.


def _as_yaml(document: Json) -> bytes:
    """JSON is the quickest YAML to write, but spells characters beyond the BMP in a way that YAML lacks."""
    text = json.dumps(document, sort_keys=True)
    return (yamlio.dump(document) if "\\ud" in text else text).encode()


def with_built_in_schema(kustomizations: Mapping[str, Json], folder: str, *, remote: bool) -> Mapping[str, Json]:
    """The kustomization files to stage in place of `kustomizations`, for a build of `folder`.

    `remote` says that kustomize will fetch a base, which may set a schema that we cannot see.
    """
    if not (remote or any(document.get("openapi") for document in kustomizations.values())):
        return kustomizations
    top_path = next(path for path in kustomizations if posixpath.dirname(path) == folder)
    top = dict(kustomizations[top_path])
    if not isinstance(top.get("resources"), list | None):
        return kustomizations  # Kustomize will report the faulty field.
    bases: dict[str, Json] = {_BUILT_IN: _LOADS_BUILT_IN}
    if own := mapping_at(top, "openapi"):
        path = text_at(top.pop("openapi"), "path")
        bases[_CUSTOM] = {"openapi": own | {"path": f"../{path}"} if path and not is_remote(path) else own}
    top["resources"] = [*bases, *list_at(top, "resources")]
    added = {posixpath.join(folder, name, NAMES[0]): document for name, document in bases.items()}
    return {**kustomizations, top_path: top, **added}
