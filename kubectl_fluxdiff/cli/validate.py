"""`kubectl fluxdiff validate`"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from kubectl_fluxdiff.cli.gating import failing_names, fails
from kubectl_fluxdiff.cli.options import (
    GeneralOptions,
    JudgingOptions,
    OutputOptions,
    RenderingOptions,
    ScopeOptions,
    Words,
    flag,
)
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.model.report import DiffReport

if TYPE_CHECKING:
    from kubectl_fluxdiff.cli.output import Parts


def validate(
    scope: ScopeOptions,
    rendering: RenderingOptions,
    judging: JudgingOptions,
    printing: OutputOptions,
    general: GeneralOptions,
    words: Words = None,
    fail_on: Annotated[
        list[str] | None,
        flag("--fail-on", "The risks, or `warning`, that give exit 1 too. `none` excuses gaps.", "LIST"),
    ] = None,
) -> int:
    """Judge all that the checkout renders, with no cluster.

    \b
    Examples:
      kubectl fluxdiff validate                        # every cluster
      kubectl fluxdiff validate --flux-version 2.9     # before an upgrade
      kubectl fluxdiff validate --kube-version 1.35 --cluster-path clusters/prod

    \b
    Exit codes:
      0  Flux would apply all of it
      1  Flux would refuse something or stall, or a part was not judged
      2  the run failed
    """
    from kubectl_fluxdiff.cli.output import Output
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.cli.wiring import Wiring
    from kubectl_fluxdiff.pipeline.validate import validate

    failing, session = failing_names(fail_on), Session(general)
    output = Output(session, printing, failing)

    def work() -> "tuple[DiffReport, Parts]":
        kind, names = subjects_in(words)
        wiring = Wiring(session, scope, rendering, kind)
        runs, problems = wiring.runs(names, None, for_diff=True)
        runs = [replace(run, setup=replace(run.setup, checks=judging.checks)) for run in runs]
        wiring.prefetch(*runs)
        report = validate(runs, whole=not wiring.cluster_folders)
        said = (*wiring.checkout_warnings(), *report.problems, *problems)
        report = replace(report, problems=tuple(dict.fromkeys(said)))
        session.console.problems(wiring.advice())
        return report, output.parts(report)

    report, parts = session.supervise(work)
    output.show(report, parts)
    if any(problem.is_error and problem.is_ours for problem in report.problems):
        return 2
    return int(report.has_errors or fails(report, failing))
