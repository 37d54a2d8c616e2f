"""Two clusters of one checkout, object by object, without what must differ between any two clusters."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any, NamedTuple

from kubectl_fluxdiff.compare.renderings import compare_rendered, with_generated_as_text
from kubectl_fluxdiff.compare.server.pending import PendingObjects
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.builtin_kinds import is_cluster_scoped
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    FLUX_INSTANCE,
    KUSTOMIZATION,
    OWNER_KINDS,
    SECRET,
    ObjectId,
    owner_labels,
    unhashed,
)
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import Part, RenderedObject
from kubectl_fluxdiff.model.report import Action, Caveat
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    keys_of,
    leaves,
    map_leaves,
    mapping_at,
    text_at,
    without,
)
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Cause, Unknown

_OWNER_LABELS = [key for kind in OWNER_KINDS for key in owner_labels(kind.id("", ""))]
_PATH_FIELDS = ("path", "components", "valuesFiles", "from", "to")
_BUILD_FIELDS = ("path", "patches", "components", "images")
_SYNC_IN_VALUES = ("spec", "values", "instance", "sync")
_OWN_PATH = "(each cluster's own)"
_WORD_BREAK = re.compile(r"[/._-]")
_VARIABLE = re.compile(r"\$\{[^}]*\}")


class Key(NamedTuple):
    remote: str
    """The `spec.kubeConfig` by which the object is sent elsewhere, if it is."""
    id: ObjectId


class Held(NamedTuple):
    evaluation: Evaluation
    rendered: RenderedObject


@record
class Side:
    folder: str
    snapshot: Snapshot

    @cached_property
    def objects(self) -> dict[Key, Held]:
        """Every object, whether or not its owner is selected."""
        crds = PendingObjects(list(self.snapshot.declared.values()))
        found = {}
        for evaluation in (*self.snapshot.evaluations.values(), *self.snapshot.selected):
            for id, rendered in () if evaluation.owner.rendered_in_part else evaluation.placed.items():
                is_global = crds.is_namespaced(id.type) is False or is_cluster_scoped(id.type)
                key = Key(evaluation.owner.cluster or "", id._replace(namespace="") if is_global else id)
                found[key] = Held(evaluation, rendered)
        return found

    @cached_property
    def selected(self) -> set[Key]:
        """A release that is selected without its parent brings the HelmRelease itself, and its source."""
        owners = {evaluation.id for evaluation in self.snapshot.selected}
        ids = owners | {e.owner.chart_source for e in self.snapshot.selected if isinstance(e.owner, HelmRelease)}
        return {key for key, held in self.objects.items() if held.evaluation.id in owners or key.id in ids}

    @cached_property
    def sync(self) -> set[Key]:
        """The Kustomization that applies the cluster's folder, and its source."""
        roots = (e.owner for e in self.snapshot.evaluations.values() if isinstance(e.owner, Kustomization))
        return {
            Key("", id)
            for root in roots
            if (root.folder or ".") == self.folder and not root.cluster
            for id in (root.id, root.source)
        }

    @cached_property
    def built(self) -> set[ObjectId]:
        """The selected Kustomizations that were rendered in full."""
        return {e.id for e in self.snapshot.selected if e.id.type == KUSTOMIZATION and e.is_complete}

    @cached_property
    def unrendered(self) -> dict[ObjectId, Evaluation]:
        """The owners whose objects, or some of them, we lack."""
        found = self.snapshot.evaluations.items()
        return {id: e for id, e in found if not (e.is_complete or e.removed or e.owner.rendered_in_part)}

    def doubt(self, key: Key, held: Held, other: "Side") -> str | None:
        """Why this side may have an object of the `other`, although we found none."""
        chain = (held.evaluation, *other.snapshot.ancestors(held.evaluation))
        nearest = next((link.id for link in chain if link.id in self.snapshot.evaluations), None)
        # An owner that only this side has may be the same one under another name.
        strangers = (e for id, e in self.unrendered.items() if id not in other.snapshot.evaluations)
        suspect = self.unrendered.get(nearest) if nearest else None
        if suspect := suspect or next((e for e in strangers if _may_make(e, key, held)), None):
            return f"{suspect.owner.shown_id} was not rendered in full in {self.folder}"
        if held.rendered.has_unknown_name or any(_may_be(pattern, key.id) for pattern in self._unknown_names):
            return "a name holds a variable whose value is unknown"
        return None

    @cached_property
    def _unknown_names(self) -> list[ObjectId]:
        return [key.id for key, held in self.objects.items() if held.rendered.has_unknown_name]


def _may_make(evaluation: Evaluation, key: Key, held: Held) -> bool:
    owner = evaluation.owner
    if isinstance(owner, HelmRelease):
        return isinstance(held.evaluation.owner, HelmRelease) and key.id.namespace in ("", owner.release_namespace)
    return not key.id.namespace or text_at(owner.spec, "targetNamespace") in ("", key.id.namespace)


def _may_be(pattern: ObjectId, id: ObjectId) -> bool:
    return all(fnmatchcase(part, _VARIABLE.sub("*", wanted)) for part, wanted in zip(id, pattern, strict=True))


@record
class Pair:
    """One object, as each side has it. `created` and `deleted` mean that only the second or the first does."""

    key: Key
    first: Held | None
    second: Held | None
    outcome: Outcome


def pairs_of(first: Side, second: Side) -> Iterator[Pair]:
    twins = _generated_twins(first, second)
    names = [{key.id.name: unhashed(key.id).name for key in keys} for keys in (twins.keys(), twins.values())]
    keys = (first.objects.keys() | second.objects.keys()) - set(twins.values()) - first.sync - second.sync
    for key in sorted(keys):
        if key not in first.selected and twins.get(key, key) not in second.selected:
            continue
        old, new = first.objects.get(key), second.objects.get(twins.get(key, key))
        if old and new:
            one, two = _without_own_paths(_plain(old.rendered, names[0]), _plain(new.rendered, names[1]), first, second)
            outcome = _compared(unhashed(key.id) if key in twins else key.id, one, two)
            yield Pair(key, old._replace(rendered=one), new._replace(rendered=two), outcome)
        elif old:
            yield Pair(key, old, None, _lone(key, old, Action.DELETED, first, second))
        elif new:
            yield Pair(key, None, new, _lone(key, new, Action.CREATED, second, first))


def _lone(key: Key, held: Held, action: Action, own: Side, other: Side) -> Outcome:
    if doubt := other.doubt(key, held, own):
        return Outcome.of(held.rendered, key.id, Action.SKIPPED, f"found in {own.folder}, but {doubt}")
    return Outcome.of(held.rendered, key.id, action)


def _generated_twins(first: Side, second: Side) -> dict[Key, Key]:
    """Pair the ConfigMaps and Secrets whose names differ in kustomize's hash alone, where that is unambiguous."""

    def by_stem(own: Side, other: Side) -> dict[Key, Key]:
        lone = (key for key in own.objects if key.id.type in (CONFIG_MAP, SECRET) and key not in other.objects)
        stems = {key: key._replace(id=unhashed(key.id)) for key in lone}
        counts = Counter(stems.values())
        return {stem: key for key, stem in stems.items() if counts[stem] == 1}

    old, new = by_stem(first, second), by_stem(second, first)
    return {key: new[stem] for stem, key in old.items() if stem in new}


def _rewritten(rendered: RenderedObject, change: Callable[[Json], Json]) -> RenderedObject:
    return replace(rendered, content=change(rendered.content), masked=rendered.masked and change(rendered.masked))


def _plain(rendered: RenderedObject, names: Mapping[str, str]) -> RenderedObject:
    """The object without its owner's labels, its sync and the hashes of `names`."""

    def rename(_: FieldPath, leaf: Any) -> Any:
        return names.get(leaf, leaf) if isinstance(leaf, str) else leaf

    def change(manifest: Json) -> Json:
        if isinstance(labels := manifest["metadata"].get("labels"), dict):
            manifest = manifest | {"metadata": manifest["metadata"] | {"labels": without(labels, *_OWNER_LABELS)}}
        if rendered.id.type == FLUX_INSTANCE and isinstance(manifest.get("spec"), dict):
            manifest = manifest | {"spec": without(manifest["spec"], "sync")}
        return map_leaves(manifest, rename) if names else manifest

    skip_reason = rendered.skip_reason if rendered.part is Part.MANIFEST else None
    return replace(_rewritten(rendered, change), provisional_name=False, refusal=None, skip_reason=skip_reason)


def _without_own_paths(
    old: RenderedObject, new: RenderedObject, first: Side, second: Side
) -> tuple[RenderedObject, RenderedObject]:
    """Make the paths of a Flux object equal where they differ only as the names of the clusters do."""
    if not new.id.type.is_of_flux:
        return old, new
    words = [_WORD_BREAK.split(side.folder) for side in (first, second)]

    def names_the_cluster(one: str, two: str) -> bool:
        left, right = _WORD_BREAK.split(one), _WORD_BREAK.split(two)
        pairs = zip(left, right, strict=False)
        return len(left) == len(right) and all(a == b or (a in words[0] and b in words[1]) for a, b in pairs)

    was = dict(leaves(old.content))
    own = {
        path
        for path, leaf in leaves(new.content)
        if isinstance(leaf, str) and isinstance(other := was.get(path), str) and other != leaf
        if path[:4] == _SYNC_IN_VALUES
        or ("values" not in path and keys_of(path)[-1] in _PATH_FIELDS and names_the_cluster(other, leaf))
    }

    def change(manifest: Json) -> Json:
        result: Json = map_leaves(manifest, lambda path, leaf: _OWN_PATH if path in own else leaf)
        # Where the objects of both are compared, they show all that the way of building them could.
        if new.id in first.built and new.id in second.built:
            return result | {"spec": without(mapping_at(result, "spec"), *_BUILD_FIELDS)}
        return result

    return _rewritten(old, change), _rewritten(new, change)


def _compared(id: ObjectId, old: RenderedObject, new: RenderedObject) -> Outcome:
    if reason := old.skip_reason or new.skip_reason:
        return Outcome.of(new, id, Action.SKIPPED, reason)
    # An owner of no kind has no rule that spares an object or a field.
    outcome = with_generated_as_text(old, new, partial(compare_rendered, id, since="", owner=Owner({}), from_git=True))
    outcome = replace(outcome, notes=(), warnings=())
    unknowns = (leaf for side in (old, new) if side.has_unknowns for _, leaf in leaves(side.content))
    if not any(isinstance(leaf, Unknown) and leaf.cause is Cause.VARIABLE for leaf in unknowns):
        return outcome
    # The same variable on both sides is no proof, since each cluster gives it a value of its own.
    if outcome.action is Action.UNCHANGED:
        return Outcome.of(new, id, Action.SKIPPED, "the values of variables are unknown")
    return replace(outcome, caveats=outcome.caveats | {Caveat.UNKNOWN_VARIABLE})
