"""`kubectl fluxdiff diff`"""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Literal

from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.external_diff import run_external_diff
from kubectl_fluxdiff.cli.options import GeneralOptions, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import Wiring, subject_in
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
      kubectl fluxdiff diff hr podinfo -n web      # one HelmRelease and its objects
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
        kind, name = subject_in(words)
        wiring = Wiring(session, scope, rendering, kind)
        report = _compare(session, wiring, name, base, exhaustive=exhaustive)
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


def _compare(session: Session, wiring: Wiring, name: str | None, base: str | None, *, exhaustive: bool) -> DiffReport:
    if base is not None and not session.checkout.is_git:
        raise FluxdiffError(f"--base needs a git checkout, and {session.checkout.root} is not in one")
    cluster = session.cluster if base is None else None
    setting, query = wiring.setting(cluster, for_diff=True), wiring.query(name, cluster)
    wiring.prefetch(setting, query)
    # This loads while the first build runs.
    from kubectl_fluxdiff.compare import pipeline

    if base is None:
        merge, state = pipeline.against_cluster(setting, query, wiring.local_sources, exhaustive=exhaustive)
    else:
        commit = session.checkout.git.merge_base(base)
        merge, state = pipeline.against_base(setting, query, wiring.local_sources, commit, exhaustive=exhaustive)
    session.console.progress("comparing")
    return replace(pipeline.report(setting, merge, state), named=name is not None)


def _actions(names: list[str] | None) -> frozenset[Action]:
    allowed = [action for action in Action if action not in (Action.UNCHANGED, Action.FAILED)]
    chosen = [name.strip().lower() for name in comma_list(names)]
    if unknown := [name for name in chosen if name not in (*allowed, Action.FAILED, "none")]:
        raise FluxdiffError(f"--fail-on takes {', '.join(allowed)} or none, not {unknown[0]!r}")
    return frozenset(action for action in allowed if action in chosen) if chosen else CHANGES
