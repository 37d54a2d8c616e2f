"""`kubectl fluxdiff build`"""

from dataclasses import replace
from typing import Annotated, Literal

from kubectl_fluxdiff.cli.options import DryRun, GeneralOptions, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.model.objects import HELM_RELEASE
from kubectl_fluxdiff.model.report import BuildReport
from kubectl_fluxdiff.support.errors import FluxdiffError


def build(
    scope: ScopeOptions,
    rendering: RenderingOptions,
    general: GeneralOptions,
    words: Words = None,
    output: Annotated[Literal["yaml", "json"], flag("-o --output", "The output format.")] = "yaml",
    dry_run: DryRun = False,
    base: Annotated[
        str | None, flag("--base", "Use no cluster, and print only what is created or changed since REF.", "REF")
    ] = None,
    output_dir: Annotated[
        str | None, flag("--output-dir", "Write a file for each object of each cluster into this folder.", "DIR")
    ] = None,
    show_secrets: Annotated[bool, flag("--show-secrets", "Print the values of Secrets, and other secrets.")] = False,
) -> int:
    """Print the manifests that Flux will apply.

    \b
    Examples:
      kubectl fluxdiff build ks apps
      kubectl fluxdiff build --dry-run --cluster-path clusters/staging
      kubectl fluxdiff build --dry-run --path overlays/dev    # a plain kustomize overlay
      kubectl fluxdiff build --base origin/main --output-dir ../rendered

    \b
    Exit codes:
      0  built
      2  an error
    """
    from kubectl_fluxdiff.cli.output import require_no_link
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.cli.wiring import Wiring
    from kubectl_fluxdiff.pipeline.build import build
    from kubectl_fluxdiff.printers.structured import manifests_text

    if output_dir is not None and (output != "yaml" or not output_dir):
        raise FluxdiffError("--output-dir takes a folder, and writes YAML")
    session = Session(general, base=base)

    def work() -> BuildReport:
        kind, names = subjects_in(words)
        commit = None if base is None else session.checkout.base_commit()
        wiring = Wiring(session, scope, replace(rendering, helm=rendering.helm or kind == HELM_RELEASE), kind, commit)
        cluster = None if dry_run or commit or wiring.is_overlay(names) else session.cluster
        runs, problems = wiring.runs(names, cluster, one=not (output_dir or commit))
        wiring.prefetch(*runs)
        report = build(runs, commit, show_secrets=show_secrets, locates=bool(output_dir or commit))
        if output_dir:
            from kubectl_fluxdiff.cli.output_folder import write_objects

            require_no_link("--output-dir", output_dir, session.checkout.root)
            write_objects(report.objects, output_dir, is_private=show_secrets)
        return replace(report, problems=(*report.problems, *problems, *wiring.advice()))

    report = session.supervise(work)
    session.console.problems(report.problems)
    if not output_dir:
        session.console.result(manifests_text(report.objects, output))
    return 2 if any(problem.is_error for problem in report.problems) else 0
