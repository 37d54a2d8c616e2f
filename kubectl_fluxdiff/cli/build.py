"""`kubectl fluxdiff build`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.cli.options import GeneralOptions, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import Wiring, subject_in
from kubectl_fluxdiff.discover.before import Before, InCluster
from kubectl_fluxdiff.discover.evaluate import evaluate, evaluate_attached
from kubectl_fluxdiff.discover.scope import QueryScope
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.problems import Problem, counted, said_once
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.paths import clamp
from kubectl_fluxdiff.printers.structured import manifests_text
from kubectl_fluxdiff.render.substitute import Variables
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.placeholders import printable_manifest
from kubectl_fluxdiff.sources.resolver import Target


def build(
    scope: ScopeOptions,
    rendering: RenderingOptions,
    general: GeneralOptions,
    words: Words = None,
    output: Annotated[Literal["yaml", "json"], flag("-o --output", "The output format.")] = "yaml",
    dry_run: Annotated[bool, flag("--dry-run", "Use no cluster: specs and variables come from the checkout.")] = False,
    show_secrets: Annotated[bool, flag("--show-secrets", "Print decrypted and other secret values.")] = False,
) -> int:
    """Print the manifests that Flux will apply.

    \b
    Examples:
      kubectl fluxdiff build ks apps
      kubectl fluxdiff build --dry-run --cluster-path clusters/staging
      kubectl fluxdiff build --dry-run --path overlays/dev    # a plain kustomize overlay

    \b
    Exit codes:
      0  built
      2  an error
    """
    session = Session(general)

    def work() -> list[Rendering]:
        kind, name = subject_in(words)
        wiring = Wiring(session, scope, rendering, kind)
        if name is None and wiring.path and kind == KUSTOMIZATION:
            results = _overlay(session, wiring, wiring.path)
        else:
            results = _owners(wiring, name, None if dry_run else session.cluster)
        return [*results, Rendering(problems=tuple(wiring.advice()))]

    renderings = session.supervise(work)
    gate = Gate(session.secrets, renderings)
    objects = [rendered for result in renderings for rendered in result.objects if not rendered.skip_reason]
    printed = [printable_manifest(rendered, show_secrets=show_secrets) for rendered in objects]
    problems = said_once(gate.problem(problem) for result in renderings for problem in result.problems)
    if unfit := sum(has_placeholders for _, has_placeholders in printed):
        problems.append(
            Problem.warning(
                f"placeholders stand for secret values in {counted(unfit, 'object')}: do not apply this output"
            )
        )
    session.console.problems(problems)
    session.console.result(manifests_text([manifest for manifest, _ in printed], output))
    return 2 if any(problem.is_error for problem in problems) else 0


def _owners(wiring: Wiring, name: str | None, cluster: Cluster | None) -> list[Rendering]:
    setting, query = wiring.setting(cluster), wiring.query(name, cluster)
    wiring.prefetch(setting, query)
    live = InCluster(cluster, setting.producers, setting.secrets) if cluster else None
    snapshot = evaluate(setting, QueryScope(setting, query, wiring.local_sources, live), live or Before())
    # Its parent's deletions are no part of a build.
    asked = [m for m in snapshot.selected if not m.removed or query.recursive or query.name in (None, m.id.name)]
    return [Rendering(problems=snapshot.problems), *map(_rendering_of, _in_flux_order(asked))]


def _overlay(session: Session, wiring: Wiring, folder: Path) -> list[Rendering]:
    root = session.checkout.root_of(folder)
    target = Target(session.checkout.files(root), clamp(folder.relative_to(root).as_posix()), None)
    rendering = wiring.renderer.render(target, Variables(wiring.variables))
    return [rendering, *map(_rendering_of, evaluate_attached(wiring.setting(None), rendering, wiring.local_sources))]


def _in_flux_order(members: list[Evaluation]) -> list[Evaluation]:
    """A parent, then each child with its descendants, in the order that it lists them. Releases go last."""
    remaining = {member.id: member for member in members}
    ordered = []

    def visit(id: ObjectId) -> None:
        if member := remaining.pop(id, None):
            ordered.append(member)
            for child in member.placed:
                visit(child)

    for member in members:
        visit(member.id)
    return sorted(ordered, key=lambda member: member.producer.reported_with_parent)


def _rendering_of(member: Evaluation) -> Rendering:
    rendering = member.rendering if member.rendering and not member.removed else None
    if member.producer.reported_with_parent:
        return replace(rendering or Rendering(), problems=member.problems)
    skipped = Problem.warning(f"skipped: {member.skip_reason or 'the checkout removes it'}")
    rendering = rendering or Rendering(problems=(skipped,))
    name = member.owner.shown_id.key
    return replace(rendering, problems=tuple(replace(problem, kustomization=name) for problem in rendering.problems))
