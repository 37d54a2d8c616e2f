"""With no cluster to ask: the folder that `flux bootstrap` was given."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path

from kubectl_fluxdiff.discover.before import Before
from kubectl_fluxdiff.discover.work_list import RootsAlone, Setting, WorkList
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.paths import is_within
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.resolver import BOOTSTRAP_SOURCE, Locations
from kubectl_fluxdiff.sources.trees import Entry, Tree

_DECLARES_KUSTOMIZATION = re.compile(rb"kustomize\.toolkit\.fluxcd\.io/v\d")


def cluster_root(
    setting: Setting, folder: Path | None, locations: Locations, commit: str | None
) -> tuple[Kustomization, Locations]:
    """The Kustomization that applies the folder, which may declare it under any name; and `locations` with it."""
    checkout = setting.checkout
    place = folder or _find_cluster_path(checkout)

    def located(root: Kustomization) -> Locations:
        return replace(locations, folders={root.id: place, **locations.folders})

    root = _bootstrap_kustomization(f"./{place.relative_to(checkout.root_of(place)).as_posix()}")
    probe = WorkList(setting, RootsAlone(located(root), {root.id: root}), Before(), commit)
    probe.add_roots([root])
    probe.advance()
    children = (r for r in probe.members[root.id].objects if r.id.type == KUSTOMIZATION and not r.skip_reason)
    declared = [Kustomization(child.content, child.masked) for child in children]
    own = [k for k in declared if k.folder == root.folder and k.source.kind == root.source.kind]
    if own and all(k.id != root.id for k in declared):
        root = own[0]
    return root, located(root)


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


def _find_cluster_path(checkout: Checkout) -> Path:
    tree = checkout.files_to_commit()
    candidates = _bootstrapped(tree) or _conventional(tree) or _holding_kustomizations(tree)
    if len(candidates) == 1:
        return checkout.root / candidates[0]
    if not candidates:
        raise FluxdiffError(
            f"found no cluster folder in {checkout.root}: no flux-system/gotk-sync.yaml, no clusters/*, and no Flux "
            "Kustomization. Pass --cluster-path"
        )
    listed = "".join(f"\n  --cluster-path {folder or '.'}" for folder in candidates)
    raise FluxdiffError(f"this checkout has several cluster folders; choose one:{listed}")


def _bootstrapped(tree: Tree) -> list[str]:
    return sorted({posixpath.dirname(posixpath.dirname(path)) for path in tree.find("gotk-sync.yaml")})


def _conventional(tree: Tree) -> list[str]:
    entries = tree.entries("clusters") if tree.kind("clusters") is Entry.FOLDER else {}
    return sorted(f"clusters/{name}" for name, entry in entries.items() if entry is Entry.FOLDER)


def _holding_kustomizations(tree: Tree) -> list[str]:
    manifests = (path for path in tree.walk() if path.endswith((".yaml", ".yml")))
    folders = {posixpath.dirname(path) for path in manifests if _DECLARES_KUSTOMIZATION.search(tree.read(path))}
    return sorted(folder for folder in folders if not any(is_within(folder, other) for other in folders - {folder}))
