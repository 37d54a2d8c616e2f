"""`kubectl fluxdiff compare`"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.options import (
    DiffOptions,
    GeneralOptions,
    LocalSources,
    OutputOptions,
    RenderingOptions,
    ScopeOptions,
    Words,
    flag,
)
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.model.objects import HELM_RELEASE
from kubectl_fluxdiff.model.report import Action, ComparisonReport

if TYPE_CHECKING:
    from kubectl_fluxdiff.cli.output import Parts

Folder = Annotated[str, typer.Argument(metavar="FOLDER", show_default=False)]


def compare(
    first: Folder,
    second: Folder,
    rendering: RenderingOptions,
    printing: OutputOptions,
    diffs: DiffOptions,
    general: GeneralOptions,
    words: Words = None,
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
    from kubectl_fluxdiff.cli.output import Output, parsed_rule
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.cli.wiring import Wiring, folder_of
    from kubectl_fluxdiff.pipeline.compare import compare_clusters

    for rule in (rules := comma_list(diffs.hide)):
        parsed_rule(rule)
    kind, names = subjects_in(words)
    scope = ScopeOptions(
        recursive=recursive, selector=selector, cluster_path=[first, second], local_sources=local_sources
    )
    session = Session(general)
    output = Output(session, printing)

    def work() -> "tuple[ComparisonReport, Parts]":
        for folder in (first, second):
            folder_of(session.checkout, "compare", folder)
        # No change reaches a release here, so by default only those that are asked for are rendered.
        helm = kind == HELM_RELEASE if rendering.helm is None else rendering.helm
        wiring = Wiring(session, scope, replace(rendering, helm=helm), kind)
        runs, _ = wiring.runs(names, None, for_diff=True)
        report = compare_clusters(runs, wiring.evaluate)
        session.console.problems(wiring.advice())
        return report, output.parts(report, [*rules, *wiring.settings.hide], diffs.unified)

    report, parts = session.supervise(work)
    output.show(report, parts)
    if report.has_errors:
        return 2
    return 1 if report.unrendered or report.summary().keys() - {Action.UNCHANGED} else 0
