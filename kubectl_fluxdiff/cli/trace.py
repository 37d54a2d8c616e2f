"""`kubectl fluxdiff trace`"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Annotated, Literal, TypeVar

import typer

from kubectl_fluxdiff.cli.options import (
    ClusterPaths,
    DryRun,
    GeneralOptions,
    LocalSources,
    RenderingOptions,
    ScopeOptions,
    flag,
)
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import Trace, TraceReport
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError

T = TypeVar("T")


def trace(
    rendering: RenderingOptions,
    general: GeneralOptions,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="TYPE NAME... | TYPE/NAME...", show_default=False)
    ] = None,
    output: Annotated[Literal["text", "json", "yaml"], flag("-o --output", "The output format.")] = "text",
    kind: Annotated[str | None, flag("--kind", "The objects' kind, in place of TYPE.", "KIND")] = None,
    api_version: Annotated[
        str | None, flag("--api-version", "The objects' apiVersion, with --kind.", "VERSION")
    ] = None,
    local_sources: LocalSources = None,
    field: Annotated[list[str] | None, flag("--field", "Say who set this field. Repeatable.", "PATH")] = None,
    selector: Annotated[str | None, flag("-l --selector", "The objects of TYPE with these labels.", "LABELS")] = None,
    dry_run: DryRun = False,
    cluster_path: ClusterPaths = None,
    all_namespaces: Annotated[bool, flag("-A --all-namespaces", "Search every namespace.")] = False,
) -> int:
    """Follow an object to its owners, its source and its file.

    \b
    Examples:
      kubectl fluxdiff trace deployment web -n shop
      kubectl fluxdiff trace pod/web-5d9c7b-x2x4k cm/settings -n shop -o json
      kubectl fluxdiff trace deployment -l tier=web -n shop --field spec.replicas
      kubectl fluxdiff trace deploy/web --field 'spec.template.spec.containers[app].image'
      kubectl fluxdiff trace secret/web --field 'data["tls.crt"]'
      kubectl fluxdiff trace deploy/web --dry-run --helm --field spec.replicas    # with no cluster

    \b
    Exit codes:
      0  Flux manages every object
      1  one is not managed by Flux
      2  an error
    """
    from kubectl_fluxdiff.adapters.cluster import Resource
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.printers.structured import serialise, trace_document
    from kubectl_fluxdiff.printers.trace import trace_lines
    from kubectl_fluxdiff.sanitizer.gate import Gate
    from kubectl_fluxdiff.support.concurrency import parallel_map
    from kubectl_fluxdiff.support.documents import Json

    if not (words or (kind and selector)):
        raise FluxdiffError("name what to trace, as in `trace deployment web` or `trace deployment -l app=web`")
    session = Session(general)

    def work() -> TraceReport:
        from kubectl_fluxdiff.cli.workspaces import workspace_of
        from kubectl_fluxdiff.trace import field_path, reporting, resources

        paths: Sequence[field_path.Selector | None] = list(map(field_path.parse, field or ())) or (None,)
        scope = ScopeOptions(all_namespaces=all_namespaces, cluster_path=cluster_path, local_sources=local_sources)
        workspace, namespaces = workspace_of(session, scope, rendering, dry_run=dry_run)

        def find(request: tuple[Resource, str]) -> Sequence[Json | Problem]:
            found = _or_problem(lambda: resources.find(workspace, *request, namespaces))
            return [found] if isinstance(found, Problem) else found

        def follow(found: Json | Problem, path: field_path.Selector | None) -> Trace | Problem:
            if isinstance(found, Problem):
                return found
            return _or_problem(lambda: reporting.trace(found, workspace, path))

        named = (workspace, words or [], kind, api_version)
        subjects: Sequence[Json | Problem]
        if selector:
            subjects = resources.labelled(*named, selector, namespaces)
        else:
            subjects = [subject for found in parallel_map(find, resources.requested(*named)) for subject in found]
        results = parallel_map(lambda pair: follow(*pair), list(product(subjects, paths)))
        traces = tuple(result for result in results if isinstance(result, Trace))
        problems = [result for result in results if isinstance(result, Problem)]
        problems += [problem for trace in traces for problem in reporting.problems_of(trace)]
        return TraceReport(traces, tuple(dict.fromkeys(map(Gate(session.secrets).problem, problems))))

    report = session.supervise(work)
    session.console.result(trace_lines(report) if output == "text" else serialise(trace_document(report), output))
    session.console.remark(session.context_lines() if output == "text" else [])
    session.console.problems(report.problems)
    if report.problems:
        return 2
    return 0 if all(trace.managed and not trace.is_orphan for trace in report.traces) else 1


def _or_problem(work: Callable[[], T]) -> T | Problem:
    """One object's failure does not stop the others, unless the cluster itself has failed."""
    try:
        return work()
    except ClusterError:
        raise
    except FluxdiffError as error:
        return Problem.of(error)
