"""How a kind's controller applies its objects, where that is more than a server-side apply in stages."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kubectl_fluxdiff.engine.outcome import Explained, Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.text import KnownSecrets

if TYPE_CHECKING:
    from kubectl_fluxdiff.compare.server.server_side import ApplyRequest, ServerSideApply


class Applier:
    """These answers are those of fluxcd/pkg ssa. The producer of a kind that differs derives from this class too."""

    def as_applied(
        self, evaluation: Evaluation, rendered: RenderedObject, predict: Callable[[RenderedObject], Outcome]
    ) -> Outcome:
        """The outcome of one object, given how the state predicts a plain apply."""
        return predict(rendered)

    def needs_live(self, evaluation: Evaluation, rendered: RenderedObject) -> bool:
        return True

    def on_server(self, evaluation: Evaluation, server: "ServerSideApply", subject: "ApplyRequest") -> Outcome:
        return server.predict(subject)

    def stage_of_refusal(self, rendered: RenderedObject) -> int:
        """The stage at which the controller stops if the server refuses this object."""
        return rendered.stage

    def in_order(self, evaluation: Evaluation, outcomes: list[Outcome]) -> list[Outcome]:
        """The outcomes of all its objects, with what follows from the order in which they are applied."""
        return outcomes

    def as_reported(self, evaluation: Evaluation, explained: Explained, secrets: KnownSecrets) -> Explained:
        return explained


_PLAIN = Applier()


def applier_of(evaluation: Evaluation) -> Applier:
    return evaluation.producer if isinstance(evaluation.producer, Applier) else _PLAIN
