"""A whole diff: evaluate, then compare, then report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kubectl_fluxdiff.compare.base_state import BaseState
from kubectl_fluxdiff.compare.comparison import compare
from kubectl_fluxdiff.compare.diff_report import diff_report
from kubectl_fluxdiff.compare.live.objects import LiveObjects
from kubectl_fluxdiff.compare.live.state import LiveState
from kubectl_fluxdiff.compare.state import State
from kubectl_fluxdiff.concurrency import warm_up
from kubectl_fluxdiff.discover.before import InCluster
from kubectl_fluxdiff.discover.edited_charts import edited_charts
from kubectl_fluxdiff.discover.evaluate import evaluate, evaluate_review
from kubectl_fluxdiff.discover.past import evaluate_past, open_revisions
from kubectl_fluxdiff.discover.query import Query
from kubectl_fluxdiff.discover.scope import QueryScope
from kubectl_fluxdiff.discover.snapshot import Snapshot
from kubectl_fluxdiff.discover.work_list import Setting
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.report import DiffReport

LocalSources = Mapping[ObjectId, Path]


def against_cluster(
    setting: Setting, query: Query, local_sources: LocalSources, *, exhaustive: bool
) -> tuple[Snapshot, State]:
    assert setting.cluster is not None
    live = InCluster(setting.cluster, setting.producers, setting.secrets)
    scope = QueryScope(setting, query, local_sources, live)
    expected = scope.expected()
    objects = LiveObjects(setting.cluster, expected)
    warm_up(objects.prefetch)
    warm_up(lambda: open_revisions(setting, expected))
    merge = evaluate(setting, scope, live)
    return merge, LiveState(evaluate_past(setting, merge, live, scope.locations), objects, exhaustive=exhaustive)


def against_base(
    setting: Setting, query: Query, local_sources: LocalSources, commit: str, *, exhaustive: bool
) -> tuple[Snapshot, State]:
    base, merge = evaluate_review(setting, query, local_sources, commit, exhaustive=exhaustive)
    if HELM_RELEASE not in setting.producers and (charts := edited_charts(setting.checkout, commit)):
        warning = Problem.warning(f"only --helm shows what the edits to {', '.join(charts)} change")
        merge = replace(merge, problems=(*merge.problems, warning))
    return merge, BaseState(base, merge, commit[:12])


def report(setting: Setting, merge: Snapshot, state: State) -> DiffReport:
    return diff_report(merge, state, compare(merge, state), setting.secrets)
