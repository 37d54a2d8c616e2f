"""A kind of owner that needs no files and no programs, for testing the engine. Its spec lists its objects."""

import json
from dataclasses import dataclass
from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.producer import Past, Producer, Recipe
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.snapshot import Snapshot
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import CONFIG_MAP, KUSTOMIZATION, owner_labels
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering, with_metadata
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.states.commit.state import CommitState
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import manifest

NS = "shop"


def toy(name, *objects, **spec):
    """An owner with a Kustomization's rules for pruning.

    `reads` names a ConfigMap whose `colour` replaces COLOUR in its objects, `gap` makes its rendering
    incomplete, and `broken` makes it fail.
    """
    spec = {"prune": True, "objects": list(objects), **spec}
    return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, NS, spec=spec)


def toy_id(name):
    return KUSTOMIZATION.id(NS, name)


@dataclass(frozen=True)
class ToyRecipe(Recipe):
    rendered: list
    owner: Kustomization
    colour: str

    def render(self):
        self.rendered.append(self.owner.id.name)
        objects = json.loads(json.dumps(self.owner.spec["objects"]).replace("COLOUR", self.colour))
        labels = {"labels": owner_labels(self.owner.id)}
        labelled = tuple(with_metadata(RenderedObject(obj), labels) for obj in objects)
        return Rendering(labelled, gap=self.owner.spec.get("gap"))

    @property
    def fingerprint(self):
        return repr(self.owner.spec), self.colour

    @property
    def input_text(self):
        return InputText()


class ToyProducer(Producer):
    kind = KUSTOMIZATION
    owner = Kustomization

    def __init__(self):
        self.rendered = []
        """The name of each owner, as often as it was rendered."""

    def prepare(self, owner, inputs, applied):
        if owner.spec.get("broken"):
            raise FluxdiffError("it is broken")
        if "reads" not in owner.spec:
            return ToyRecipe(self.rendered, owner, "COLOUR")
        data = inputs.data(CONFIG_MAP.id(NS, owner.spec["reads"]))
        return ToyRecipe(self.rendered, owner, data["colour"].text if data else "none")

    def past(self, live, applied, now, inputs_at):
        return Past()


def toy_setup(producer=None):
    runtime = Runtime(60)
    checkout = Checkout(runtime, Path(__file__).parent)
    return RunSetup({KUSTOMIZATION: producer or ToyProducer()}, runtime, checkout, KnownSecrets())


def evaluate(*roots, before=None, producer=None):
    """The settled work list. In a review, each side has its own spec of the roots."""
    owners = tuple(map(Kustomization, roots))
    scope = Scope(roots=owners, fixed={owner.id: owner for owner in owners if before}, is_whole=True)
    work = WorkList(toy_setup(producer), scope, before or State())
    work.settle()
    return work


def snapshots(base_root, merge_root):
    """Both sides of a review, with every owner selected."""
    base = evaluate(base_root, before=State())
    return tuple(map(_frozen, (base, evaluate(merge_root, before=CommitState(toy_setup(), "base", base.world)))))


def _frozen(work):
    snapshot = Snapshot(work.evaluations, work.world.declarations.all())
    parents_first = sorted(work.evaluations.values(), key=lambda evaluation: len(list(snapshot.ancestors(evaluation))))
    return Snapshot(snapshot.evaluations, snapshot.declared, tuple(parents_first))
