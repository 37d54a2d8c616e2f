"""From a report to what `diff`, `validate` and `compare` print and write. Each printer loads only when it is used."""

import os
from collections.abc import Iterable, Set
from dataclasses import replace
from pathlib import Path

from kubectl_fluxdiff.cli.options import OutputOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.engine.settings import hide_rule
from kubectl_fluxdiff.model.report import ComparisonReport, DiffReport, ValidationReport
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.support.errors import FluxdiffError

Parts = list[str | list[Line]]


def parsed_rule(text: str) -> tuple[str, str]:
    if (rule := hide_rule(text)) is None:
        raise FluxdiffError(f"--hide takes KIND or KIND:/json/pointer, as in Deployment:/spec/replicas, not {text!r}")
    return rule


class Output:
    def __init__(self, session: Session, options: OutputOptions, failing: Set[str] = frozenset()) -> None:
        if options.report_url and not options.report_url.startswith(("https://", "http://")):
            raise FluxdiffError("--report-url takes an address that begins with https://")
        self._session = session
        self._options = options
        self._failing = failing

    def parts(self, report: DiffReport, hide: Iterable[str] = (), context_lines: int = 3) -> Parts:
        """Write the files that the flags name, and return what to print. JSON and YAML hide nothing."""
        from kubectl_fluxdiff.report.filters import with_hidden, with_predecessors

        options = self._options
        shown = replace(with_hidden(with_predecessors(report), map(parsed_rule, hide)), context_lines=context_lines)
        for format, file in (("markdown", options.markdown_file), ("html", options.html_file)):
            if file:
                self._write(f"--{format}-file", file, self._text(shown, format))
        if options.output in ("text", "flux", "name", "github"):
            return self._lines(shown, options.output)
        return [self._text(report if options.output in ("json", "yaml") else shown, options.output)]

    def show(self, report: DiffReport, parts: Parts) -> None:
        from kubectl_fluxdiff.printers.problems import problems_of

        # Annotations, and the findings of a validation, are the problems themselves.
        own = ("github", "text", "flux") if isinstance(report, ValidationReport) else ("github",)
        self._session.console.problems([] if self._options.output in own else problems_of(report))
        for part in parts:
            self._session.console.result(part)

    def _text(self, report: DiffReport, format: str) -> str:
        if format == "markdown":
            return self._markdown(report)
        if format == "html":
            from kubectl_fluxdiff.printers.html.page import html

            return html(report, _summary(report))
        if format == "junit":
            from kubectl_fluxdiff.printers.junit import junit

            return junit(report, self._failing, _summary(report))
        from kubectl_fluxdiff.printers import structured

        if format == "sarif":
            from kubectl_fluxdiff.printers.sarif import sarif_document

            return structured.serialise(sarif_document(report, _summary(report)), "json")
        if isinstance(report, ComparisonReport):
            return structured.serialise(structured.comparison_document(report), format)
        return structured.serialise(structured.diff_document(report), format)

    def _markdown(self, report: DiffReport) -> str:
        from kubectl_fluxdiff.printers import clusters, findings, markdown

        options = self._options
        comment = markdown.Comment(options.markdown_limit, options.markdown_plain, options.report_url)
        if isinstance(report, ComparisonReport):
            return clusters.comparison_markdown(report, comment)
        if isinstance(report, ValidationReport):
            return findings.findings_markdown(report, comment)
        return markdown.markdown(report, comment)

    def _lines(self, report: DiffReport, format: str) -> Parts:
        from kubectl_fluxdiff.printers import github, scripts, text

        if format == "github":
            return [list(github.annotations(report, _summary(report)))]
        if format == "name":
            return [list(scripts.name_lines(report))]
        if isinstance(report, ValidationReport):
            from kubectl_fluxdiff.printers.findings import findings_flux_lines, findings_lines

            return [list(findings_lines(report) if format == "text" else findings_flux_lines(report))]
        parts: Parts = []
        if format == "text" and (program := os.environ.get("KUBECTL_EXTERNAL_DIFF")):
            from kubectl_fluxdiff.cli.external_diff import run_external_diff

            parts.append(run_external_diff(program, report, self._session.runtime))
        if isinstance(report, ComparisonReport):
            from kubectl_fluxdiff.printers.clusters import comparison_lines

            lines = (
                comparison_lines(report, diffs=not parts) if format == "text" else scripts.comparison_flux_lines(report)
            )
        else:
            lines = text.text_lines(report, diffs=not parts) if format == "text" else scripts.flux_lines(report)
        return [*parts, list(lines)]

    def _write(self, flag: str, file: str, text: str) -> None:
        require_no_link(flag, file, self._session.checkout.root)
        try:
            Path(file).write_text(text, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise FluxdiffError(f"{flag} cannot be written: {error.strerror}", file=file) from None


def require_no_link(flag: str, file: str, checkout: Path) -> None:
    """A pull request could commit a link under that name, and so choose which file is overwritten."""
    path = Path(file).absolute()
    if any(part.is_symlink() and part.parent.resolve().is_relative_to(checkout) for part in (path, *path.parents)):
        raise FluxdiffError(f"{flag} leads through a symbolic link in the checkout; name another", file=file)


def _summary(report: DiffReport) -> str:
    from kubectl_fluxdiff.printers.summary import summary

    if not isinstance(report, ComparisonReport):
        return summary(report)
    from kubectl_fluxdiff.printers.clusters import comparison_summary

    return comparison_summary(report)
