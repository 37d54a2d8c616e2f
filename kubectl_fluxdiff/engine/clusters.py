"""Several clusters in one run. They share their files, plans and builds, and are otherwise evaluated apart."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.selection import NothingSelectedError
from kubectl_fluxdiff.engine.settings import Settings
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sources.trees import Entry
from kubectl_fluxdiff.support.concurrency import map_when_idle
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.support.records import record

T = TypeVar("T")


@record
class ClusterRun:
    name: str
    """The cluster's folder, or its kubeconfig context."""
    setup: RunSetup
    query: Query


def for_each(
    runs: Sequence[ClusterRun], work: Callable[[ClusterRun], T]
) -> tuple[list[tuple[ClusterRun, T]], list[Problem]]:
    """Do `work` for each cluster, and return the results with an error for each failure. Raise if all fail."""

    def attempt(run: ClusterRun) -> T | FluxdiffError:
        try:
            return work(run)
        except ClusterError:
            raise
        except FluxdiffError as error:
            return error

    attempts = list(zip(runs, map_when_idle(attempt, runs), strict=True))
    results = [(run, result) for run, result in attempts if not isinstance(result, FluxdiffError)]
    errors = [(run, result) for run, result in attempts if isinstance(result, FluxdiffError)]
    if not results:
        raise errors[0][1]
    # When the user asks for some owners only, a cluster that has none of them is no failure.
    failures = [(run, e) for run, e in errors if run.query.is_whole or not isinstance(e, NothingSelectedError)]
    return results, [Gate(run.setup.secrets).problem(replace(Problem.of(e), cluster=run.name)) for run, e in failures]


def find_clusters(setup: RunSetup, settings: Settings, base: str | None) -> tuple[list[str], list[Problem]]:
    """Return the cluster folders of the checkout and of `base`, and a problem for each that the change removes."""
    now = setup.files(None)
    found = set(settings.clusters)
    if settings.searches_checkout:
        found.update(setup.survey(None).clusters())
    if base and settings.searches_base and (not settings.searches_checkout or _may_lose_a_cluster(setup, base)):
        found.update(setup.survey(base).clusters())
    gone = sorted(path for path in found if now.kind(path) is not Entry.FOLDER)
    return sorted(found.difference(gone)), [_about_gone(path, setup.survey(None).syncing(path)) for path in gone]


def _about_gone(folder: str, sync_file: str | None) -> Problem:
    """A cluster may well be retired, but not if its own manifests stay under another name."""
    gone = f"the cluster folder {folder} leaves the checkout"
    if sync_file is None:
        return Problem.warning(f"{gone}, and was not compared: Flux there will fail, and delete nothing")
    advice = "To rename it, first merge a copy and the new spec.path in both folders, and then remove the old one"
    return Problem.error(f"{gone}, but this file still syncs it, so Flux will fail. {advice}", sync_file)


def _may_lose_a_cluster(setup: RunSetup, base: str) -> bool:
    """Whether the base may have a cluster that the checkout lacks. If not, one survey serves both sides."""
    now, surveys = setup.files(None), (setup.survey(base), setup.survey(None))
    edited = setup.checkout.git.edited_since(base)
    return any(not now.kind(path) or any(survey.bears_on_clusters(path) for survey in surveys) for path in edited)
