"""The parts of a Kustomization's folder that can be applied apart."""

import posixpath
import re
from collections import Counter

from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.references import is_remote
from kubectl_fluxdiff.kustomize.remote_bases import MOUNT_PREFIX
from kubectl_fluxdiff.sources.trees import Entry
from kubectl_fluxdiff.support.documents import Json, list_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp, is_within
from kubectl_fluxdiff.support.records import record

SHARED = "shared"


@record
class Application:
    name: str
    folder: str
    files: tuple[str, ...] = ()
    """For the shared part: the manifests that lie in no application's folder."""


def top_of(plan: Plan) -> tuple[str, Json]:
    """The top kustomization file, with what the Kustomization's spec adds to it."""
    return next(iter(plan.kustomizations.items()))


def applications_in(plan: Plan) -> list[Application]:
    """The shared part comes first, if there is one."""
    file, top = top_of(plan)
    if any(MOUNT_PREFIX in entry for entry in map(str, list_at(top, "components"))):
        message = "it lists a remote component, which a spec cannot; list it in each application"
        raise FluxdiffError(message, file=plan.tree.origin(file))
    folders: dict[str, None] = {}
    loose = []
    for entry in map(str, (*list_at(top, "resources"), *list_at(top, "bases"))):
        path = clamp(posixpath.join(plan.folder, entry))
        if is_remote(entry) or path in plan.downloads or path.partition("/")[0] in plan.repositories:
            raise FluxdiffError(
                "it lists a remote base; move that into an application's folder", file=plan.tree.origin(file)
            )
        first, slash, _ = posixpath.relpath(path, plan.folder or ".").partition("/")
        if plan.tree.kind(path) is Entry.FOLDER:
            folders[path] = None
        elif slash and is_within(path, plan.folder):
            folders[posixpath.join(plan.folder, first)] = None
        else:
            loose.append(path)
    # Flux finds the folders below a plain one by itself, so an application holds whatever lies inside it.
    tops = [folder for folder in folders if not any(is_within(folder, other) for other in folders.keys() - {folder})]
    if len(tops) < 2:
        raise FluxdiffError(f"there is nothing to split: {plan.tree.origin(plan.folder)} lists fewer than two folders")
    names = _names(tops, taken=[SHARED] if loose else [])
    shared = [Application(SHARED, plan.folder, tuple(loose))] if loose else []
    return [*shared, *map(Application, names, tops)]


def _names(folders: list[str], taken: list[str]) -> list[str]:
    """Name each folder after the last part of its path, or the last three where that would be ambiguous.

    An ending that all paths share, such as `prod`, is dropped first.
    """
    parts = [folder.split("/") for folder in folders]
    while all(len(own) > 1 and own[-1] == parts[0][-1] for own in parts):
        parts = [own[:-1] for own in parts]
    counts = Counter([*taken, *(own[-1] for own in parts)])
    names = ("-".join(own[-1:] if counts[own[-1]] == 1 else own[-3:]) for own in parts)
    return [re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "app" for name in names]
