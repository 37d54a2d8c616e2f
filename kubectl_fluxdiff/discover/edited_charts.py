"""Charts in the checkout that differ from a commit's. No Kustomization's build reads them."""

import posixpath

from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.trees import Entry, Tree


def edited_charts(checkout: Checkout, commit: str) -> list[str]:
    now = checkout.files_to_commit()
    folders = sorted(map(posixpath.dirname, now.find("Chart.yaml")))
    then = checkout.files_at(commit, checkout.root) if folders else None
    return [folder or "." for folder in folders if then and _is_edited(folder, then, now)]


def _is_edited(folder: str, then: Tree, now: Tree) -> bool:
    if then.kind(folder) is not Entry.FOLDER:
        return False
    try:
        paths = list(now.walk(folder))
        return paths != list(then.walk(folder)) or any(now.read(path) != then.read(path) for path in paths)
    except FluxdiffError:
        return True
