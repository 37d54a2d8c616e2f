"""What a cluster sends to a remote one, as the root from which the remote cluster's own Flux is evaluated."""

from collections.abc import Hashable
from dataclasses import field

from kubectl_fluxdiff.compare.comparison import Outcomes
from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.producer import Applied, Inputs, Producer, Recipe
from kubectl_fluxdiff.engine.snapshot import Snapshot, by_cluster
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.records import record

REMOTE_ROOT = Kind("", "RemoteRoot")


@record
class RemoteRoot(Owner):
    rendering: Rendering = field(default_factory=Rendering)
    deleted: frozenset[ObjectId] = frozenset()
    """What the sending cluster deletes there."""

    @classmethod
    def of(cls, snapshot: Snapshot, remote: str, outcomes: Outcomes) -> "RemoteRoot":
        evaluations = by_cluster(snapshot.evaluations.values()).get(remote, [])
        own = (outcome for evaluation in evaluations for outcome in outcomes.get(evaluation.id, ()))
        return cls(
            {"kind": REMOTE_ROOT.name, "metadata": {"name": "kubeConfig"}},
            rendering=Rendering(tuple(rendered for evaluation in evaluations for rendered in evaluation.objects)),
            deleted=frozenset(outcome.id for outcome in own if outcome.action is Action.DELETED),
        )

    def reason_to_spare(self, stale: Json) -> str | None:
        return None if ObjectId.of(stale) in self.deleted else "the cluster that sent it does not prune it"


@record
class RemoteRootRecipe(Recipe):
    rendering: Rendering

    def render(self) -> Rendering:
        return self.rendering

    @property
    def fingerprint(self) -> Hashable:
        return id(self.rendering)

    @property
    def input_text(self) -> InputText:
        return InputText(unbounded=True)


class RemoteRootProducer(Producer):
    kind = REMOTE_ROOT
    owner = RemoteRoot

    def prepare(self, owner: Owner, inputs: Inputs, applied: Applied) -> Recipe:
        assert isinstance(owner, RemoteRoot)
        return RemoteRootRecipe(owner.rendering)
