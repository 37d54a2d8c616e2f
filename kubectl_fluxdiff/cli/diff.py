"""`kubectl fluxdiff diff`"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.options import GeneralOptions, RenderingOptions, ScopeOptions, Words, flag
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.model.checks import Checks, ScratchCluster
from kubectl_fluxdiff.model.report import CHANGES, Action, DiffReport, Risk
from kubectl_fluxdiff.support.errors import FluxdiffError

if TYPE_CHECKING:
    from kubectl_fluxdiff.printers.terminal import Line

Format = Literal["text", "flux", "name", "json", "yaml", "markdown", "github"]
FAIL_ON = (
    *(action.value for action in Action if action not in (Action.UNCHANGED, Action.FAILED)),
    *map(str, Risk),
    "warning",
    "none",
)


def diff(
    scope: ScopeOptions,
    rendering: RenderingOptions,
    general: GeneralOptions,
    words: Words = None,
    output: Annotated[Format, flag("-o --output", "The output format.")] = "text",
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
    check_images: Annotated[bool, flag("--check-images", "Ask the registry whether each new image exists.")] = False,
    scratch_cluster: Annotated[
        ScratchCluster,
        flag(
            "--scratch-cluster",
            "With no cluster: judge with a throwaway API server. auto does if it finds the programs.",
            envvar="FLUXDIFF_SCRATCH_CLUSTER",
        ),
    ] = "auto",
    schemas: Annotated[
        list[str] | None, flag("--schemas", "CRDs, or a catalogue of schemas. Repeatable.", "FOLDER|URL")
    ] = None,
    cause: Annotated[Literal["checkout", "drift"] | None, flag("--cause", "Report only changes of this cause.")] = None,
    hide: Annotated[
        list[str] | None, flag("--hide", "Fold away the diffs of KIND, or KIND:/json/pointer.", "RULE")
    ] = None,
    remote_context: Annotated[
        list[str] | None, flag("--remote-context", "Diff what spec.kubeConfig sends elsewhere.", "SECRET=CONTEXT")
    ] = None,
    no_merge: Annotated[bool, flag("--no-merge", "Take a branch that lags as it is, as for a roll-back.")] = False,
    markdown_file: Annotated[
        str | None, flag("--markdown-file", "Also write what -o markdown prints to this file.", "FILE")
    ] = None,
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
    from kubectl_fluxdiff.printers.problems import problems_of

    failing, rules = _failing(fail_on), comma_list(hide)
    review = "--base" if base is not None else "--since" if since is not None else None
    if review and (cause or remote_context):
        raise FluxdiffError(f"{'--cause' if cause else '--remote-context'} needs a cluster, and {review} uses none")
    session = Session(general, base=base, since=since, merges=not (review or no_merge))

    def work() -> "tuple[DiffReport, list[str | list[Line]]]":
        session.checkout.prefetch()
        # These imports come after the prefetch, so that they load while git works.
        from kubectl_fluxdiff.cli import diff_run
        from kubectl_fluxdiff.cli.wiring import Wiring

        for rule in rules:
            diff_run.parsed_rule(rule)
        kind, names = subjects_in(words)
        wiring = Wiring(
            session,
            scope,
            rendering,
            kind,
            session.checkout.base_commit() if review else None,
            seeks_drift=cause == "drift",
        )
        checks = Checks(check_images, scratch_cluster, tuple(schemas or ()))
        report = diff_run.compared(session, wiring, names, remote_context, checks, exhaustive=exhaustive)
        hidden = [] if output in ("json", "yaml") else [*rules, *wiring.settings.hide]
        report = diff_run.narrowed(replace(report, named=len(names) == 1), cause, hidden)
        session.console.problems(wiring.advice())
        if markdown_file:
            diff_run.write_markdown(report, markdown_file, session.checkout.root)
        return report, diff_run.printed(report, output, session)

    report, parts = session.supervise(work)
    # `-o github` prints the problems itself, as annotations.
    session.console.problems([] if output == "github" else problems_of(report))
    for part in parts:
        session.console.result(part)
    if report.has_errors:
        return 2
    if report.is_partly_judged and failing != {"none"}:
        return 1
    severities = (problem.severity for problem in report.problems if problem.is_about_change)
    return 1 if failing & {*report.summary(), *report.risks(), *severities} else 0


def _failing(names: list[str] | None) -> frozenset[str]:
    chosen = [name.strip().lower() for name in comma_list(names)]
    if unknown := [name for name in chosen if name not in (*FAIL_ON, Action.FAILED)]:
        raise FluxdiffError(f"--fail-on takes {', '.join(FAIL_ON[:-1])} or none, not {unknown[0]!r}")
    return frozenset(chosen or CHANGES)
