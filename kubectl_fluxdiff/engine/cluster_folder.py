"""Where a cluster's evaluation begins: the folder that `flux bootstrap` was given, or that a FluxInstance syncs."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.engine.survey import Survey
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.kinds.fluxinstance.owner import FluxInstance
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import FLUX_INSTANCE, GIT_REPOSITORY, HELM_RELEASE, KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE
from kubectl_fluxdiff.sources.resolver import Locations
from kubectl_fluxdiff.sources.trees import Entry
from kubectl_fluxdiff.support.documents import Json, mapping_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.unknown import as_written


def cluster_roots(
    setup: RunSetup, folder: Path | None, locations: Locations, commit: str | None, at_base: Sequence[Owner] = ()
) -> tuple[list[Owner], Locations]:
    """Return the owners with which a cluster begins, and `locations` extended with where their files are.

    The last owner is the Kustomization that applies the folder. If a FluxInstance makes it, that comes first.
    """
    checkout = setup.checkout
    place = folder or only_cluster(checkout, [checkout.root / path for path in setup.survey(None).clusters()])
    path = clamp(place.relative_to(checkout.root_of(place)).as_posix())

    def located(root: Kustomization, folder: Path = place) -> Locations:
        return replace(locations, folders={root.id: folder, **locations.folders})

    root = _bootstrap_kustomization(f"./{path or '.'}")

    def probe(folder: Path) -> list[RenderedObject]:
        work = WorkList(setup, Scope(None, (root,), located(root, folder), {root.id: root}), State(), commit)
        work.advance()
        return [rendered for rendered in work.evaluations[root.id].objects if not rendered.skip_reason]

    # The folder often declares its own root, so it is rendered once with a stand-in to find that.
    objects = probe(place)
    rendered_ids = {rendered.id for rendered in objects}
    if checkout.root_of(place) == checkout.root:
        # What `flux bootstrap` has applied stays in force, even if the folder's kustomization file does not list it.
        sync_file = clamp(f"{path}/flux-system/gotk-sync.yaml")
        is_unlisted = objects and root.id not in rendered_ids and setup.files(commit).kind(sync_file) is Entry.FILE
        bootstrapped = probe(place / "flux-system") if is_unlisted else []
        objects += (rendered for rendered in bootstrapped if rendered.id == root.id)

        @cache
        def hand_applied(id: ObjectId) -> Json | None:
            if id.type != GIT_REPOSITORY or id in rendered_ids:
                return None
            source = setup.survey(commit).hand_applied(id, path)
            return source if checkout.is_source(mapping_at(source, "spec")) else None

        locations = replace(locations, hand_applied=hand_applied)
    declared = [Kustomization(r.content, r.masked) for r in objects if r.id.type == KUSTOMIZATION]
    own = [k for k in declared if k.folder == path and (path or k.source.type == GIT_REPOSITORY)]
    own = [k for k in own if k.source.kind != "ExternalArtifact"]
    holders = (rendered for rendered in objects if rendered.id.type in (FLUX_INSTANCE, HELM_RELEASE))
    instances = list(filter(None, (FluxInstance.declared_by(as_written(rendered.content)) for rendered in holders)))
    if moved := _moved_root(objects, instances, at_base, path):
        sources = {}
        if isinstance(moved[0], FluxInstance):
            sources = _as_checkout(moved[0], checkout, checkout.root_of(place))
        return moved, replace(locations, sources={**sources, **locations.sources})

    instance = next((found for found in instances if found.folder == path), None)
    subfolder = ""
    if instance is None and not own:
        instance, subfolder = _instance_elsewhere(setup, place, path, commit)
    if instance:
        root = Kustomization(instance.sync_objects()[-1])
        sources = {**_as_checkout(instance, checkout, checkout.root_of(place) / subfolder), **locations.sources}
        return [instance, root], replace(located(root), sources=sources)

    if namesake := next((k for k in own if k.id == root.id), None):
        root = namesake
    elif own and all(k.id != root.id for k in declared):
        root = own[0]
    return [root], located(root)


def _moved_root(
    objects: list[RenderedObject], instances: list[FluxInstance], at_base: Sequence[Owner], path: str
) -> list[Owner]:
    """Return the new roots if the change points a root of the base at another folder, since Flux follows it there."""
    declared = {root.id for root in at_base if root != _bootstrap_kustomization(f"./{path or '.'}")}
    # An artifact that is pushed from a subfolder has another path for the same folder.
    synced = {None, path, *(root.folder for root in at_base if isinstance(root, FluxInstance))}
    for instance in instances:
        if instance.id in declared and instance.folder not in synced:
            return [instance, Kustomization(instance.sync_objects()[-1])]
    for rendered in objects:
        if rendered.id.type == KUSTOMIZATION and rendered.id in declared:
            root = Kustomization(rendered.content, rendered.masked)
            if root.folder != path and "${" not in root.folder:
                return [root]
    return []


def only_cluster(checkout: Checkout, folders: list[Path]) -> Path:
    if len(folders) == 1:
        return folders[0]
    if not folders:
        overlays = [os.path.relpath(checkout.root / path) for path in Survey(checkout.files_to_commit()).overlays()]
        flags = [*checkout.revisions.as_flags(), *(word for path in overlays for word in ("--path", path))]
        advice = f", or diff its plain overlays:\n  kubectl fluxdiff diff {shlex.join(flags)}" if overlays else ""
        raise FluxdiffError(
            f"found no cluster folder in {checkout.root}: no flux-system/gotk-sync.yaml, no clusters/*, and no Flux "
            f"Kustomization. Pass --cluster-path{advice}"
        )
    listed = "".join(f"\n  --cluster-path {label_of(checkout, folder)}" for folder in folders)
    raise FluxdiffError(f"this checkout has several cluster folders; choose one:{listed}")


def label_of(checkout: Checkout, folder: Path) -> str:
    return folder.relative_to(checkout.root).as_posix() if folder.is_relative_to(checkout.root) else str(folder)


def synced_sources(setup: RunSetup, instances: list[FluxInstance]) -> dict[ObjectId, Path]:
    """Map the source of each live FluxInstance to the checkout, if the synced folder declares that instance."""
    found: dict[ObjectId, Path] = {}
    for live in instances:
        if live.folder is not None and not _is_remote(live, setup.checkout):
            survey = setup.survey(None)
            held = chain(((instance, "") for instance in survey.instances(live.folder)), survey.pushed_instances())
            for instance, subfolder in held:
                if (instance.folder, instance.source) == (live.folder, live.source):
                    found[live.source] = setup.checkout.root / subfolder
                    break
    return found


def _instance_elsewhere(setup: RunSetup, place: Path, path: str, commit: str | None) -> tuple[FluxInstance | None, str]:
    """Search the whole checkout for the FluxInstance that syncs `path`. It is often kept among the applications.

    Also return the subfolder of the checkout that its source holds.
    """
    checkout = setup.checkout
    if checkout.root_of(place) != checkout.root:
        return None, ""
    for instance in setup.survey(commit).instances():
        is_other_git = (
            instance.source.type == GIT_REPOSITORY and checkout.remotes and not _is_remote(instance, checkout)
        )
        if instance.folder == path and not is_other_git:
            return instance, ""
    for instance, subfolder in setup.survey(commit).pushed_instances(path):
        if f"{subfolder}/{instance.folder}" == path:
            return instance, subfolder
    return None, ""


def _as_checkout(instance: FluxInstance, checkout: Checkout, root: Path) -> dict[ObjectId, Path]:
    """Map the instance's source to `root`, unless its URL already shows that it is this checkout."""
    return {} if _is_remote(instance, checkout) else {instance.source: root}


def _is_remote(instance: FluxInstance, checkout: Checkout) -> bool:
    return instance.source.type == GIT_REPOSITORY and checkout.is_source(instance.sync)


def _bootstrap_kustomization(path: str) -> Kustomization:
    """The root that `flux bootstrap` creates. It serves until the folder declares its own."""
    return Kustomization(
        {
            "apiVersion": f"{KUSTOMIZATION.group}/v1",
            "kind": KUSTOMIZATION.name,
            "metadata": {"name": BOOTSTRAP_SOURCE.name, "namespace": BOOTSTRAP_SOURCE.namespace},
            "spec": {
                "path": path,
                "prune": True,
                "sourceRef": {"kind": BOOTSTRAP_SOURCE.kind, "name": BOOTSTRAP_SOURCE.name},
            },
        }
    )
