"""What a kustomization lists by URL is fetched, cached and checked like any other file. Kustomize gets a copy."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qs

from kubectl_fluxdiff.adapters.git_remote import NoRepositoryError
from kubectl_fluxdiff.adapters.network import origin_of
from kubectl_fluxdiff.kustomize.references import PLUGIN_FIELDS, FileReference
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import to_bytes
from kubectl_fluxdiff.support.errors import FluxdiffError, UnavailableError
from kubectl_fluxdiff.support.paths import is_within

if TYPE_CHECKING:
    from kubectl_fluxdiff.sources.fetcher import Fetcher

FOLDER_FIELDS = ("resources", "bases", "components", *PLUGIN_FIELDS)
MOUNT_PREFIX = ".fluxdiff-remote-"
_HOST = re.compile(r"(?i)(?:git::)?((?:https?|ssh)://[^/]+/|[a-z][a-z0-9-]*@[^/:]+[/:]|github\.com[/:])(.*)")
# Kustomize first tries to download an http address as a file. This matches the addresses that are likely to be files.
_DOWNLOAD = re.compile(r"(?i)\.(?:ya?ml|json)$|/(?:raw|releases|api|_apis)(?:/|$)")
_END_OF_REPOSITORY = (r"(.*?_git/[^/]*)(.*)", r"(.*?)//(.*)", r"(.*?\.git)(.*)")
_HTTP = re.compile(r"(?i)https?://")
_MANIFEST_NAME = re.compile(r"(?i)\.(?:ya?ml|json)$")
_HAS_KIND = re.compile(rb"""(?m)^[ -]*kind *:|[{,]\s*["']?kind["']?\s*:""")
_HAS_CONTENT = re.compile(rb"(?m)^[ \t]*[^\s#-]")


class UnreachedError(UnavailableError):
    """This run cannot get a remote base or file, and no server has said that it does not exist."""

    def __init__(self, message: str, target: str, file: str) -> None:
        super().__init__(message, file=file)
        base = parse(target, as_git=True)
        self.host = origin_of(base.url if base else target)


class RemoteBase(NamedTuple):
    url: str
    ref: GitRef
    submodules: bool
    folder: str


def parse(target: str, *, as_git: bool = False) -> RemoteBase | None:
    """Split an address as kustomize does.

    Return None if it may be that of a file, unless `as_git` says to take it for a repository anyway.
    """
    address, _, query = target.partition("?")
    if not (match := _HOST.fullmatch(address)):
        return None
    host, path, options = match[1], match[2], {name: values[0] for name, values in parse_qs(query).items()}
    revision = options.get("ref") or options.get("version")
    marked = next(filter(None, (re.fullmatch(pattern, path) for pattern in _END_OF_REPOSITORY)), None)
    if host.lower().startswith("github.com"):
        host = "https://github.com/"
    elif "://" not in host:
        host = f"{host[:-1]}:"
    looks_like_git = marked or revision or host == "https://github.com/"
    if not as_git and _HTTP.match(target) and (_DOWNLOAD.search(path) or not looks_like_git):
        return None
    if not (split := marked or re.fullmatch("([^/]+/[^/]+)(.*)", path)):
        return None
    ref = GitRef("commit" if re.fullmatch("[0-9a-f]{40}", revision or "") else "revision", revision or "HEAD")
    submodules = options.get("submodules", "").lower() not in ("0", "f", "false")
    return RemoteBase(host + split[1], ref, submodules, split[2].strip("/"))


class WithRemoteBases(Tree):
    """A source, with each remote base's repository and each downloaded file in a folder that no listing shows."""

    def __init__(self, tree: Tree, fetcher: "Callable[[], Fetcher]") -> None:
        self._tree = tree
        self._fetcher = fetcher
        self._mounted: dict[str, Tree] = {}
        self.repositories: dict[str, RemoteBase] = {}
        """The repositories, by their folders."""
        self.downloads: set[str] = set()
        """The paths of the files."""

    def start(self, reference: FileReference) -> Callable[[], str] | None:
        """Start to fetch what a reference names, and give the function that waits for it and returns its path."""
        target, may_be_folder = reference.target, reference.field in FOLDER_FIELDS
        if may_be_folder and (base := parse(target)):
            path = self._mount_repository(base)
            return lambda: self._arrived(path)
        if not _HTTP.match(target):
            return None
        name = posixpath.basename(target.partition("?")[0])
        name = name if re.fullmatch(r"\.*[\w-][\w.-]{0,200}", name) else "file"
        file = f"{self._mount(target, self._fetcher().file(target, name))}/{name}"
        self.downloads.add(file)
        return lambda: self._manifests_or_base(file, target) if may_be_folder else self._arrived(file)

    def _manifests_or_base(self, file: str, target: str) -> str:
        """As in kustomize, an address that gives no manifests is tried as a repository."""
        try:
            content = self.read(file)
            if _HAS_CONTENT.search(content) and not _HAS_KIND.search(content):
                raise FluxdiffError("what the server sends is not Kubernetes objects")
        except FluxdiffError as error:
            address = target.partition("?")[0]
            if _MANIFEST_NAME.search(address) or not (base := parse(target, as_git=True)):
                raise
            try:
                return self._arrived(self._mount_repository(base))
            except FluxdiffError as second:
                # A repository's own address may well answer 404, so that proves nothing while git gets no answer.
                raise (second if second.is_ours and not error.is_ours else error) from None
        return file

    def _arrived(self, path: str) -> str:
        try:
            self.kind(self.root_of(path))
        except NoRepositoryError as error:
            # Flux has no login for a remote base, so it gets the same answer.
            raise FluxdiffError(error.message) from None
        return path

    def _mount_repository(self, base: RemoteBase) -> str:
        if is_within(posixpath.normpath(base.folder), ".."):
            raise FluxdiffError("its path leaves the repository")
        root = self._mount(base[:3], self._fetcher().git(base.url, base.ref, submodules=base.submodules))
        self.repositories[root] = base
        return f"{root}/{base.folder}"

    def _mount(self, key: object, tree: Tree) -> str:
        root = MOUNT_PREFIX + hashlib.sha256(to_bytes(repr(key))).hexdigest()[:12]
        self._mounted[root] = tree
        return root

    def root_of(self, path: str) -> str:
        """The folder of the repository that holds `path`, which is empty for the source itself."""
        root = path.partition("/")[0]
        return root if root in self._mounted else ""

    def link_on(self, path: str) -> str | None:
        """The symbolic link of a fetched repository that `path` is or leads through."""
        while self.root_of(path):
            if self.kind(path) is Entry.LINK:
                return path
            path = posixpath.dirname(path)
        return None

    def entries(self, folder: str) -> Mapping[str, Entry]:
        tree, inner = self._locate(folder)
        return tree.entries(inner)

    def kind(self, path: str) -> Entry | None:
        tree, inner = self._locate(path)
        return tree.kind(inner)

    def read(self, path: str) -> bytes:
        tree, inner = self._locate(path)
        return tree.read(inner)

    def origin(self, path: str) -> str:
        tree, inner = self._locate(path)
        return tree.origin(inner)

    def why_absent(self, path: str) -> str | None:
        tree, inner = self._locate(path)
        return tree.why_absent(inner)

    def gaps(self) -> Mapping[str, str]:
        return self._tree.gaps()

    def uncommitted(self, folder: str) -> Iterator[str]:
        return self._tree.uncommitted(folder)

    def _locate(self, path: str) -> tuple[Tree, str]:
        root = self._mounted and self.root_of(path)
        return (self._mounted[root], path[len(root) + 1 :]) if root else (self._tree, path)
