"""The work of `diff`, from its flags to the text that it prints."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from kubectl_fluxdiff.cli.remotes import Remotes
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import Wiring
from kubectl_fluxdiff.engine.settings import hide_rule
from kubectl_fluxdiff.model.checks import Checks
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import ChangeCause, DiffReport
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.support.errors import FluxdiffError


def compared(
    session: Session,
    wiring: Wiring,
    names: tuple[str, ...],
    contexts: list[str] | None,
    checks: Checks,
    *,
    exhaustive: bool,
) -> DiffReport:
    """`contexts` are the values of --remote-context."""
    remotes = Remotes(session, contexts)
    runs, problems = wiring.runs(names, None if wiring.base else session.cluster, for_diff=True)
    runs = [replace(run, setup=replace(run.setup, remote=remotes.get, checks=checks)) for run in runs]
    wiring.prefetch(runs[0])
    # The import comes after the prefetch, so that it loads while the first build runs.
    from kubectl_fluxdiff.pipeline.diff import diff

    report = diff(runs, wiring.base, whole=not wiring.cluster_folders, exhaustive=exhaustive)
    # A plain overlay has no source to warn of the state that the checkout is in.
    warnings = session.checkout.files_to_commit().warnings()
    own = (Gate(session.secrets).problem(Problem("warning", warning, about_run=True)) for warning in warnings)
    return replace(report, problems=tuple(dict.fromkeys((*own, *report.problems, *remotes.unused(), *problems))))


def narrowed(report: DiffReport, cause: str | None, hide: Iterable[str]) -> DiffReport:
    from kubectl_fluxdiff.report.filters import only_cause, with_hidden

    return with_hidden(only_cause(report, ChangeCause(cause)) if cause else report, map(parsed_rule, hide))


def parsed_rule(text: str) -> tuple[str, str]:
    if (rule := hide_rule(text)) is None:
        raise FluxdiffError(f"--hide takes KIND or KIND:/json/pointer, as in Deployment:/spec/replicas, not {text!r}")
    return rule


def write_markdown(report: DiffReport, file: str, checkout: Path) -> None:
    from kubectl_fluxdiff.printers.markdown import markdown

    # A pull request could commit a link under that name, and so choose which file is overwritten.
    path = Path(file).absolute()
    if any(part.is_symlink() and part.parent.resolve().is_relative_to(checkout) for part in (path, *path.parents)):
        raise FluxdiffError("--markdown-file leads through a symbolic link in the checkout; name another", file=file)
    try:
        Path(file).write_text(markdown(report), encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise FluxdiffError(f"--markdown-file cannot be written: {error.strerror}", file=file) from None


def printed(report: DiffReport, output: str, session: Session) -> list[str | list[Line]]:
    """Each printer loads only when it is asked for."""
    if output in ("json", "yaml"):
        from kubectl_fluxdiff.printers.structured import diff_document, serialise

        return [serialise(diff_document(report), output)]
    if output == "markdown":
        from kubectl_fluxdiff.printers.markdown import markdown

        return [markdown(report)]
    from kubectl_fluxdiff.printers import github, scripts, text

    if output == "text" and (program := os.environ.get("KUBECTL_EXTERNAL_DIFF")):
        from kubectl_fluxdiff.cli.external_diff import run_external_diff

        return [run_external_diff(program, report, session.runtime), list(text.text_lines(report, diffs=False))]
    printers: dict[str, Callable[[DiffReport], Iterable[Line]]] = {
        "text": text.text_lines,
        "flux": scripts.flux_lines,
        "name": scripts.name_lines,
        "github": github.github_lines,
    }
    return [list(printers[output](report))]
