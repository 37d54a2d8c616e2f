"""`kubectl fluxdiff build`"""

from dataclasses import replace
from typing import Annotated, Literal

from kubectl_fluxdiff.cli.options import GeneralOptions, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import Wiring, name_in
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem, counted, said_once
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.paths import clamp
from kubectl_fluxdiff.printers.structured import manifests_text
from kubectl_fluxdiff.render.renderer import Target
from kubectl_fluxdiff.render.substitute import Variables
from kubectl_fluxdiff.sanitizer.placeholders import printable_manifest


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
        wiring = Wiring(session, scope, rendering)
        name = name_in(words)
        if name is None and wiring.path:
            fleet = wiring.fleet(None)
            root = session.checkout.root_of(wiring.path)
            target = Target(session.checkout.files(root), clamp(wiring.path.relative_to(root).as_posix()), None)
            renderings = [wiring.renderer.render(target, Variables(fleet.given))]
            fleet.catalog.declare(renderings[0].by_id)
        else:
            selection = wiring.selection(name, None if dry_run else session.cluster)
            selection.start()
            selection.settle()
            fleet = selection.fleet
            renderings = [Rendering(problems=tuple(selection.context_problems()))]
            renderings += map(_rendering_of, _in_flux_order(selection.require_members()))
        if rendering.helm:
            from kubectl_fluxdiff.cli.helm_wiring import release_renderer
            from kubectl_fluxdiff.discover.releases import render_releases

            renderer = release_renderer(session.runtime, wiring.kustomize, fleet.catalog.cluster)
            renderings += render_releases(renderings, fleet, renderer)
        return [*renderings, Rendering(problems=tuple(wiring.advice()))]

    renderings = session.supervise(work)
    objects = [rendered for result in renderings for rendered in result.objects if not rendered.skip_reason]
    printed = [printable_manifest(rendered, show_secrets=show_secrets) for rendered in objects]
    problems = said_once(problem for result in renderings for problem in result.problems)
    if unfit := sum(has_placeholders for _, has_placeholders in printed):
        problems.append(
            Problem.warning(
                f"placeholders stand for secret values in {counted(unfit, 'object')}: do not apply this output"
            )
        )
    session.console.problems(problems)
    session.console.result(manifests_text([manifest for manifest, _ in printed], output))
    return 2 if any(problem.is_error for problem in problems) else 0


def _in_flux_order(members: list[Member]) -> list[Member]:
    """A parent, then each of its children with their descendants, in the order in which it lists them."""
    remaining = {member.id: member for member in members}
    ordered = []

    def visit(id: ObjectId) -> None:
        if member := remaining.pop(id, None):
            ordered.append(member)
            for child in member.children():
                visit(child.id)

    for member in members:
        visit(member.id)
    return ordered


def _rendering_of(member: Member) -> Rendering:
    reason = member.skip_reason or "the checkout removes it"
    rendering = member.rendering or Rendering(problems=(Problem.warning(f"skipped: {reason}"),))
    return replace(
        rendering,
        problems=tuple(replace(p, kustomization=member.kustomization.shown_id.key) for p in rendering.problems),
    )
