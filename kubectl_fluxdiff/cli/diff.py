"""`kubectl fluxdiff diff`"""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Literal

from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.external_diff import run_external_diff
from kubectl_fluxdiff.cli.options import GeneralOptions, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import Wiring, name_in
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.printers.flux import flux_lines
from kubectl_fluxdiff.printers.markdown import markdown
from kubectl_fluxdiff.printers.name import name_lines
from kubectl_fluxdiff.printers.problems import problems_of
from kubectl_fluxdiff.printers.structured import diff_document, serialise
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.printers.text import text_lines
from kubectl_fluxdiff.report import CHANGES, Action, DiffReport

Format = Literal["text", "flux", "name", "json", "yaml", "markdown"]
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
        list[str] | None, flag("--fail-on", "The actions that give exit 1. Default: any change.", "LIST")
    ] = None,
    exhaustive: Annotated[bool, flag("--exhaustive", "Dry-run every object; with --base, render everything.")] = False,
) -> int:
    """Show what Flux will do to the cluster if this checkout is merged.

    \b
    Examples:
      kubectl fluxdiff diff                        # all that comes from this checkout
      kubectl fluxdiff diff ks apps -r             # one Kustomization and its descendants
      kubectl fluxdiff diff --base origin/main --helm -o markdown

    \b
    Exit codes:
      0  no change
      1  changes
      2  an error
    """
    failing = _actions(fail_on)
    session = Session(general)

    def work() -> tuple[DiffReport, str | None]:
        wiring = Wiring(session, scope, rendering)
        report = _compare(session, wiring, name_in(words), base, exhaustive=exhaustive, helm=rendering.helm)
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
    return 2 if report.has_errors else 1 if failing & report.summary().keys() else 0


def _compare(
    session: Session, wiring: Wiring, name: str | None, base: str | None, *, exhaustive: bool, helm: bool
) -> DiffReport:
    if base is not None and not session.checkout.is_git:
        raise FluxdiffError(f"--base needs a git checkout, and {session.checkout.root} is not in one")
    cluster = session.cluster if base is None else None
    selection = wiring.selection(name, cluster)
    # These load while the first build runs.
    from kubectl_fluxdiff.compare.diff import Diff
    from kubectl_fluxdiff.compare.live.baseline import ClusterBaseline
    from kubectl_fluxdiff.compare.revision_baseline import RevisionBaseline

    baseline: ClusterBaseline | RevisionBaseline
    if cluster:
        baseline = ClusterBaseline(cluster, selection, exhaustive=exhaustive)
    else:
        commit = session.checkout.git.merge_base(base or "")
        earlier = wiring.selection(name, None, commit)
        baseline = RevisionBaseline(earlier, selection, commit[:12], exhaustive=exhaustive, helm=helm)
    releases = None
    if helm:
        from kubectl_fluxdiff.cli.helm_wiring import release_renderer
        from kubectl_fluxdiff.compare.helm.releases import ReleaseComparer

        renderer = release_renderer(session.runtime, wiring.kustomize, cluster)
        releases = ReleaseComparer(renderer, selection.fleet, baseline.state, baseline.identify)
    session.console.progress("comparing")
    report = Diff(selection.fleet, baseline.selected(), baseline, releases).report(selection.context_problems())
    return replace(report, named=name is not None)


def _actions(names: list[str] | None) -> frozenset[Action]:
    allowed = [action for action in Action if action not in (Action.UNCHANGED, Action.FAILED)]
    chosen = [name.strip().lower() for name in comma_list(names)]
    if unknown := [name for name in chosen if name not in (*allowed, Action.FAILED, "none")]:
        raise FluxdiffError(f"--fail-on takes {', '.join(allowed)} or none, not {unknown[0]!r}")
    return frozenset(action for action in allowed if action in chosen) if chosen else CHANGES
