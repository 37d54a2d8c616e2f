"""A plain kustomize overlay, as the root of a run that has no Flux Kustomization to start from."""

from collections.abc import Mapping
from pathlib import Path

from kubectl_fluxdiff.adapters.cluster import FIELD_MANAGER
from kubectl_fluxdiff.engine.producer import Applied, Inputs, Producer, Recipe
from kubectl_fluxdiff.kinds.kustomization.producer import KustomizationRecipe
from kubectl_fluxdiff.kinds.kustomization.renderer import Renderer
from kubectl_fluxdiff.kinds.kustomization.substitute import Variables
from kubectl_fluxdiff.model.objects import OVERLAY
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.sanitizer.credential_names import is_credential
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.resolver import Target
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record


@record
class Overlay(Owner):
    tree: Tree | None = None
    field_manager = FIELD_MANAGER

    @classmethod
    def at(cls, checkout: Checkout, folder: Path, commit: str | None) -> "Overlay | None":
        """Return the overlay in `folder`, or None if the commit lacks that folder."""
        root = checkout.root_of(folder)
        tree = (commit and checkout.files_at(commit, root, as_checked_out=True)) or checkout.files_to_push(root)
        path = clamp(folder.relative_to(root).as_posix())
        manifest = {"apiVersion": f"{OVERLAY.group}/v1beta1", "kind": OVERLAY.name, "metadata": {"name": path or "."}}
        return None if commit and tree.kind(path) is not Entry.FOLDER else cls(manifest, tree=tree)

    @property
    def folder(self) -> str:
        return clamp(text_at(self.manifest, "metadata", "name"))

    def reason_to_spare(self, stale: Json) -> str | None:
        return None


class OverlayProducer(Producer):
    kind = OVERLAY
    owner = Overlay

    def __init__(self, renderer: Renderer, variables: Mapping[str, str]) -> None:
        self._renderer = renderer
        self._variables = Variables(
            variables, frozenset(name for name in variables if is_credential(name, variables[name]))
        )

    def prepare(self, owner: Owner, inputs: Inputs, applied: Applied) -> Recipe:
        assert isinstance(owner, Overlay) and owner.tree
        return KustomizationRecipe(self._renderer, Target(owner.tree, owner.folder, None), self._variables)
