"""The clone's branches and tags, and which of them the checkout's own manifests follow."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.objects import FLUX_INSTANCE, GIT_REPOSITORY
from kubectl_fluxdiff.sources.git.addresses import repository_of
from kubectl_fluxdiff.sources.git.refs import BRANCHES, GitRef
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at, to_bytes
from kubectl_fluxdiff.support.errors import FluxdiffError

_REMOTES = "refs/remotes/"
USUAL_NAMES = ("main", "master")


class Branches:
    def __init__(self, git: Git, files: Tree, base: str | None) -> None:
        """`files` are those of the working tree, and `base` is the value of --base."""
        self._git = git
        self._files = files
        self._base = base
        self._commits: Once[str | None] = Once()
        self._distances: Once[float] = Once()

    @cached_property
    def remotes(self) -> list[tuple[str, str]]:
        """Each remote's name and repository."""
        return [(name, repository_of(url)) for name, url in self._git.named_remotes()]

    @cached_property
    def base(self) -> GitRef | None:
        """The branch that --base names: `origin/main` and `main~2` name one, but a commit or `HEAD~1` does not."""
        revision = re.split("[~^]", self._base or "")[0]
        name = "" if revision in ("", "HEAD", "@") or revision.startswith("-") else self._git.full_name(revision)
        if not name.startswith(_REMOTES):
            return GitRef.named(name) if name.startswith(BRANCHES) else None
        name = name.removeprefix(_REMOTES)
        remote = next((remote for remote, _ in self.remotes if name.startswith(f"{remote}/")), name.partition("/")[0])
        return GitRef("branch", name[len(remote) + 1 :])

    @cached_property
    def is_base_followed(self) -> bool:
        """Whether any manifest follows the base's branch. This searches the text, since a patch may set the branch."""
        if self.base is None:
            return False
        name = re.escape(to_bytes(self.base.value))
        mention = re.compile(rb"""(?:\bbranch["']?\s*(?::|value:)\s*["']?|refs/heads/)%b(?![\w./-])""" % name)
        return any(map(mention.search, self._texts("branch", BRANCHES)))

    @cached_property
    def declared(self) -> set[GitRef]:
        """What the checkout's GitRepositories and FluxInstances follow in this repository."""
        ours = {repository for _, repository in self.remotes}
        found = set()
        # Every Kustomization mentions a GitRepository, but few of them hold a URL.
        for text in (text for text in self._texts(GIT_REPOSITORY.name, FLUX_INSTANCE.name) if b"url" in text):
            with contextlib.suppress(yamlio.YamlError):
                specs = (_git_spec(document.value) for document in yamlio.parse(text, typed=False, unique_keys=False))
                found |= {GitRef.of(spec) for spec in specs if repository_of(text_at(spec, "url")) in ours}
        return found

    def commit(self, url: str, ref: GitRef) -> str | None:
        """Return the clone's commit for `ref`. Flux sees the remote's branch, so a local one is only a fallback."""

        def find() -> str | None:
            if ref.field == "commit":
                return self._git.offline().commit(ref.value) if re.fullmatch("[0-9a-fA-F]{7,}", ref.value) else None
            remotes = [name for name, repository in self.remotes if not url or repository == repository_of(url)]
            names = [f"{_REMOTES}{remote}/{ref.value}" for remote in remotes if ref.is_branch]
            name = next((name for name in names if name in self._references), None)
            name = name or ref.choose(self._references, lambda _: self._git.offline())
            return self._git.offline().commit(self._references[name]) if name else None

        return self._commits.get((url, ref), find)

    def nearest(self, branches: Iterable[GitRef]) -> GitRef:
        """Return the branch that HEAD is the fewest commits ahead of."""

        def distance(branch: GitRef) -> float:
            commit = self.commit("", branch)
            # A clone made for one pull request often lacks the target branch. So a missing `main` or `master` counts as
            # nearest, and any other missing branch as farthest.
            if commit is None:
                return 0 if branch.value in USUAL_NAMES else math.inf
            return self._git.commits_between(commit, self._git.head)

        def rank(branch: GitRef) -> tuple[float, bool, str]:
            return self._distances.get(branch, lambda: distance(branch)), branch.value not in USUAL_NAMES, branch.value

        return min(branches, key=rank)

    @cached_property
    def _references(self) -> dict[str, str]:
        return self._git.references()

    def _texts(self, *words: str) -> Iterator[bytes]:
        for path in self._git.manifests_with(*words):
            with contextlib.suppress(FluxdiffError):
                if self._files.kind(path) is Entry.FILE:
                    yield self._files.read(path)


def _git_spec(manifest: object) -> Json:
    if text_at(manifest, "kind") == FLUX_INSTANCE.name:
        sync = mapping_at(manifest, "spec", "sync")
        return {"url": sync.get("url"), "ref": {"name": sync.get("ref")}}
    return mapping_at(manifest, "spec") if text_at(manifest, "kind") == GIT_REPOSITORY.name else {}
