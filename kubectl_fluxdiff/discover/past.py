"""Evaluating each live owner at the revisions that Flux last applied and attempted."""

from dataclasses import replace
from fnmatch import fnmatchcase

from kubectl_fluxdiff.concurrency import Once, parallel_map
from kubectl_fluxdiff.discover.before import InCluster
from kubectl_fluxdiff.discover.declarations import Declarations
from kubectl_fluxdiff.discover.inputs import LiveInputs, World
from kubectl_fluxdiff.discover.provenance import Provenance
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.documents import merge_maps
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.regexes import regex
from kubectl_fluxdiff.render.producer import Inputs, Past
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import shown_id
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver

_EXPRESSION = regex(r"\$\{.*\}")


def open_revisions(setup: RunSetup, owners: list[Owner]) -> None:
    """Open the commits that the owners last applied, so that git works while the builds run."""
    for commit in {owner.applied_commit for owner in owners}:
        if commit and setup.checkout.is_git and setup.checkout.files_at(commit, setup.checkout.root):
            setup.checkout.git.edited_since(commit)


def evaluate_past(setup: RunSetup, merge: Snapshot, live: InCluster, locations: Locations) -> Provenance:
    """Render each live owner's past.

    An owner comes after those that gave it its spec and its values, because their pasts tell which of those are secret.
    """
    world = World(setup.cluster, setup.secrets, Declarations(), merge.members)
    located = [merge.members[id].owner for id in locations.folders if id in merge.members]
    resolvers: Once[SourceResolver] = Once()
    declarers = {id: member.id for member in merge.members.values() for id in member.placed}
    provenance = Provenance(merge, live, {})

    def inputs_at(commit: str) -> Inputs:
        def resolver() -> SourceResolver:
            objects = LiveInputs(world, provenance.twin)
            return SourceResolver(setup.checkout, objects, locations, commit, located, needs_commit=True)

        return LiveInputs(world, provenance.twin, resolvers.get(commit, resolver))

    def past_of(member: Evaluation) -> Past:
        owner = member.owner
        if member.before:
            owner = provenance.with_twin(_with_hidden_name(member.before, setup.secrets))
        now = (member.recipe, member.rendering) if member.recipe and member.rendering else None
        past = member.producer.past(owner, member.applied, now, inputs_at)
        for rendering in past.renderings.values():
            learn_from(rendering, setup.secrets)
        _learn_secret_names(member, past, setup.secrets)
        return past

    def givers(member: Evaluation) -> set[ObjectId | None]:
        return {member.parent, *map(declarers.get, member.reads)} - {member.id}

    pending = {
        id: m for id, m in merge.members.items() if (m.applied.inventory or m.applied.rendering) and not m.skip_reason
    }
    while pending:
        wave = [m for m in pending.values() if pending.keys().isdisjoint(givers(m))] or list(pending.values())
        pasts = {member.id: past for member, past in zip(wave, parallel_map(past_of, wave), strict=True)}
        provenance = replace(provenance, pasts={**provenance.pasts, **pasts})
        pending = {id: member for id, member in pending.items() if id not in pasts}
    return provenance


def _learn_secret_names(member: Evaluation, past: Past, secrets: KnownSecrets) -> None:
    """Learn which names in the inventory were made from a secret.

    If the secret was rotated or may not be read, such a name matches no known value. It still fits the pattern of a
    masked name.
    """
    rendered = [*member.objects, *(r for rendering in past.renderings.values() for r in rendering.objects)]
    patterns = {shown for r in rendered if r.masked and HIDDEN in (shown := shown_id(r)).name}
    if member.owner.secret_sources:
        patterns.update(r.id._replace(name=_EXPRESSION.sub(HIDDEN, r.id.name)) for r in rendered if r.has_unknown_name)
    if not patterns:
        return
    explained = {(r.id.type, r.id.name) for r in rendered}
    for id in (id for id in member.applied.inventory if (id.type, id.name) not in explained):
        alike = (p.name for p in sorted(patterns) if p.type == id.type and fnmatchcase(id.name, p.name))
        secrets.learn_name(id.name, next(alike, id.name))


def _with_hidden_name(owner: Owner, secrets: KnownSecrets) -> Owner:
    """Mask an owner's name if it is secret, because the owner puts it in the labels of all its objects."""
    name = secrets.shown_name(owner.id.name)
    if name == owner.id.name:
        return owner
    return replace(owner, masked=merge_maps(owner.masked or owner.manifest, {"metadata": {"name": name}}))
