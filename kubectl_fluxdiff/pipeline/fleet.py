"""A review of every cluster of a checkout, in one report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from kubectl_fluxdiff.discover.clusters import ClusterRun, for_each
from kubectl_fluxdiff.discover.coverage import unjudged_since
from kubectl_fluxdiff.discover.evaluate import absent
from kubectl_fluxdiff.discover.snapshot import Snapshot
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.pipeline.review import review
from kubectl_fluxdiff.report import DiffReport


def review_clusters(
    runs: Sequence[ClusterRun], local_sources: Mapping[ObjectId, Path], commit: str, *, whole: bool, exhaustive: bool
) -> DiffReport:
    """`whole` says that `runs` are all the clusters that the checkout has."""

    def of_one(run: ClusterRun) -> list[tuple[DiffReport, Snapshot, Snapshot]]:
        return list(review(run.setup, run.query, local_sources, commit, run.name, exhaustive=exhaustive))

    results, failures = for_each(runs, of_one)
    reviews = [found for _, result in results for found in result]
    snapshots = [side for _, *sides in reviews for side in sides]
    query, members = runs[0].query, [member for snapshot in snapshots for member in snapshot.members.values()]
    if missing := set(query.names) - {member.id.name for snapshot in snapshots for member in snapshot.selected}:
        raise FluxdiffError(absent(next(iter(missing)), query, members))
    unjudged = unjudged_since(runs[0].setup, commit, snapshots, whole=whole and query.is_whole and not failures)
    report = DiffReport.joined([report for report, _, _ in reviews])
    sections = tuple(replace(s, untouched=s.untouched and s.id not in unjudged.suspects) for s in report.kustomizations)
    problems: tuple[Problem, ...] = (*failures, *report.problems, *unjudged.problems)
    return replace(report, kustomizations=sections, problems=problems, unjudged=unjudged.files)
