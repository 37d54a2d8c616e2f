"""A field as the cluster has it, and its managers."""

import json
from typing import Any

from kubectl_fluxdiff.model.field_report import LiveField, Manager, NoValue
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, map_leaves, mapping_at, mappings_at, same, text_at
from kubectl_fluxdiff.trace.account import Account
from kubectl_fluxdiff.trace.field_path import Selector, resolve, value_at
from kubectl_fluxdiff.trace.values import as_stored, holds, shown_at
from kubectl_fluxdiff.trace.workspace import Workspace

_FLUX_MANAGERS = ("kustomize-controller", "helm-controller", "helm", "flux-operator")


def live_field(manifest: Json, selector: Selector, account: Account, workspace: Workspace) -> LiveField | None:
    """The field as the cluster has it, or None if that is the value which the `account` arrives at."""
    live = as_stored(manifest)
    if account.value is not NoValue.UNKNOWN and holds(value_at(live, selector), account.value, str(selector[-1])):
        return None
    if (path := resolve(live, selector)) is None:
        return LiveField(NoValue.UNSET, ())
    managers = managers_of(manifest, path)
    is_public = account.value is not NoValue.UNKNOWN and same(account.shown, account.value)
    if account.shown is not NoValue.UNKNOWN and not is_public:
        return LiveField(HIDDEN, managers)
    # What Flux wrote may be a secret of an earlier revision, so it is shown only where something proves it public.
    is_by_flux = any(manager.name in _FLUX_MANAGERS for manager in managers) or not managers_of(manifest, ())
    twin = (workspace.masked(live, [path]) if is_by_flux or not is_public else None) or live
    return LiveField(shown_at(live, selector, map_leaves(twin, _without_messages)), managers)


def _without_messages(path: FieldPath, leaf: Any) -> Any:
    """A controller may quote any value in a status message."""
    return HIDDEN if (path[0], path[-1]) == ("status", "message") else leaf


def managers_of(manifest: Json, path: FieldPath) -> tuple[Manager, ...]:
    return tuple(
        Manager(*(text_at(entry, key) for key in ("manager", "operation", "time", "subresource")))
        for entry in mappings_at(manifest, "metadata", "managedFields")
        if _owns(mapping_at(entry, "fieldsV1"), manifest, path)
    )


def _owns(tree: Json, value: Any, path: FieldPath) -> bool:
    """Whether a `fieldsV1` tree holds the field, or a part of it."""
    if not path:
        return True
    child = dig(value, path[0])
    if isinstance(path[0], int):
        subtree = next((inner for step, inner in tree.items() if _selects(step, child)), None)
    else:
        subtree = tree.get(f"f:{path[0]}")
    # The tree ends at a list or map that is owned whole.
    return subtree is not None and (not subtree or _owns(subtree, child, path[1:]))


def _selects(step: str, item: Any) -> bool:
    if step.startswith("k:"):
        return all(same(dig(item, key), value) for key, value in json.loads(step[2:]).items())
    return step.startswith("v:") and same(json.loads(step[2:]), item)
