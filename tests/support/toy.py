"""A kind of owner that needs no files and no programs, for testing the engine. Its spec lists its objects."""

import json
from dataclasses import dataclass
from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.discover.before import AtBase, Before, BeforeBase
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.snapshot import Snapshot
from kubectl_fluxdiff.discover.work_list import WorkList
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import CONFIG_MAP, KUSTOMIZATION, owner_labels
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.render.labels import with_metadata
from kubectl_fluxdiff.render.outline import Outline
from kubectl_fluxdiff.render.producer import Past, Producer, Recipe
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.resolver import Locations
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
    def outline(self):
        return Outline()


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


class _Everything:
    locations = Locations()

    def __init__(self, fixed):
        self.fixed = {owner.id: owner for owner in map(Kustomization, fixed)}

    def follows(self, parent, child, members):
        return True


def evaluate(*roots, before=None, producer=None):
    """The settled work list. In a review, each side has its own spec of the roots."""
    checkout = Checkout(Runtime(60), Path(__file__).parent)
    setup = RunSetup({KUSTOMIZATION: producer or ToyProducer()}, checkout, KnownSecrets())
    work = WorkList(setup, _Everything(roots if before else ()), before or Before())
    work.add_roots(map(Kustomization, roots))
    while work.advance():
        pass
    return work


def snapshots(base_root, merge_root):
    """Both sides of a review, with every owner selected."""
    base = evaluate(base_root, before=BeforeBase())
    return tuple(map(_frozen, (base, evaluate(merge_root, before=AtBase(base.world)))))


def _frozen(work):
    snapshot = Snapshot(work.members, work.world.declarations.all())
    parents_first = sorted(work.members.values(), key=lambda member: len(list(snapshot.ancestors(member))))
    return Snapshot(snapshot.members, snapshot.declared, tuple(parents_first))
