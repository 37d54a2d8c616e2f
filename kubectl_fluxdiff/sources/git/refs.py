"""What a source's `spec.ref` follows, and which revision its status has."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.gocompat import semver
from kubectl_fluxdiff.model.owner import commit_of
from kubectl_fluxdiff.support.documents import Json, dig, text_at

BRANCHES, TAGS = "refs/heads/", "refs/tags/"
_COMMITTED = re.compile(r"(?m)^committer .*> (\d+) ")
_DIGEST = re.compile(r"(?:^|@)(sha256:[0-9a-f]{64})$")


class GitRef(NamedTuple):
    """The one field of a GitRepository's `spec.ref` that counts."""

    field: str
    value: str

    @classmethod
    def of(cls, spec: Json) -> "GitRef":
        """The fields are in source-controller's order of precedence."""
        for field in ("commit", "name", "tag", "semver", "branch"):
            if value := str(dig(spec, "ref", field) or ""):
                return cls.named(value) if field == "name" else cls(field, value)
        return DEFAULT_BRANCH

    @classmethod
    def named(cls, name: str) -> "GitRef":
        name = name.removesuffix("^{}")
        for field, prefix in (("branch", BRANCHES), ("tag", TAGS)):
            if name.startswith(prefix):
                return cls(field, name.removeprefix(prefix))
        return cls("name", name)

    @property
    def is_branch(self) -> bool:
        return self.field == "branch"

    def choose(self, references: Mapping[str, str], holder: Callable[[str], Git]) -> str | None:
        """The full name of the reference that it follows among a repository's.

        Of several tags with one version, Flux takes that with the latest commit. `holder` gives a repository that
        holds the commit of a tag.
        """
        if self.field == "semver":
            tags = {name: name.removeprefix(TAGS) for name in references if name.startswith(TAGS)}
            tied = semver.highest(tags, self.value)
            if len({references[name] for name in tied}) > 1:
                return max(tied, key=lambda name: _commit_time(holder(name), references[name]))
            return max(tied, default=None)
        # A kustomize base names a revision as git would, and git tries a tag before a branch.
        by_field = {"branch": [BRANCHES], "tag": [TAGS], "revision": ["", "refs/", TAGS, BRANCHES]}
        prefixes = by_field.get(self.field, [""])
        return next((prefix + self.value for prefix in prefixes if prefix + self.value in references), None)

    def __str__(self) -> str:
        return f"{'reference' if self.field == 'name' else self.field} {self.value}"


DEFAULT_BRANCH = GitRef("branch", "master")


def _commit_time(git: Git, id: str) -> int:
    (commit,) = git.blobs([f"{id}^{{commit}}"]).values()
    committed = _COMMITTED.search(commit.decode(errors="replace"))
    return int(committed[1]) if committed else 0


def digest_of(revision: str) -> str | None:
    match = _DIGEST.search(revision)
    return match[1] if match else None


def status_commit(source: Json | None) -> str | None:
    """The commit that a source has fetched or, for an OCI artifact, the commit that it was pushed from."""
    origin = text_at(source, "status", "artifact", "metadata", "org.opencontainers.image.revision")
    return commit_of(text_at(source, "status", "artifact", "revision")) or commit_of(origin)


def status_digest(source: Json | None) -> str | None:
    return digest_of(text_at(source, "status", "artifact", "revision"))
