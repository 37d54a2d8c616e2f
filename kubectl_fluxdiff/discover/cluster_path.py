"""With no cluster to ask: the folder that `flux bootstrap` was given."""

import posixpath
import re
from pathlib import Path

from kubectl_fluxdiff.adapters.trees import Entry, Tree
from kubectl_fluxdiff.discover.checkout import Checkout
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.sources import BOOTSTRAP_SOURCE
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.paths import is_within

DECLARES_KUSTOMIZATION = re.compile(rb"kustomize\.toolkit\.fluxcd\.io/v\d")


def start_from_cluster_path(fleet: Fleet, folder: Path | None) -> None:
    checkout, folders = fleet.sources.checkout, fleet.sources.locations.folders
    folder = folder or _find_cluster_path(checkout)
    root = _bootstrap_kustomization(f"./{folder.relative_to(checkout.root_of(folder)).as_posix()}")
    others, fleet.roots = fleet.roots, {root.id: root}
    folders.setdefault(root.id, folder)
    # The folder may declare its own root, under any name.
    fleet.settle()
    declared = [Kustomization(child.content, child.masked) for child in fleet.members[root.id].children()]
    own = [k for k in declared if k.folder == root.folder and k.source.kind == root.source.kind]
    if own and all(k.id != root.id for k in declared):
        root = own[0]
        folders.setdefault(root.id, folder)
    fleet.roots = {root.id: root, **others}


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
    folders = {posixpath.dirname(path) for path in manifests if DECLARES_KUSTOMIZATION.search(tree.read(path))}
    return sorted(folder for folder in folders if not any(is_within(folder, other) for other in folders - {folder}))
