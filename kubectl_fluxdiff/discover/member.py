"""One Kustomization of a run, with all that was learned about it."""

from dataclasses import dataclass, field

from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.render.renderer import Target
from kubectl_fluxdiff.render.substitute import Variables


@dataclass(frozen=True)
class Member:
    kustomization: Kustomization
    """With the spec that it will have after the merge."""
    live: Kustomization | None = None
    parent: ObjectId | None = None
    target: Target | None = None
    variables: Variables = field(default_factory=Variables)
    rendering: Rendering | None = None
    """None if it is skipped, removed, or of no concern to this run."""
    skip_reason: str | None = None
    removed: bool = False
    """Its parent will delete it."""

    @property
    def id(self) -> ObjectId:
        return self.kustomization.id

    @property
    def objects(self) -> tuple[RenderedObject, ...]:
        return self.rendering.objects if self.rendering else ()

    @property
    def shown_path(self) -> str:
        """The folder that was built, which --path may have chosen."""
        if self.target is None or self.target.folder == self.kustomization.folder:
            return self.kustomization.shown_path
        return f"./{self.target.folder}"

    @property
    def is_complete(self) -> bool:
        return self.rendering is not None and self.rendering.gap is None

    def children(self) -> list[RenderedObject]:
        return [rendered for rendered in self.objects if rendered.id.type == KUSTOMIZATION and not rendered.skip_reason]
