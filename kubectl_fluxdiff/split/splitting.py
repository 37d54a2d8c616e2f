"""From one evaluated Kustomization to its replacements, and to the steps that hand its objects over."""

from graphlib import CycleError, TopologicalSorter

from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.producer import KustomizationRecipe
from kubectl_fluxdiff.kinds.resourceset.owner import ResourceSet
from kubectl_fluxdiff.kinds.resourceset.renderer import gather, render
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem, counted, listed
from kubectl_fluxdiff.model.references import flux_references
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer.credentials import holds_credentials
from kubectl_fluxdiff.sanitizer.twins import twin_pair
from kubectl_fluxdiff.sources.artifact import Artifact
from kubectl_fluxdiff.sources.resolver import Target
from kubectl_fluxdiff.split import proof, specs
from kubectl_fluxdiff.split.applications import Application, applications_in, top_of
from kubectl_fluxdiff.states.cluster.provenance import Provenance
from kubectl_fluxdiff.states.cluster.state import ClusterState
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, list_at, mappings_at, same
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written


@record
class Split:
    manifests: list[Json]
    steps: list[str]
    problems: list[Problem]


def split(evaluation: Evaluation, snapshot: Snapshot, setup: RunSetup, *, as_resource_set: bool) -> Split:
    old, recipe = _splittable(evaluation, snapshot, setup)
    # With no key, ciphertext is compared as it is, and a file that is damaged today does not stand in the way.
    renderer = recipe.renderer.without_key()
    plan, whole = renderer.plan(recipe.target), renderer.render(recipe.target, recipe.variables)
    if whole.gap:
        raise FluxdiffError(f"{old.id.key} could not be rendered in full: {_first_error(whole)}")
    applications = applications_in(plan)
    manifests = {specs.name_of(old, app): specs.kustomization_of(app, old, plan) for app in applications}
    _check_names(manifests, applications, old, snapshot)

    def render_part(pair: tuple[Application, Json]) -> Rendering:
        application, manifest = pair
        new = Kustomization(manifest)
        tree = Artifact(plan.tree, spec_ignore=specs.only(application.files)) if application.files else plan.tree
        return renderer.render(Target(tree, new.folder, new), recipe.variables)

    renderings = parallel_map(render_part, zip(applications, manifests.values(), strict=True))
    parts = dict(zip(manifests, renderings, strict=True))
    file, top = top_of(plan)
    proof.prove(whole, parts, top, plan.tree.origin(file if plan.tree.kind(file) else plan.folder))
    shared = [specs.name_of(old, app) for app in applications if app.files]
    needs = {name: sorted({*own, *shared} - {name}) for name, own in proof.dependencies(parts).items()}
    _check_order(needs)
    result = [_finished(manifest, old, parts[name], needs[name], whole) for name, manifest in manifests.items()]
    inputs = RecordedInputs(World(setup.cluster, setup.secrets), Reads())
    if shared:
        result.insert(0, specs.shared_source(applications[0], old, _source_to_copy(old, snapshot, inputs)))
    if holds_credentials(as_written(result)):
        raise FluxdiffError(
            f"the spec or the patches of {old.id.key} hold a credential, which cannot be printed; "
            "move it into a Secret that it names in substituteFrom"
        )
    if as_resource_set:
        result = [_proven_resource_set(old, result, inputs)]
    parent = snapshot.evaluations.get(evaluation.parent) if evaluation.parent else None
    substitutes = parent and isinstance(parent.recipe, KustomizationRecipe) and parent.recipe.variables
    printed = as_written(list(map(specs.escaped, result)) if substitutes else result)
    return Split(
        printed, _steps(old, len(parts), len(whole.objects), snapshot), _warnings(applications[0], needs, shared)
    )


def _splittable(
    evaluation: Evaluation, snapshot: Snapshot, setup: RunSetup
) -> tuple[Kustomization, KustomizationRecipe]:
    """The Kustomization and its recipe. Raises FluxdiffError if it cannot be split at all."""
    old, recipe = evaluation.owner, evaluation.recipe
    if setup.cluster and evaluation.id not in snapshot.declared:
        old = Provenance(snapshot, ClusterState(setup), {}).with_twin(old)
    if not (isinstance(recipe, KustomizationRecipe) and isinstance(old, Kustomization)):
        raise FluxdiffError(
            f"{old.shown_id.key} could not be rendered: {evaluation.skip_reason or _first_error(evaluation.rendering)}"
        )
    if not same(*twin_pair(RenderedObject(old.manifest, old.masked))):
        advice = "move them into a Secret that it names in substituteFrom"
        raise FluxdiffError(f"the spec of {old.shown_id.key} holds secret values, which cannot be printed; {advice}")
    if any(link.parent == evaluation.id for link in (evaluation, *snapshot.ancestors(evaluation))):
        raise FluxdiffError(f"{old.id.key} applies itself, so nothing would be left to apply its replacements")
    return old, recipe


def _source_to_copy(old: Kustomization, snapshot: Snapshot, inputs: RecordedInputs) -> Json | None:
    declared = snapshot.declared.get(old.source)
    if declared and not same(*twin_pair(declared)):
        raise FluxdiffError(
            f"{old.source} holds secret values, so it cannot be copied; move the loose manifests into a folder"
        )
    return declared.content if declared else inputs.live(old.source)


def _finished(manifest: Json, old: Kustomization, own: Rendering, needs: list[str], whole: Rendering) -> Json:
    def holds(rendering: Rendering, check: Json) -> bool:
        return any((r.id.kind, r.id.name) == (check.get("kind"), check.get("name")) for r in rendering.objects)

    # A health check goes to the part that makes its object. If none does, as for a chart's Deployment, it goes to
    # the part that has an object of the same name.
    checks = [
        c
        for c in mappings_at(old.spec, "healthChecks")
        if holds(own, c) or (not holds(whole, c) and any(r.id.name == c.get("name") for r in own.objects))
    ]
    added = {
        "dependsOn": [*list_at(old.spec, "dependsOn"), *({"name": name} for name in needs)],
        "healthChecks": checks,
    }
    return manifest | {"spec": manifest["spec"] | {field: value for field, value in added.items() if value}}


def _check_names(
    manifests: dict[str, Json], applications: list[Application], old: Kustomization, snapshot: Snapshot
) -> None:
    taken = [name for name in manifests if old.id._replace(name=name) in {*snapshot.evaluations, *snapshot.declared}]
    if taken or len(manifests) < len(applications):
        raise FluxdiffError(
            f"two Kustomizations would have one name{f', {taken[0]}' if taken else ''}; rename a folder"
        )


def _check_order(needs: dict[str, list[str]]) -> None:
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        names = listed(error.args[1])
        raise FluxdiffError(
            f"{names} need each other's Namespaces or CRDs; move those into a folder of their own"
        ) from None


def _proven_resource_set(old: Kustomization, manifests: list[Json], inputs: RecordedInputs) -> Json:
    resource_set = specs.resource_set_of(old, manifests)
    made = render(gather(ResourceSet(resource_set), inputs))
    wanted = {ObjectId.of(manifest): manifest["spec"] for manifest in manifests}
    expected = as_written({str(id): spec for id, spec in wanted.items()})
    if not same(expected, {str(rendered.id): as_written(rendered.content["spec"]) for rendered in made.objects}):
        raise FluxdiffError(
            "its spec holds `<<`, which a ResourceSet would take for a template; split it without --resourceset"
        )
    return resource_set


def _steps(old: Kustomization, parts: int, objects: int, snapshot: Snapshot) -> list[str]:
    name, namespace = old.id.name, old.id.namespace
    references = {id: flux_references(rendered.content, id) for id, rendered in snapshot.declared.items()}
    dependents = [id.key for id, found in references.items() if any(reference.target == old.id for reference in found)]
    others = f"Point the dependsOn of {listed(dependents)} at the new ones that they need." if dependents else ""
    return [
        f"These {parts} Kustomizations render the same {counted(objects, 'object')} as {old.id.key}.",
        "To hand the objects over so that Flux prunes none:",
        f"1. Set `prune: false`, `deletionPolicy: Orphan` and `suspend: true` in {old.id.key}, and merge that.",
        f"2. Wait until this prints false: kubectl get ks {name} -n {namespace} -o jsonpath='{{.spec.prune}}'",
        f"3. Replace {old.id.key} by the manifests on stdout. {others}".rstrip(),
        "4. Check that `kubectl fluxdiff diff` shows every object as moved and none as deleted, and merge that.",
    ]


def _warnings(first: Application, needs: dict[str, list[str]], shared: list[str]) -> list[Problem]:
    advice = "to avoid that, move it into a folder of its own"
    warnings = []
    if shared:
        warnings.append(f"a second source serves {listed(first.files)}, which is in no application; {advice}")
    if holders := sorted({name for own in needs.values() for name in own} - set(shared)):
        warnings.append(
            f"others depend on {listed(holders)} for a Namespace or a CRD, so a failure there holds them up too"
        )
    return list(map(Problem.warning, warnings))


def _first_error(rendering: Rendering | None) -> str:
    problem = next((problem for problem in (rendering.problems if rendering else ()) if problem.is_error), None)
    return ": ".join(filter(None, (problem.file, problem.message))) if problem else (rendering and rendering.gap) or ""
