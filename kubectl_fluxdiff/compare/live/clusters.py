"""A cluster together with the remote ones that its owners send objects to."""

from collections.abc import Mapping

from kubectl_fluxdiff.compare.live.objects import LiveObjects
from kubectl_fluxdiff.compare.live.state import LiveState
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import Origin
from kubectl_fluxdiff.discover.provenance import Provenance
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject


class LiveClusters(LiveState):
    """Each question about an owner's objects goes to the cluster that has them."""

    def __init__(self, provenance: Provenance, objects: Mapping[str | None, LiveObjects], *, exhaustive: bool) -> None:
        self._states = {
            name: LiveState(provenance, own, exhaustive=exhaustive, remote=name) for name, own in objects.items()
        }
        super().__init__(provenance, objects[None], exhaustive=exhaustive)

    def identify(self, id: ObjectId) -> ObjectId:
        # A kind may be served by one cluster alone, but has the same scope wherever it is.
        return min(state.identify(id) for state in self._states.values())

    def current(self, member: Evaluation, id: ObjectId) -> Json | None:
        return self._of(member).current(member, id)

    def predict(self, member: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        return self._of(member).predict(member, id, rendered)

    def refusal_to_delete(self, member: Evaluation, id: ObjectId) -> str | None:
        return self._of(member).refusal_to_delete(member, id)

    def origin(self, outcome: Outcome, member: Evaluation) -> Origin:
        return self._of(member).origin(outcome, member)

    def problems(self, member: Evaluation) -> list[Problem]:
        return self._of(member).problems(member)

    def _of(self, member: Evaluation) -> LiveState:
        return self._states.get(member.owner.cluster, self._states[None])
