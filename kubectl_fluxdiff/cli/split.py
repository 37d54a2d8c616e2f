"""`kubectl fluxdiff split`"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from kubectl_fluxdiff.cli.options import (
    ClusterPaths,
    DryRun,
    Fetch,
    GeneralOptions,
    LocalSources,
    RenderingOptions,
    ScopeOptions,
    flag,
)
from kubectl_fluxdiff.cli.subjects import subjects_in
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.support.errors import FluxdiffError

if TYPE_CHECKING:
    from kubectl_fluxdiff.split.splitting import Split


def split(
    general: GeneralOptions,
    words: Annotated[list[str], typer.Argument(metavar="ks NAME", show_default=False)],
    resourceset: Annotated[bool, flag("--resourceset", "Print one ResourceSet that makes the Kustomizations.")] = False,
    dry_run: DryRun = False,
    cluster_path: ClusterPaths = None,
    local_sources: LocalSources = None,
    fetch: Fetch = False,
) -> int:
    """Print a Kustomization for each application of a large one. Writes no file.

    \b
    Examples:
      kubectl fluxdiff split ks apps
      kubectl fluxdiff split ks apps --resourceset --dry-run

    \b
    Exit codes:
      0  the new Kustomizations render the same objects
      2  they would not, or another error
    """
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.cli.wiring import Wiring
    from kubectl_fluxdiff.gocompat import yamlio
    from kubectl_fluxdiff.printers.terminal import Line
    from kubectl_fluxdiff.sanitizer.gate import Gate

    session = Session(general)

    def work() -> "Split":
        from kubectl_fluxdiff.split import splitting

        kind, names = subjects_in(words)
        if kind != KUSTOMIZATION or len(names) != 1:
            raise FluxdiffError("name one Kustomization, as in `split ks apps`")
        wiring = Wiring(
            session, ScopeOptions(cluster_path=cluster_path, local_sources=local_sources), RenderingOptions(fetch=fetch)
        )
        (run,), _ = wiring.runs(names, None if dry_run else session.cluster, one=True)
        snapshot = wiring.evaluate(run)
        evaluation = next(
            evaluation
            for evaluation in snapshot.selected
            if (evaluation.id.type, evaluation.id.name) == (kind, names[0])
        )
        result = splitting.split(evaluation, snapshot, run.setup, as_resource_set=resourceset)
        return replace(result, problems=[*(p for p in snapshot.problems if p.about_run), *result.problems])

    result, gate = session.supervise(work), Gate(session.secrets)
    session.console.result("".join(f"---\n{yamlio.dump(manifest, sort_keys=False)}" for manifest in result.manifests))
    session.console.problems(list(map(gate.problem, result.problems)))
    session.console.remark(Line(gate.text(step)) for step in result.steps)
    return 0
