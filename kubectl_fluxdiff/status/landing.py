"""Whether a commit, or a later one, is applied and Ready everywhere that follows its source."""

import contextlib
import hashlib
import re
from collections.abc import Mapping, Set
from datetime import UTC, datetime
from functools import cached_property

import durationpy

from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import (
    ARTIFACT_GENERATOR,
    GIT_REPOSITORY,
    HELM_RELEASE,
    KUSTOMIZATION,
    OWNER_KINDS,
    SOURCE_GROUP,
    ObjectId,
    labelled_owners,
    source_id,
)
from kubectl_fluxdiff.model.owner import Owner, commit_of
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.addresses import repository_of
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.sources.git.revisions import commit_named
from kubectl_fluxdiff.status.diagnosis import Diagnosis
from kubectl_fluxdiff.status.naming import short
from kubectl_fluxdiff.status.objects import fails_before_attempt, is_current
from kubectl_fluxdiff.support.concurrency import Once, parallel_map
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.support.graphs import needs_first
from kubectl_fluxdiff.trace.fields import (
    artifact_revision,
    is_ready,
    is_suspended,
    sources_of,
)

_ORIGIN = "org.opencontainers.image."


class Commit:
    """The commit that is awaited. Without a clone that has it, only the cluster's own records can place it."""

    def __init__(self, name: str, checkout: Checkout) -> None:
        self._checkout = checkout
        self._git = checkout.git.offline() if checkout.is_git else None
        is_id = re.fullmatch("[0-9a-fA-F]{7,64}", name)
        if self._git and is_id and not self._git.commit(name):
            self._git = None
        if not (self._git or is_id):
            raise FluxdiffError(f"outside a git checkout, --revision takes the id of a commit, not {name!r}")
        self.id = commit_named(self._git, name) if self._git else name.lower()
        self._later: Once[bool | None] = Once()
        self._is_merged = False

    def is_in(self, revision: str) -> bool:
        """Whether a revision of a source that follows it is this commit or a later one."""
        commit, git = commit_of(revision), self._git
        if commit is None or commit.startswith(self.id) or git is None:
            return bool(commit and commit.startswith(self.id))

        def is_later() -> bool | None:
            if git.commit(commit):
                return git.commits_between(commit, self.id) == 0
            return False if git.is_shallow() else None

        # A clone has all that came before a commit. So on a branch that has this one, what it lacks came afterwards.
        found = self._later.get(commit, is_later)
        return self._is_merged if found is None else found

    def followed_among(self, sources: Mapping[ObjectId, Json], seen: Set[ObjectId]) -> list[ObjectId]:
        """The sources that have it or will get it. `seen` are those whose users have it in their history."""
        own = {id: repository_of(url) for id, source in sources.items() if (url := _repository_url(source))}
        has_it = [id for id in own if id in seen or (commit_of(_revision(sources[id])) or "").startswith(self.id)]
        repositories = {*(own[id] for id in has_it), *(self._checkout.remotes if self._git else ())}
        if not repositories and len(set(own.values())) == 1:
            repositories = set(own.values())
        near = [id for id, repository in own.items() if repository in repositories]
        moving = [id for id in near if id.type != GIT_REPOSITORY or GitRef.of(sources[id]["spec"]).is_branch]
        sure = [id for id in near if id in has_it or self._is_on_its_ref(sources[id])]
        self._is_merged |= bool(sure)
        # An artifact is pushed some time after the merge, from the branch that its last revision names.
        branches = {_branch(sources[id]) for id in sure}
        return [id for id in near if id in sure or (id in moving and (not sure or _branch(sources[id]) in branches))]

    def _is_on_its_ref(self, source: Json) -> bool:
        spec = mapping_at(source, "spec")
        ref = GitRef.of(spec) if source["kind"] == GIT_REPOSITORY.name else GitRef("branch", _branch(source))
        if self._git is None or not ref.value:
            return False
        tips = (self._checkout.branches.commit(_repository_url(source), ref), commit_of(_revision(source)))
        return any(tip and self._git.commit(tip) and self.is_in(tip) for tip in tips)


def _repository_url(source: Json) -> str:
    if source["kind"] == GIT_REPOSITORY.name:
        return text_at(source, "spec", "url")
    return (
        text_at(source, "status", "artifact", "metadata", f"{_ORIGIN}source")
        if source["kind"] == "OCIRepository"
        else ""
    )


def _revision(source: Json) -> str:
    return text_at(source, "status", "artifact", "metadata", f"{_ORIGIN}revision") or artifact_revision(source)


def _branch(source: Json) -> str:
    if source["kind"] == GIT_REPOSITORY.name:
        return GitRef.of(source["spec"]).value.removeprefix("refs/heads/")
    return re.sub("[@/](sha1:)?[0-9a-f]{40}$", "", _revision(source)).removeprefix("refs/heads/")


class Followers:
    """The sources of a commit, the owners that read them, and all of Flux's objects that those apply."""

    def __init__(self, commit: Commit, diagnosis: Diagnosis) -> None:
        self.commit = commit
        self._diagnosis = diagnosis
        self._chains = diagnosis.workspace.chains
        self._manifests = manifests = diagnosis.objects.manifests
        # With -n, an owner's source may lie in another namespace.
        ids = {*manifests, *diagnosis.users}
        sources = {
            id: own for id in sorted(ids) if id.group == SOURCE_GROUP and (own := self._chains.read(id).manifest)
        }
        seen = {id for id in sources if any(map(self._has_applied_it, diagnosis.users.get(id, ())))}
        self.sources = commit.followed_among(sources, seen)
        self._seen = seen
        children: dict[ObjectId, list[ObjectId]] = {}
        for id, manifest in manifests.items():
            makers = labelled_owners(manifest)
            if id.kind == "ExternalArtifact":
                makers += sources_of(manifest)
            for maker in makers:
                children.setdefault(maker, []).append(id)

        def below(id: ObjectId) -> list[ObjectId]:
            owners = [
                child for child in children.get(id, ()) if child.type in OWNER_KINDS or child.kind == "ExternalArtifact"
            ]
            return [*diagnosis.users.get(id, ()), *owners]

        found = list(needs_first(self.sources, below))
        # A release's chart must have been fetched too, or the release would look Ready with its old one.
        charts = (
            s for id in found if id.type == HELM_RELEASE for s in self._chains.tracer_of(id).sources(manifests[id])
        )
        self.ids = sorted({*found, *(id for id in charts if id in manifests and id.kind != "HelmRepository")})

    @cached_property
    def pending(self) -> dict[ObjectId, str]:
        found = {id: why for id in self.ids if (why := self._why_pending(id))}
        settled = [id for id in self.ids if id.type in (KUSTOMIZATION, HELM_RELEASE) and id not in found]
        inputs = list({other for id in settled for other in self._owner(id).value_sources})
        metadata = dict(zip(inputs, parallel_map(self._metadata, inputs, 16), strict=True))
        return found | {id: why for id in settled if (why := self._waits_for_interval(id, metadata))}

    def is_stuck(self) -> bool:
        """Whether nothing more will happen by itself, and something that is pending will never get there."""
        diagnosis, pending = self._diagnosis, self.pending
        roots = diagnosis.roots_of(pending.keys())
        behind = {id for root in roots for id in (root.entry.id, *root.waiting)}
        paused = {id for id in pending if is_suspended(self._manifest(id))}
        behind |= set(needs_first(paused, lambda id: diagnosis.users.get(id, ())))
        if pending.keys() - behind:
            return False
        # A failure at an earlier commit says nothing, since this one may be what mends it.
        has_arrived = all(map(self._has_tried_it, self.ids))
        return bool(paused) or (has_arrived and any(map(diagnosis.is_lasting, roots)))

    def _has_tried_it(self, id: ObjectId) -> bool:
        manifest = self._manifest(id)
        if id in self.sources:
            return self._has_it(id) or "Stalled" in str(dig(manifest, "status", "conditions"))
        if id.type != KUSTOMIZATION or (source := Kustomization(manifest).source) not in self.sources:
            return True
        latest = artifact_revision(self._manifest(source))
        return fails_before_attempt(manifest) or Kustomization(manifest).attempted_revision == latest

    def _has_it(self, source: ObjectId) -> bool:
        return source in self._seen or self.commit.is_in(_revision(self._manifest(source)))

    def _why_pending(self, id: ObjectId) -> str | None:
        manifest, diagnosis = self._manifest(id), self._diagnosis
        why = None
        if id in self.sources:
            why = None if self._has_it(id) else f"is at {short(_revision(manifest)) or 'no revision'}"
        elif id.type == KUSTOMIZATION and (source := Kustomization(manifest).source) in self.sources:
            applied = (
                text_at(manifest, "status", "lastAppliedOriginRevision") or Kustomization(manifest).applied_revision
            )
            is_latest = Kustomization(manifest).applied_revision == artifact_revision(self._manifest(source))
            if not (self.commit.is_in(applied) or (is_latest and self._has_it(source))):
                why = f"is at {short(applied) or 'no revision'}"
        elif id.type == ARTIFACT_GENERATOR and not self._has_assembled(manifest):
            why = "has not assembled its sources' latest artifacts yet"
        elif not is_suspended(manifest) and id not in diagnosis.waits:
            why = diagnosis.lag(id)
        if is_suspended(manifest):
            is_edited = dig(manifest, "status", "observedGeneration") != dig(manifest, "metadata", "generation")
            return "is suspended" if why or (is_edited and id.type == HELM_RELEASE and not is_ready(manifest)) else None
        if (wait := diagnosis.waits.get(id)) and (id not in self.sources or why):
            return wait.cause.removeprefix(f"{id} ") if len(wait.steps) == 1 else f"waits, since {wait.cause}"
        return why or (None if is_current(manifest) else "has a spec that Flux has not reconciled yet")

    def _has_assembled(self, generator: Json) -> bool:
        """Its status has a digest of the artifacts that it last read (source-watcher's HashObservedSources)."""
        id, parts = ObjectId.of(generator), []
        for source in mappings_at(generator, "spec", "sources"):
            artifact = mapping_at(self._manifest(source_id(source, id.namespace)), "status", "artifact")
            fields = ",".join(f"{key}={text_at(artifact, key)}" for key in ("digest", "revision", "url"))
            parts.append(f"{text_at(source, 'alias')}=[{fields}]")
        digest = hashlib.sha256("|".join(sorted(parts)).encode()).hexdigest()
        return text_at(generator, "status", "observedSourcesDigest") == f"sha256:{digest}"

    def _waits_for_interval(self, id: ObjectId, inputs: Mapping[ObjectId, Json]) -> str | None:
        """A controller watches a ConfigMap or Secret only if it is labelled so."""
        manifest, owner = self._manifest(id), self._owner(id)
        last = text_at(
            manifest, "status", "history", 0, "lastReconciled" if id.type == KUSTOMIZATION else "lastDeployed"
        )
        for other in owner.value_sources if last and not is_suspended(manifest) else ():
            changed = max((text_at(entry, "time") for entry in managed_fields.entries(inputs[other])), default="")
            if changed > last and dig(inputs[other], "metadata", "labels", "reconcile.fluxcd.io/watch") != "Enabled":
                interval = durationpy.from_str(text_at(manifest, "spec", "interval") or "0s")
                # A release that reads the new values and finds them the same leaves no trace, unless it was asked to.
                asked = text_at(manifest, "status", "lastHandledReconcileAt")
                due = datetime.fromisoformat(changed) + interval
                if id.type == KUSTOMIZATION or (datetime.now(UTC) < due and not _is_after(asked, changed)):
                    hint = f"`flux reconcile {id.kind.lower()} {id.name} -n {id.namespace}` reads it now"
                    return f"reads the changed {other} only at its next interval, by {due:%Y-%m-%dT%H:%M:%SZ}; {hint}"
        return None

    def _has_applied_it(self, id: ObjectId) -> bool:
        history = mappings_at(self._manifests[id], "status", "history")
        revisions = (text_at(entry, "metadata", key) for entry in history for key in ("revision", "originRevision"))
        return any((commit_of(revision) or "").startswith(self.commit.id) for revision in revisions)

    def _manifest(self, id: ObjectId) -> Json:
        return self._chains.read(id).manifest or {}

    def _owner(self, id: ObjectId) -> Owner:
        return self._chains.tracer_of(id).owner(self._manifest(id))

    def _metadata(self, id: ObjectId) -> Json:
        with contextlib.suppress(ApiError):
            return self._diagnosis.workspace.cluster.metadata_of(id) or {}
        return {}


def _is_after(token: str, time: str) -> bool:
    """`flux reconcile` uses the time of the request as its token."""
    with contextlib.suppress(ValueError, TypeError):
        return datetime.fromisoformat(token) >= datetime.fromisoformat(time)
    return False
