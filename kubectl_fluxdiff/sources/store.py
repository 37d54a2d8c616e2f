"""From a source's files to its artifact, made once for all the clusters and revisions of a run."""

from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sources.artifact import Artifact
from kubectl_fluxdiff.sources.git.clone import BrokenSourceError, Include
from kubectl_fluxdiff.sources.trees import Entry, PendingTree, Tree
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, mapping_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record

if TYPE_CHECKING:
    from kubectl_fluxdiff.sources.fetcher import Fetcher


@record
class Packing:
    """What a source's kind and spec say about its artifact."""

    ignore: str = ""
    only: tuple[str, ...] = ()
    includes: tuple[Include, ...] = ()
    why_no_submodules: str | None = None
    is_bucket: bool = False
    keeps_links: bool = True
    is_copy: bool = False
    """The files are the artifact as they are."""


@record
class SourceStore:
    fetcher: "Fetcher | None" = None
    """Given by --fetch. Without one, no source goes to the network."""
    artifacts: Once[Tree] = field(default_factory=Once)
    """Artifacts, keyed by all that shapes them. Equal sources then share a tree, whose builds are planned once."""
    answers: Once[Any] = field(default_factory=Once)
    """What has been worked out from the clone."""

    def artifact(self, git: Git, id: ObjectId, spec: Json, files: Tree, packing: Packing) -> Tree:
        """Equal sources share one tree, and no fetch is waited for."""
        if isinstance(files, PendingTree):

            def when_fetched() -> Tree:
                try:
                    fetched = files.wait()
                except FluxdiffError as error:
                    # Naming the ref lets a review tell a bump that failed from a failure that the base has too.
                    ref = ", ".join(f"{field} {value}" for field, value in mapping_at(spec, "ref").items())
                    at_ref = f" ({ref})" if ref else ""
                    raise error.reworded(f"cannot fetch the source {id}: {error}{at_ref}") from None
                return self.artifact(git, id, spec, fetched, packing)

            return self.artifacts.get((files, id, repr(spec.get("ref")), packing), lambda: PendingTree(when_fetched))
        if packing.is_copy:
            return files
        submodules = self._submodules(git, files)
        if not submodules:
            # The reason names the source, which would keep equal sources apart.
            packing = replace(packing, why_no_submodules=None)

        def make() -> Tree:
            gaps, left_out = {}, {}
            for path in submodules:
                if packing.why_no_submodules:
                    left_out[path] = f"{path} is a submodule, and {packing.why_no_submodules}"
                elif files.kind(path) is not Entry.FOLDER or not files.entries(path):
                    gaps[path] = f"the submodule {path} is not checked out (`git submodule update --init`)"
            return Artifact(
                files,
                spec_ignore=packing.ignore,
                bucket=packing.is_bucket,
                left_out=left_out,
                only=packing.only,
                gaps=gaps,
                includes=packing.includes,
                keeps_links=packing.keeps_links,
            )

        try:
            return self.artifacts.get((files, packing), make)
        except BrokenSourceError as error:
            raise FluxdiffError(f"Flux cannot update the source {id}: {error.message}") from None

    def _submodules(self, git: Git, files: Tree) -> list[str]:
        if files.kind(".gitmodules") is not Entry.FILE:
            return []
        gitmodules = files.read(".gitmodules")
        return [clamp(path) for path in self.answers.get(gitmodules, lambda: git.submodules(gitmodules))]
