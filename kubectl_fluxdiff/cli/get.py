"""`kubectl fluxdiff get`"""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from kubectl_fluxdiff.cli.arguments import moment
from kubectl_fluxdiff.cli.options import (
    ClusterPaths,
    DryRun,
    GeneralOptions,
    LocalSources,
    RenderingOptions,
    ScopeOptions,
    flag,
)
from kubectl_fluxdiff.cli.subjects import KIND_WORDS
from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION
from kubectl_fluxdiff.model.problems import Problem, did_you_mean
from kubectl_fluxdiff.model.report import Row
from kubectl_fluxdiff.support.errors import FluxdiffError

TYPES = ("clusters", "ks", "hr", "rset", "images", "values", "vars", "history", "orphans")
_SINGULARS = {"cluster": "clusters", "image": "images", "variables": "vars", "orphan": "orphans"}
_OF_THE_CLUSTER = ("history", "orphans")
INPUTS_OF = {"values": HELM_RELEASE, "vars": KUSTOMIZATION}


def get(
    rendering: RenderingOptions,
    general: GeneralOptions,
    words: Annotated[list[str], typer.Argument(metavar=f"{'|'.join(TYPES)} [NAME]...", show_default=False)],
    output: Annotated[
        Literal["table", "name", "json", "yaml", "tree"], flag("-o --output", "The output format.")
    ] = "table",
    dry_run: DryRun = False,
    cluster_path: ClusterPaths = None,
    selector: Annotated[str | None, flag("-l --selector", "Only those with these labels.", "LABELS")] = None,
    all_namespaces: Annotated[bool, flag("-A --all-namespaces", "Disregard -n.")] = False,
    local_sources: LocalSources = None,
    since: Annotated[str | None, flag("--since", "For history: begin at that time, as 2h or a date.", "TIME")] = None,
    objects: Annotated[bool, flag("--objects", "With -o tree: also list each owner's objects.")] = False,
) -> int:
    """List the clusters, Kustomizations, HelmReleases, ResourceSets or images that the checkout declares.

    `values` lists a HelmRelease's merged values, and `vars` a Kustomization's variables, each with its origin.
    `history` lists what Flux applied and what failed, and `orphans` what it has forgotten.

    \b
    Examples:
      kubectl fluxdiff get clusters
      kubectl fluxdiff get ks --dry-run -o tree    # who makes what
      kubectl fluxdiff get images --dry-run -o name
      kubectl fluxdiff get values podinfo -n apps    # as the cluster has them
      kubectl fluxdiff get vars apps --dry-run --cluster-path clusters/staging
      kubectl fluxdiff get history --since 2h
      kubectl fluxdiff get orphans

    \b
    Exit codes:
      0  listed
      2  an error
    """
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.cli.wiring import Wiring
    from kubectl_fluxdiff.engine.clusters import for_each
    from kubectl_fluxdiff.engine.snapshot import run_warnings
    from kubectl_fluxdiff.engine.unreached import skipping_unreached
    from kubectl_fluxdiff.gocompat.label_selectors import Selector
    from kubectl_fluxdiff.printers.structured import rows_document, serialise
    from kubectl_fluxdiff.printers.tables import input_lines, table_lines, tree_lines
    from kubectl_fluxdiff.printers.terminal import Line
    from kubectl_fluxdiff.report.listing import Listing, named, omissions, rows_of
    from kubectl_fluxdiff.sanitizer.gate import Gate

    what, *names = words
    what = _SINGULARS.get(what.lower(), what.lower())
    if what not in (*TYPES, *KIND_WORDS):
        raise FluxdiffError(f"get takes {', '.join(TYPES)}, not {what!r}{did_you_mean(what, (*TYPES, *KIND_WORDS))}")
    if what in ("images", *INPUTS_OF, *_OF_THE_CLUSTER) and output == "tree":
        raise FluxdiffError("-o tree is for clusters, ks, hr and rset")
    if what in INPUTS_OF and (len(names) != 1 or selector):
        raise FluxdiffError(f"get {what} takes the name of one {INPUTS_OF[what].name}, and no -l")
    if what in _OF_THE_CLUSTER and (dry_run or cluster_path):
        raise FluxdiffError(f"get {what} reads the cluster, so it takes neither --dry-run nor --cluster-path")
    if (since and what != "history") or (objects and output != "tree"):
        raise FluxdiffError("--since is for `get history`" if since else "--objects needs -o tree")
    start = moment("--since", since) if since else None
    session, labels = Session(general), Selector(selector or "")
    namespace = None if all_namespaces else general.namespace

    def inputs() -> tuple[list[Row], list[Problem]]:
        from kubectl_fluxdiff.cli.workspaces import workspace_of
        from kubectl_fluxdiff.trace.inputs import input_rows

        scope = ScopeOptions(all_namespaces=all_namespaces, cluster_path=cluster_path, local_sources=local_sources)
        return input_rows(*workspace_of(session, scope, rendering, dry_run=dry_run), INPUTS_OF[what], names[0])

    def live() -> tuple[list[Row], list[Problem]]:
        from kubectl_fluxdiff.cli.workspaces import cluster_workspace
        from kubectl_fluxdiff.status import history, listing

        workspace, place = cluster_workspace(session, session.cluster), namespace or ""
        if what in _OF_THE_CLUSTER:
            return (
                history.history_rows(workspace, place, start)
                if what == "history"
                else listing.orphan_rows(workspace, place)
            )
        return listing.live_rows(
            workspace, KIND_WORDS.get(what, what), place, tree=output == "tree", with_objects=objects
        )

    def declared() -> tuple[list[Row], list[Problem]]:
        has_files = session.checkout.is_git or local_sources or rendering.fetch or dry_run or cluster_path
        if what in _OF_THE_CLUSTER or not (has_files or what == "clusters"):
            return live()
        scope = ScopeOptions(all_namespaces=True, cluster_path=cluster_path, local_sources=local_sources)
        wiring = Wiring(session, scope, rendering)
        runs, _ = wiring.runs((), None if dry_run or what == "clusters" else session.cluster)
        if what == "clusters" and names:
            runs = [run for run in runs if run.name in names]
        # The names of the clusters are known without rendering anything.
        if not runs or (what, output) == ("clusters", "name"):
            return [Row(run.name, {"name": run.name}) for run in runs], []
        results, problems = for_each(runs, lambda run: skipping_unreached(wiring.evaluate(run)))
        gate = Gate(session.secrets, (m.rendering for _, found in results for m in found.selected if m.rendering))
        for run, found in results:
            errors = ((m, p) for m in found.selected for p in m.problems if p.is_error)
            place = run.name if len(runs) > 1 else None
            problems += (
                replace(found.located(p), kustomization=head.shown_id.key, owner_kind=head.id.kind, cluster=place)
                for m, p in errors
                for head in [found.head_of(m).owner]
            )
            problems += (replace(warning, cluster=place) for warning in omissions(found))
        listings = [Listing(run.name, found, gate, run.setup.cluster) for run, found in results]
        rows = rows_of(listings, KIND_WORDS.get(what, what), namespace, tree=output == "tree", with_objects=objects)
        problems += (warning for listing in listings for warning in listing.failing_sources())
        return rows, list(map(gate.problem, (*run_warnings(found for _, found in results), *problems)))

    rows, problems = session.supervise(inputs if what in INPUTS_OF else declared)
    if what not in INPUTS_OF:
        rows = [row for row in rows if labels.matches(row.labels)]
        known = [row.cells["cluster" if (what, output) == ("clusters", "tree") else "name"] for row in rows]
        unknown = (name for name in names if name not in known and what not in _OF_THE_CLUSTER)
        problems += [Problem.error(f"{name} was not found{did_you_mean(name, known)}") for name in unknown]
        if names and what != "clusters":
            rows = named(rows, names, with_descendants=output == "tree")
    session.console.problems(problems)
    if output in ("json", "yaml"):
        session.console.result(serialise(rows_document(rows, tuple(problems)), output))
    elif output == "name":
        session.console.result(map(Line, dict.fromkeys(row.name for row in rows)))
    else:
        lines = input_lines if what in INPUTS_OF else tree_lines if output == "tree" else table_lines
        session.console.result(lines(rows))
        session.console.remark([] if rows or problems else [Line("No resources found")])
        session.console.remark(session.context_lines())
    return 2 if any(problem.is_error for problem in problems) else 0
