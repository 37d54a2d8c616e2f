"""`kubectl fluxdiff trace`"""

from typing import Annotated, Literal

import typer

from kubectl_fluxdiff.adapters.cluster import Resource
from kubectl_fluxdiff.cli.options import GeneralOptions, LocalSources, RenderingOptions, ScopeOptions, flag
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import Wiring
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.printers.structured import serialise, trace_document
from kubectl_fluxdiff.printers.trace import trace_lines
from kubectl_fluxdiff.report import Trace, TraceReport
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sources.resolver import Locations


def trace(
    general: GeneralOptions,
    words: Annotated[list[str], typer.Argument(metavar="TYPE NAME... | TYPE/NAME...", show_default=False)],
    output: Annotated[Literal["text", "json", "yaml"], flag("-o --output", "The output format.")] = "text",
    kind: Annotated[str | None, flag("--kind", "The objects' kind, in place of TYPE.", "KIND")] = None,
    api_version: Annotated[
        str | None, flag("--api-version", "The objects' apiVersion, with --kind.", "VERSION")
    ] = None,
    local_sources: LocalSources = None,
) -> int:
    """Follow an object to its owners, its source and its file.

    \b
    Examples:
      kubectl fluxdiff trace deployment web -n shop
      kubectl fluxdiff trace pod/web-5d9c7b-x2x4k cm/settings -n shop -o json

    \b
    Exit codes:
      0  Flux manages every object
      1  one is not managed by Flux
      2  an error
    """
    session = Session(general)

    def work() -> TraceReport:
        from kubectl_fluxdiff.trace import reporting, resources
        from kubectl_fluxdiff.trace.workspace import Workspace

        cluster = session.cluster
        wiring = Wiring(session, ScopeOptions(local_sources=local_sources), RenderingOptions())
        workspace = Workspace(wiring.setting(cluster), wiring.renderer, Locations(wiring.local_sources))

        def follow(request: tuple[Resource, str]) -> Trace | Problem:
            try:
                return reporting.trace(
                    resources.find(cluster, *request, session.namespaces(cluster)), cluster, workspace
                )
            except ClusterError:
                raise
            except FluxdiffError as error:
                return Problem.of(error)

        results = parallel_map(follow, resources.requested(cluster, words, kind, api_version))
        traces = tuple(result for result in results if isinstance(result, Trace))
        problems = [result for result in results if isinstance(result, Problem)]
        problems += [problem for trace in traces for problem in reporting.problems_of(trace)]
        return TraceReport(traces, tuple(map(Gate(session.secrets).problem, problems)))

    report = session.supervise(work)
    session.console.result(trace_lines(report) if output == "text" else serialise(trace_document(report), output))
    session.console.problems(report.problems)
    return 2 if report.problems else 0 if all(trace.managed for trace in report.traces) else 1
