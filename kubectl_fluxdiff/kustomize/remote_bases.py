"""With --fetch, a remote base is fetched, cached and checked like any other folder. Kustomize does not clone it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qs

from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import to_bytes
from kubectl_fluxdiff.support.paths import is_within

if TYPE_CHECKING:
    from kubectl_fluxdiff.sources.fetcher import Fetcher

_MOUNT_PREFIX = ".fluxdiff-remote-"
_HOST = re.compile(r"(?i)(?:git::)?((?:https?|ssh)://[^/]+/|[a-z][a-z0-9-]*@[^/:]+[/:]|github\.com[/:])(.*)")
# Kustomize first tries to download an http address as a file. This matches the addresses that are likely to be files.
_DOWNLOAD = re.compile(r"(?i)\.(?:ya?ml|json)$|/(?:raw|releases|api|_apis)(?:/|$)")
_END_OF_REPOSITORY = (r"(.*?_git/[^/]*)(.*)", r"(.*?)//(.*)", r"(.*?\.git)(.*)")


class RemoteBase(NamedTuple):
    url: str
    ref: GitRef
    submodules: bool
    folder: str


def parse(target: str) -> RemoteBase | None:
    """Split an address as kustomize does.

    Return None if it may not be a git repository, so that kustomize handles it.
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
    if host.lower().startswith("http") and (_DOWNLOAD.search(path) or not looks_like_git):
        return None
    if not (split := marked or re.fullmatch("([^/]+/[^/]+)(.*)", path)):
        return None
    ref = GitRef("commit" if re.fullmatch("[0-9a-f]{40}", revision or "") else "revision", revision or "HEAD")
    submodules = options.get("submodules", "").lower() not in ("0", "f", "false")
    return RemoteBase(host + split[1], ref, submodules, split[2].strip("/"))


class WithRemoteBases(Tree):
    """A source, with each remote base's repository in a folder that no listing shows."""

    def __init__(self, tree: Tree, fetcher: "Fetcher") -> None:
        self._tree = tree
        self._fetcher = fetcher
        self._mounted: dict[str, Tree] = {}

    def mount(self, base: RemoteBase) -> str:
        """Start to fetch the repository, and give its folder."""
        root = _MOUNT_PREFIX + hashlib.sha256(to_bytes(repr(base[:3]))).hexdigest()[:12]
        self._mounted[root] = self._fetcher.git(base.url, base.ref, submodules=base.submodules)
        return root

    def root_of(self, path: str) -> str:
        """The folder of the repository that holds `path`, which is empty for the source itself."""
        return next((root for root in self._mounted if is_within(path, root)), "")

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
        if tree is not self._tree and tree.kind(inner) is Entry.LINK:
            return "it is a symbolic link, which --fetch does not follow"
        return tree.why_absent(inner)

    def gaps(self) -> Mapping[str, str]:
        return self._tree.gaps()

    def uncommitted(self, folder: str) -> Iterator[str]:
        return self._tree.uncommitted(folder)

    def _locate(self, path: str) -> tuple[Tree, str]:
        root = self.root_of(path)
        return (self._mounted[root], path[len(root) + 1 :]) if root else (self._tree, path)
