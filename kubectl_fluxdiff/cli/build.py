"""`kubectl fluxdiff build`"""

from typing import Annotated, Literal

from kubectl_fluxdiff.cli.options import DryRun, GeneralOptions, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.model.problems import Problem, counted, said_once
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.support.errors import FluxdiffError


def build(
    scope: ScopeOptions,
    rendering: RenderingOptions,
    general: GeneralOptions,
    words: Words = None,
    output: Annotated[Literal["yaml", "json"], flag("-o --output", "The output format.")] = "yaml",
    dry_run: DryRun = False,
    show_secrets: Annotated[bool, flag("--show-secrets", "Print the values of Secrets, and other secrets.")] = False,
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
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.cli.wiring import Wiring
    from kubectl_fluxdiff.engine.selection import absent
    from kubectl_fluxdiff.printers.structured import manifests_text
    from kubectl_fluxdiff.report.build import in_flux_order, rendering_of
    from kubectl_fluxdiff.sanitizer.gate import Gate
    from kubectl_fluxdiff.sanitizer.placeholders import printable_manifest

    session = Session(general)

    def work() -> list[Rendering]:
        kind, names = subjects_in(words)
        wiring = Wiring(session, scope, rendering, kind)
        (run,), _ = wiring.runs(names, None if dry_run or wiring.is_overlay(names) else session.cluster, one=True)
        snapshot = wiring.evaluate(run)
        if missing := set(names) - {evaluation.id.name for evaluation in snapshot.selected}:
            raise FluxdiffError(absent(next(iter(missing)), run.query, snapshot.evaluations.values()))
        # A child that the named owner removes is no part of that owner's build.
        asked = [e for e in snapshot.selected if not e.removed or scope.recursive or not names or e.id.name in names]
        # A FluxInstance is left out, because its objects are rendered only in part.
        evaluations = (evaluation for evaluation in in_flux_order(asked) if not evaluation.owner.rendered_in_part)
        results = [rendering_of(evaluation, snapshot) for evaluation in evaluations]
        return [
            Rendering(problems=snapshot.problems),
            *results,
            Rendering(problems=tuple(wiring.advice())),
        ]

    renderings = session.supervise(work)
    gate = Gate(session.secrets, renderings)
    objects = [rendered for result in renderings for rendered in result.objects if not rendered.skip_reason]
    printed = [printable_manifest(rendered, show_secrets=show_secrets) for rendered in objects]
    problems = said_once(gate.problem(problem) for result in renderings for problem in result.problems)
    if unfit := sum(has_placeholders for _, has_placeholders in printed):
        problems.append(
            Problem.warning(
                f"placeholders stand for secret values in {counted(unfit, 'object')}: do not apply this output"
                + ("" if show_secrets else "; --show-secrets prints the values that are known")
            )
        )
    session.console.problems(problems)
    session.console.result(manifests_text([manifest for manifest, _ in printed], output))
    return 2 if any(problem.is_error for problem in problems) else 0
