"""`kubectl fluxdiff compare`"""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.diff import Format
from kubectl_fluxdiff.cli.options import GeneralOptions, LocalSources, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.model.objects import HELM_RELEASE
from kubectl_fluxdiff.model.report import Action, ComparisonReport

if TYPE_CHECKING:
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.printers.terminal import Line

Folder = Annotated[str, typer.Argument(metavar="FOLDER", show_default=False)]


def compare(
    first: Folder,
    second: Folder,
    rendering: RenderingOptions,
    general: GeneralOptions,
    words: Words = None,
    output: Annotated[Format, flag("-o --output", "The output format.")] = "text",
    hide: Annotated[
        list[str] | None, flag("--hide", "Fold away the diffs of KIND, or KIND:/json/pointer.", "RULE")
    ] = None,
    recursive: Annotated[bool, flag("-r --recursive", "Include the named Kustomization's descendants.")] = False,
    selector: Annotated[str | None, flag("-l --selector", "Only Kustomizations with these labels.", "LABELS")] = None,
    local_sources: LocalSources = None,
) -> int:
    """Show two clusters of this checkout side by side.

    \b
    Examples:
      kubectl fluxdiff compare clusters/prod clusters/staging    # + is what staging has
      kubectl fluxdiff compare clusters/prod clusters/staging ks apps -r
      kubectl fluxdiff compare clusters/prod clusters/staging hr podinfo

    \b
    Exit codes:
      0  they are the same
      1  they differ, or a part was not compared
      2  an error
    """
    from kubectl_fluxdiff.cli.diff_run import parsed_rule
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.cli.wiring import Wiring, folder_of
    from kubectl_fluxdiff.pipeline.compare import compare_clusters
    from kubectl_fluxdiff.printers.problems import problems_of
    from kubectl_fluxdiff.report.filters import with_hidden

    rules = list(map(parsed_rule, comma_list(hide)))
    kind, names = subjects_in(words)
    scope = ScopeOptions(
        recursive=recursive, selector=selector, cluster_path=[first, second], local_sources=local_sources
    )
    session = Session(general)

    def work() -> "tuple[ComparisonReport, list[str | list[Line]]]":
        for folder in (first, second):
            folder_of(session.checkout, "compare", folder)
        # No change reaches a release here, so by default only those that are asked for are rendered.
        helm = kind == HELM_RELEASE if rendering.helm is None else rendering.helm
        wiring = Wiring(session, scope, replace(rendering, helm=helm), kind)
        runs, _ = wiring.runs(names, None, for_diff=True)
        report = compare_clusters(runs, wiring.evaluate)
        if output not in ("json", "yaml"):
            report = with_hidden(report, [*rules, *map(parsed_rule, wiring.settings.hide)])
        session.console.problems(wiring.advice())
        return report, _printed(report, output, session)

    report, parts = session.supervise(work)
    session.console.problems([] if output == "github" else problems_of(report))
    for part in parts:
        session.console.result(part)
    if report.has_errors:
        return 2
    return 1 if report.unrendered or report.summary().keys() - {Action.UNCHANGED} else 0


def _printed(report: ComparisonReport, output: str, session: "Session") -> "list[str | list[Line]]":
    from kubectl_fluxdiff.cli.external_diff import run_external_diff
    from kubectl_fluxdiff.printers import clusters, github, scripts, structured

    if output in ("json", "yaml"):
        return [structured.serialise(structured.comparison_document(report), output)]
    if output == "markdown":
        return [clusters.comparison_markdown(report)]
    if output == "github":
        return [list(github.annotations(report, clusters.comparison_summary(report)))]
    if output != "text":
        return [list(scripts.name_lines(report) if output == "name" else scripts.comparison_flux_lines(report))]
    if program := os.environ.get("KUBECTL_EXTERNAL_DIFF"):
        external = run_external_diff(program, report, session.runtime)
        return [external, list(clusters.comparison_lines(report, diffs=False))]
    return [list(clusters.comparison_lines(report))]
