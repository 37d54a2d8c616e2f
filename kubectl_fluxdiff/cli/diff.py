"""`kubectl fluxdiff diff`"""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Literal

from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.external_diff import run_external_diff
from kubectl_fluxdiff.cli.options import GeneralOptions, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.remotes import Remotes
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.cli.wiring import Wiring
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.printers.flux import flux_lines
from kubectl_fluxdiff.printers.markdown import markdown
from kubectl_fluxdiff.printers.name import name_lines
from kubectl_fluxdiff.printers.problems import problems_of
from kubectl_fluxdiff.printers.structured import diff_document, serialise
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.printers.text import text_lines
from kubectl_fluxdiff.report import CHANGES, Action, ChangeCause, DiffReport, Risk
from kubectl_fluxdiff.settings import hide_rule

Format = Literal["text", "flux", "name", "json", "yaml", "markdown"]
FAIL_ON = (
    *(action.value for action in Action if action not in (Action.UNCHANGED, Action.FAILED)),
    *map(str, Risk),
    "none",
)
_PRINTERS: dict[str, Callable[[DiffReport], str | Iterable[Line]]] = {
    "flux": flux_lines,
    "name": name_lines,
    "markdown": markdown,
}


def diff(
    scope: ScopeOptions,
    rendering: RenderingOptions,
    general: GeneralOptions,
    words: Words = None,
    output: Annotated[Format, flag("-o --output", "The output format.")] = "text",
    base: Annotated[str | None, flag("--base", "Use no cluster: compare with the merge-base with REF.", "REF")] = None,
    fail_on: Annotated[
        list[str] | None, flag("--fail-on", "The actions and risks that give exit 1. Default: any change.", "LIST")
    ] = None,
    exhaustive: Annotated[bool, flag("--exhaustive", "Dry-run every object; with --base, render everything.")] = False,
    cause: Annotated[Literal["checkout", "drift"] | None, flag("--cause", "Report only changes of this cause.")] = None,
    hide: Annotated[
        list[str] | None, flag("--hide", "Fold away the diffs of KIND, or KIND:/json/pointer.", "RULE")
    ] = None,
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
      kubectl fluxdiff diff --base origin/main --helm -o markdown

    \b
    Exit codes:
      0  no change
      1  changes
      2  an error
    """
    failing, rules = _failing(fail_on), [_hide_rule(rule) for rule in comma_list(hide)]
    if base is not None and (cause or remote_context):
        raise FluxdiffError(f"{'--cause' if cause else '--remote-context'} needs a cluster, and --base uses none")
    session = Session(general, base=base, merges=base is None and not no_merge)

    def work() -> tuple[DiffReport, str | None]:
        kind, names = subjects_in(words)
        wiring = Wiring(session, scope, rendering, kind, None if base is None else _merge_base(session, base))
        if wiring.base:
            report = _review(session, wiring, names, whole=not scope.cluster_path, exhaustive=exhaustive)
        else:
            report = _against_cluster(session, wiring, names, Remotes(session, remote_context), exhaustive=exhaustive)
        from kubectl_fluxdiff.compare.filters import only_cause, with_hidden

        problems = (*session.source_warnings(), *report.problems, *wiring.problems)
        report = replace(report, named=len(names) == 1, problems=problems)
        report = only_cause(report, ChangeCause(cause)) if cause else report
        if output not in ("json", "yaml"):
            report = with_hidden(report, [*rules, *map(_hide_rule, wiring.settings.hide)])
        session.console.problems(wiring.advice())
        program = os.environ.get("KUBECTL_EXTERNAL_DIFF") if output == "text" else None
        return report, run_external_diff(program, report, session.runtime) if program else None

    report, external = session.supervise(work)
    session.console.problems(problems_of(report))
    if output in ("json", "yaml"):
        session.console.result(serialise(diff_document(report), output))
    elif output == "text":
        session.console.result(external or "")
        session.console.result(text_lines(report, diffs=external is None))
    else:
        session.console.result(_PRINTERS[output](report))
    return 2 if report.has_errors else 1 if failing & {*report.summary(), *report.risks()} else 0


def _merge_base(session: Session, base: str) -> str:
    if not session.checkout.is_git:
        raise FluxdiffError(f"--base needs a git checkout, and {session.checkout.root} is not in one")
    return session.checkout.git.merge_base(base)


def _review(session: Session, wiring: Wiring, names: tuple[str, ...], *, whole: bool, exhaustive: bool) -> DiffReport:
    from kubectl_fluxdiff.fleet_review import review_clusters

    assert wiring.base is not None
    session.console.progress("rendering")
    runs = wiring.runs(names, None, for_diff=True)
    return review_clusters(runs, wiring.local_sources, wiring.base, whole=whole, exhaustive=exhaustive)


def _against_cluster(
    session: Session, wiring: Wiring, names: tuple[str, ...], remotes: Remotes, *, exhaustive: bool
) -> DiffReport:
    (run,) = wiring.runs(names, session.cluster, for_diff=True)
    setting = replace(run.setting, remote=remotes.get)
    wiring.prefetch(setting, run.query)
    # This loads while the first build runs.
    from kubectl_fluxdiff import pipeline

    merge, state = pipeline.against_cluster(setting, run.query, wiring.local_sources, exhaustive=exhaustive)
    session.console.progress("comparing")
    report = pipeline.report(setting, merge, state, run.name)
    return replace(report, problems=(*report.problems, *remotes.unused()))


def _failing(names: list[str] | None) -> frozenset[str]:
    chosen = [name.strip().lower() for name in comma_list(names)]
    if unknown := [name for name in chosen if name not in (*FAIL_ON, Action.FAILED)]:
        raise FluxdiffError(f"--fail-on takes {', '.join(FAIL_ON[:-1])} or none, not {unknown[0]!r}")
    return frozenset(chosen or CHANGES)


def _hide_rule(text: str) -> tuple[str, str]:
    if (rule := hide_rule(text)) is None:
        raise FluxdiffError(f"--hide takes KIND or KIND:/json/pointer, as in Deployment:/spec/replicas, not {text!r}")
    return rule
