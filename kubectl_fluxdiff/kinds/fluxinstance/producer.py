"""FluxInstances, as the engine sees them. Only the sync is rendered, and none of Flux's own components."""

import json
from collections.abc import Callable, Hashable

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.kustomize import BuildError, Kustomize
from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.producer import Applied, Inputs, Past, Producer, Recipe
from kubectl_fluxdiff.gocompat import patterns, yamlio
from kubectl_fluxdiff.kinds.fluxinstance.owner import FluxInstance
from kubectl_fluxdiff.kinds.registry import Toolbox
from kubectl_fluxdiff.kustomize.kustomization_file import inline_patches
from kubectl_fluxdiff.model.objects import FLUX_INSTANCE, KUSTOMIZATION, SOURCE_GROUP, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import FieldProblem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer.text import hide_in_failure
from kubectl_fluxdiff.sanitizer.twins import align, hidden_values, hide_all_but_identity
from kubectl_fluxdiff.support.documents import Json, leaves, map_leaves, text_at
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown, as_written


@record
class InstanceRecipe(Recipe):
    kustomize: Kustomize
    instance: FluxInstance

    def render(self) -> Rendering:
        instance = self.instance
        secrets = set(hidden_values(instance.manifest, instance.masked or instance.manifest, whole=False))
        try:
            objects = self._patched(instance)
        except BuildError as error:
            message = f"spec.kustomize.patches fails: {hide_in_failure(error.message, secrets)}"
            return Rendering.failure(FieldProblem("error", message, subject=instance.id, path=("spec", "kustomize")))
        unknowns = {leaf.text: leaf for _, leaf in leaves(instance.spec) if isinstance(leaf, Unknown)}

        def rendered(manifest: Json, twin: Json | None) -> RenderedObject:
            content = map_leaves(manifest, lambda path, leaf: unknowns.get(leaf, leaf) if path[0] == "spec" else leaf)
            return RenderedObject(content, twin, has_unknowns=content != manifest)

        return Rendering(tuple(map(rendered, objects, self._twins(objects, secrets))), secret_inputs=frozenset(secrets))

    @property
    def fingerprint(self) -> Hashable:
        return repr(self.instance.spec)

    @property
    def input_text(self) -> InputText:
        return InputText(unbounded=True)

    def _twins(self, objects: list[Json], secrets: set[str]) -> list[Json | None]:
        if self.instance.masked is None:
            return [None] * len(objects)
        try:
            twins = self._patched(FluxInstance(self.instance.masked))
            return [align(real, twin) for real, twin in zip(objects, twins, strict=True)]
        except (BuildError, ValueError):
            return [hide_all_but_identity(manifest, secrets) for manifest in objects]

    def _patched(self, instance: FluxInstance) -> list[Json]:
        objects: list[Json] = as_written(instance.sync_objects())
        written = as_written(inline_patches({"patches": instance.patches}))
        if not (patches := [patch for patch in written if any(_may_reach(patch, obj) for obj in objects)]):
            return objects
        overlay = {"resources": ["sync.yaml"], "patches": patches, "sortOptions": {"order": "fifo"}}
        files = {"kustomization.yaml": json.dumps(overlay), "sync.yaml": "---\n".join(map(yamlio.dump, objects))}
        output = self.kustomize.build({name: text.encode() for name, text in files.items()}, "")
        return [document.value for document in yamlio.parse(output)]


class InstanceProducer(Producer):
    kind = FLUX_INSTANCE
    owner = FluxInstance
    reported_with_parent = True
    has_source = False

    def __init__(self, kustomize: Kustomize) -> None:
        self._kustomize = kustomize

    def prepare(self, owner: Owner, inputs: Inputs, applied: Applied) -> Recipe:
        assert isinstance(owner, FluxInstance)
        return InstanceRecipe(self._kustomize, owner)

    def applied(self, owner: Owner, cluster: Cluster) -> Applied:
        assert isinstance(owner, FluxInstance)
        inventory = {id: v for id, v in owner.inventory.items() if id.type == KUSTOMIZATION or id.group == SOURCE_GROUP}
        return Applied(inventory, InstanceRecipe(self._kustomize, owner).render() if inventory else None)

    def past(
        self, live: Owner, applied: Applied, now: tuple[Recipe, Rendering] | None, inputs_at: Callable[[str], Inputs]
    ) -> Past:
        assert isinstance(live, FluxInstance)
        rendering = InstanceRecipe(self._kustomize, live).render() if live.masked else applied.rendering
        return Past({"the cluster's spec": rendering or Rendering()}, live.is_settled and not live.masked)


def _may_reach(patch: Json, manifest: Json) -> bool:
    """Whether the patch may apply to this object.

    The other patches must be left out: most are for Flux's components, which are not rendered here, and kustomize fails
    on a patch that has no target and finds no object.
    """
    id = ObjectId.of(manifest)
    if "target" in patch:
        return patterns.fullmatch(text_at(patch, "target", "kind") or ".*", id.kind)
    try:
        named = ObjectId.of(yamlio.load(text_at(patch, "patch")))
    except yamlio.YamlError:
        return True
    return (named.kind, named.name) == (id.kind, id.name)


def producer(tools: Toolbox) -> Producer:
    return InstanceProducer(tools.renderer.kustomize)
