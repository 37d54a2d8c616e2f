"""What proves the text of a live object public. Whatever a controller wrote, and nothing explains, may be a secret."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from kubectl_fluxdiff.engine.inputs import Declarations, LiveInputs, World
from kubectl_fluxdiff.engine.producer import Inputs, Past
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.model.objects import ObjectId, labelled_owners
from kubectl_fluxdiff.model.owner import Owner, inventory_of
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.sanitizer.patches import hide_patch_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import hidden_values, shown_id, twin_pair
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver
from kubectl_fluxdiff.support.concurrency import Once, parallel_map
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, keys_of, map_leaves, merge_maps, same, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record

_EXPRESSION = re.compile(r"\$\{.*\}")


@record
class Provenance:
    merge: Snapshot
    live: State
    pasts: Mapping[ObjectId, Past]

    def earlier(self, id: ObjectId, owners: Iterable[ObjectId]) -> dict[str, RenderedObject]:
        """Return an object as its owners rendered it at each revision that the cluster may hold."""
        found = {}
        for owner in owners:
            for revision, rendering in self.pasts.get(owner, Past()).renderings.items():
                if rendered := rendering.find(id):
                    found[revision] = rendered
        return found

    def vouches_for(self, manifest: Json, seen: frozenset[ObjectId] = frozenset()) -> bool:
        """Whether the owners that wrote a live object had no secret to put in it."""
        owners = labelled_owners(manifest)
        return bool(owners) and all(self._vouches(owner, manifest, seen) for owner in owners)

    def twin(self, manifest: Json, fields: Iterable[FieldPath] = ((),), start: Json | None = None) -> Json:
        """Return a live object in which each value below `fields` is hidden, unless something proves it public.

        `start` is a twin that already hides the known secrets.
        """
        id, owners = ObjectId.of(manifest), labelled_owners(manifest)
        present = self.merge.declared.get(id)
        pairs = [twin_pair(rendered) for rendered in (*self.earlier(id, owners).values(), present) if rendered]
        doubted = [] if not owners or self.vouches_for(manifest) else list(fields)

        def shown(path: FieldPath, leaf: Any) -> Any:
            if any(same(dig(real, *path), leaf) and same(dig(twin, *path), leaf) for real, twin in pairs):
                return leaf
            if any(path[: len(field)] == field for field in doubted) and not isinstance(leaf, bool | None):
                return _unproven(manifest, path, dig(start or manifest, *path))
            return dig(start, *path) if start else leaf

        result: Json = map_leaves(manifest, shown)
        return result

    def with_twin(self, owner: Owner, sparing: tuple[FieldPath, ...] = ()) -> Owner:
        """Return a live owner, masked wherever its parent may have given it a secret to pass on."""
        fields = [("spec", *field) for field in owner.value_fields if field not in sparing and dig(owner.spec, *field)]
        if not (fields or owner.masked):
            return owner
        masked = self.twin(owner.manifest, fields, owner.masked)
        return replace(owner, masked=None if masked == owner.manifest else masked)

    def _vouches(self, id: ObjectId, manifest: Json, seen: frozenset[ObjectId]) -> bool:
        owner = self.live.owner(id)
        # An object or a field that its owner leaves alone may date from any revision.
        if owner is None or owner.reason_to_skip(manifest, manifest) or owner.ignore_rules:
            return False
        try:
            if ObjectId.of(manifest) not in self.live.applied(owner).inventory:
                return False
        except ApiError:
            return False
        if id in self.pasts:
            return self.pasts[id].public
        if not owner.is_settled or owner.handles_secrets or owner.masked:
            return False
        passes_values = any(dig(owner.spec, *field) for field in owner.value_fields) and labelled_owners(owner.manifest)
        return not passes_values or id in seen or self.vouches_for(owner.manifest, seen | {id})


def _unproven(owner: Json, path: FieldPath, shown: Any) -> Any:
    """The twin of a value that nothing proves public. `shown` is that value with the known secrets hidden."""
    if keys_of(path)[:2] != ("spec", "patches"):
        return HIDDEN
    if path[-1] != "patch":
        return shown
    patch = text_at(owner, *path)
    twin = hide_patch_values(patch, {word for id in inventory_of(owner) for word in (id.name, id.namespace)})
    # A known secret may stand where the twin hides nothing, as in a name.
    return HIDDEN if any(value in twin for value in hidden_values(patch, shown, whole=False)) else twin


def open_revisions(setup: RunSetup, owners: list[Owner]) -> None:
    """Open the commits that the owners last applied, so that git works while the builds run."""
    for commit in {owner.applied_commit for owner in owners}:
        if commit and setup.checkout.is_git and setup.checkout.has(commit):
            setup.checkout.git.edited_since(commit)


def evaluate_past(setup: RunSetup, merge: Snapshot, live: State, locations: Locations) -> Provenance:
    """Render each live owner's past.

    An owner comes after those that gave it its spec and its values, because their pasts tell which of those are secret.
    """
    world = World(setup.cluster, setup.secrets, Declarations(), merge.evaluations)
    located = [merge.evaluations[id].owner for id in locations.folders if id in merge.evaluations]
    resolvers: Once[SourceResolver] = Once()
    declarers = {id: evaluation.id for evaluation in merge.evaluations.values() for id in evaluation.placed}
    provenance = Provenance(merge, live, {})

    def inputs_at(commit: str) -> Inputs:
        def resolver() -> SourceResolver:
            objects = LiveInputs(world, provenance.twin)
            return SourceResolver(
                setup.checkout,
                setup.store,
                objects,
                locations,
                commit,
                located,
                needs_commit=True,
                flux=lambda: live.flux,
            )

        return LiveInputs(world, provenance.twin, resolvers.get(commit, resolver))

    def past_of(evaluation: Evaluation) -> Past:
        owner = evaluation.owner
        if evaluation.before:
            owner = provenance.with_twin(_with_hidden_name(evaluation.before, setup.secrets))
        now = (evaluation.recipe, evaluation.rendering) if evaluation.recipe and evaluation.rendering else None
        past = evaluation.producer.past(owner, evaluation.applied, now, inputs_at)
        for rendering in past.renderings.values():
            learn_from(rendering, setup.secrets)
        _learn_secret_names(evaluation, past, setup.secrets)
        return past

    def givers(evaluation: Evaluation) -> set[ObjectId | None]:
        return {evaluation.parent, *map(declarers.get, evaluation.reads)} - {evaluation.id}

    pending = {
        id: e
        for id, e in merge.evaluations.items()
        if (e.applied.inventory or e.applied.rendering) and not e.skip_reason
    }
    while pending:
        wave = [e for e in pending.values() if pending.keys().isdisjoint(givers(e))] or list(pending.values())
        pasts = {evaluation.id: past for evaluation, past in zip(wave, parallel_map(past_of, wave), strict=True)}
        provenance = replace(provenance, pasts={**provenance.pasts, **pasts})
        pending = {id: evaluation for id, evaluation in pending.items() if id not in pasts}
    return provenance


def _learn_secret_names(evaluation: Evaluation, past: Past, secrets: KnownSecrets) -> None:
    """Learn which names in the inventory were made from a secret.

    If the secret was rotated or may not be read, such a name matches no known value. It still fits the pattern of a
    masked name.
    """
    rendered = [*evaluation.objects, *(r for rendering in past.renderings.values() for r in rendering.objects)]
    patterns = {shown for r in rendered if r.masked and HIDDEN in (shown := shown_id(r)).name}
    if evaluation.owner.secret_sources:
        patterns.update(r.id._replace(name=_EXPRESSION.sub(HIDDEN, r.id.name)) for r in rendered if r.has_unknown_name)
    if not patterns:
        return
    explained = {(r.id.type, r.id.name) for r in rendered}
    for id in (id for id in evaluation.applied.inventory if (id.type, id.name) not in explained):
        alike = (p.name for p in sorted(patterns) if p.type == id.type and fnmatchcase(id.name, p.name))
        secrets.learn_name(id.name, next(alike, id.name))


def _with_hidden_name(owner: Owner, secrets: KnownSecrets) -> Owner:
    """Mask an owner's name if it is secret, because the owner puts it in the labels of all its objects."""
    name = secrets.shown_name(owner.id.name)
    if name == owner.id.name:
        return owner
    return replace(owner, masked=merge_maps(owner.masked or owner.manifest, {"metadata": {"name": name}}))
