"""`kubectl fluxdiff diff`"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.gating import failing_names, fails
from kubectl_fluxdiff.cli.options import (
    DiffOptions,
    GeneralOptions,
    JudgingOptions,
    OutputOptions,
    RenderingOptions,
    ScopeOptions,
    Words,
    flag,
)
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.model.checks import Checks
from kubectl_fluxdiff.model.report import ChangeCause, DiffReport
from kubectl_fluxdiff.support.errors import FluxdiffError

if TYPE_CHECKING:
    from kubectl_fluxdiff.cli.output import Output, Parts
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.cli.wiring import Wiring


def diff(
    scope: ScopeOptions,
    rendering: RenderingOptions,
    judging: JudgingOptions,
    printing: OutputOptions,
    diffs: DiffOptions,
    general: GeneralOptions,
    words: Words = None,
    base: Annotated[
        str | None,
        flag("--base", "Use no cluster: compare with the merge-base with REF, or over A..B or A...B.", "REF"),
    ] = None,
    since: Annotated[
        str | None, flag("--since", "Use no cluster: compare with the commit of that time, as 2h or a date.", "TIME")
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        flag("--fail-on", "The actions, risks or `warning` that give exit 1. Default: any change.", "LIST"),
    ] = None,
    exhaustive: Annotated[bool, flag("--exhaustive", "Dry-run every object; with --base, render everything.")] = False,
    cause: Annotated[Literal["checkout", "drift"] | None, flag("--cause", "Report only changes of this cause.")] = None,
    remote_context: Annotated[
        list[str] | None, flag("--remote-context", "Diff what spec.kubeConfig sends elsewhere.", "SECRET=CONTEXT")
    ] = None,
    no_merge: Annotated[bool, flag("--no-merge", "Take a branch that lags as it is, as for a roll-back.")] = False,
) -> int:
    """Show what Flux will do to the cluster if this checkout is merged.

    \b
    Examples:
      kubectl fluxdiff diff                        # all that comes from this checkout
      kubectl fluxdiff diff ks apps -r             # one Kustomization and its descendants
      kubectl fluxdiff diff hr podinfo -n web      # one HelmRelease and its objects
      kubectl fluxdiff diff --base origin/main -o markdown

    \b
    Exit codes:
      0  no change
      1  changes, or a part of the change that was not judged
      2  an error
    """
    from kubectl_fluxdiff.cli.session import Session

    failing, rules = failing_names(fail_on), comma_list(diffs.hide)
    review = "--base" if base is not None else "--since" if since is not None else None
    if review and (cause or remote_context):
        raise FluxdiffError(f"{'--cause' if cause else '--remote-context'} needs a cluster, and {review} uses none")
    session = Session(general, base=base, since=since, merges=not (review or no_merge))

    def work() -> "tuple[Output, DiffReport, Parts]":
        session.checkout.prefetch()
        # These imports come after the prefetch, so that they load while git works.
        from kubectl_fluxdiff.cli.output import Output, parsed_rule
        from kubectl_fluxdiff.cli.wiring import Wiring

        for rule in rules:
            parsed_rule(rule)
        output, (kind, names) = Output(session, printing, failing), subjects_in(words)
        commit = session.checkout.base_commit() if review else None
        wiring = Wiring(session, scope, rendering, kind, commit, seeks_drift=cause == "drift")
        report = _compared(session, wiring, names, remote_context, judging.checks, exhaustive=exhaustive)
        if cause:
            from kubectl_fluxdiff.report.filters import only_cause

            report = only_cause(report, ChangeCause(cause))
        session.console.problems(wiring.advice())
        return output, report, output.parts(report, [*rules, *wiring.settings.hide], diffs.unified)

    output, report, parts = session.supervise(work)
    output.show(report, parts)
    return 2 if report.has_errors else int(fails(report, failing))


def _compared(
    session: "Session",
    wiring: "Wiring",
    names: tuple[str, ...],
    contexts: list[str] | None,
    checks: Checks,
    *,
    exhaustive: bool,
) -> DiffReport:
    """`contexts` are the values of --remote-context."""
    from kubectl_fluxdiff.cli.remotes import Remotes

    remotes = Remotes(session, contexts)
    runs, problems = wiring.runs(names, None if wiring.base else session.cluster, for_diff=True)
    runs = [replace(run, setup=replace(run.setup, remote=remotes.get, checks=checks)) for run in runs]
    wiring.prefetch(*runs)
    # The import comes after the prefetch, so that it loads while the first build runs.
    from kubectl_fluxdiff.pipeline.diff import diff

    report = diff(runs, wiring.base, whole=not wiring.cluster_folders, exhaustive=exhaustive)
    said = (*wiring.checkout_warnings(), *report.problems, *remotes.unused(), *problems)
    return replace(report, problems=tuple(dict.fromkeys(said)), named=len(names) == 1)
