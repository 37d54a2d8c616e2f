"""A created object beside the deleted one whose place it takes: under a new hash, or only under another name."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import replace

from kubectl_fluxdiff.engine.outcome import Explained, created_view, drift_view
from kubectl_fluxdiff.model.objects import SECRET, ObjectId, unhashed
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.documents import Json, mapping_at, to_base64, without
from kubectl_fluxdiff.support.unknown import as_written


def predecessors(explained: Sequence[Explained]) -> dict[ObjectId, Explained]:
    """For some of the created objects, each one's deleted predecessor. A pair is made only where it is unambiguous."""
    gone = [own for own in explained if own.outcome.action is Action.DELETED and _old_content(own)]
    new = [own.outcome.rendered for own in explained if own.outcome.action is Action.CREATED] if gone else []
    ids = [own.outcome.id for own in explained if own.outcome.action is Action.CREATED]
    pairs: dict[ObjectId, Explained] = {}
    for likeness in (_stem, _without_name):
        sides: dict[Hashable, tuple[list[Explained], list[ObjectId]]] = {}
        for old in (old for old in gone if all(old is not taken for taken in pairs.values())):
            sides.setdefault(likeness(old.outcome.id, _old_content(old)), ([], []))[0].append(old)
        for id, rendered in zip(ids, new, strict=False):
            if rendered and id not in pairs and (side := sides.get(likeness(id, as_written(rendered.content)))):
                side[1].append(id)
        pairs |= {created[0]: olds[0] for olds, created in sides.values() if len(olds) == len(created) == 1}
    return pairs


def as_update(created: Explained, old: Explained) -> Explained:
    """The creation as a change of its predecessor, so that what is secret in either is hidden in both."""
    outcome, earlier = created.outcome, _old_content(old)
    assert outcome.after is not None
    sides = (drift_view(side) for side in (earlier, outcome.after))
    before, after = map(_with_data, sides) if outcome.id.type == SECRET else sides
    places = outcome.secret_places | old.outcome.secret_places
    return Explained(replace(outcome, before=before, after=after, secret_places=places), old.old_side)


def _old_content(old: Explained) -> Json:
    """An earlier rendering lacks the server's defaults, as the new object does."""
    rendered = next(iter(old.old_side.renderings), None)
    return created_view(rendered) if rendered else old.outcome.current or {}


def _with_data(secret: Json) -> Json:
    written = {key: to_base64(str(value)) for key, value in mapping_at(secret, "stringData").items()}
    return without(secret, "stringData") | {"data": mapping_at(secret, "data") | written}


def _stem(id: ObjectId, manifest: Json) -> Hashable:
    return unhashed(id)


def _without_name(id: ObjectId, manifest: Json) -> Hashable:
    view = drift_view(manifest)
    return id.type, json.dumps(view, sort_keys=True, default=str).replace(json.dumps(id.name), '""')
