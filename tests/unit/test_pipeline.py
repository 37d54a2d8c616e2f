"""The pipelines, on toy owners: two states in, a report out."""

import pytest

from kubectl_fluxdiff.engine.clusters import ClusterRun
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.selection import NothingSelectedError
from kubectl_fluxdiff.engine.state import State, Transition
from kubectl_fluxdiff.model.report import Action, Risk
from kubectl_fluxdiff.pipeline import diff as pipeline
from kubectl_fluxdiff.pipeline.compare import compare_clusters
from kubectl_fluxdiff.states.commit.baseline import CommitBaseline
from kubectl_fluxdiff.states.commit.predictor import RenderingPredictor
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import config_map, volume_claim
from tests.support.toy import NS, snapshots, toy, toy_setup


def paint(name, colour="red"):
    return config_map(name, NS, {"colour": colour})


def root(*objects, **spec):
    return toy("root", *objects, **spec)


def actions(report):
    return {entry.id.name: entry.action for entry in report.objects() if entry.action is not Action.UNCHANGED}


class ToyState(State):
    def __init__(self, change):
        self._change = change

    def changed_to_checkout(self, query, *, exhaustive):
        if isinstance(self._change, Exception):
            raise self._change
        base, merge = snapshots(*self._change)
        predictor = RenderingPredictor(base, merge, "base")
        return Transition(self, merge, predictor, CommitBaseline(predictor, merge), base)


@pytest.fixture
def diff(monkeypatch):
    """Each keyword is a cluster, and gives its root before and after the change, or the error that it ends in."""

    def run(names=(), **changes):
        runs = [ClusterRun(name, toy_setup(), Query(names, (NS,))) for name in changes]
        states = {id(run.setup): ToyState(changes[run.name]) for run in runs}
        monkeypatch.setattr(pipeline, "state_of", lambda setup, *_: states[id(setup)])
        return pipeline.diff(runs, None, whole=True, exhaustive=False)

    return run


RECOLOURED = root(paint("a")), root(paint("a", "blue"))


def test_a_diff_gives_each_object_its_action_and_its_risks(diff):
    report = diff(prod=(root(paint("a"), volume_claim("disk", NS)), root(paint("a", "blue"), paint("b"))))
    assert actions(report) == {"a": Action.CONFIGURED, "b": Action.CREATED, "disk": Action.DELETED}
    assert report.risks() == {Risk.DATA_LOSS}


def test_clusters_are_joined_in_one_report(diff):
    report = diff(prod=RECOLOURED, staging=(root(paint("a")), root(paint("a"))))
    assert (report.clusters, report.unaffected) == (("prod", "staging"), 1)
    assert [section.cluster for section in report.kustomizations] == ["prod"]


def test_a_cluster_that_fails_leaves_the_others_compared(diff):
    report = diff(prod=FluxdiffError("no way"), staging=RECOLOURED)
    assert [(p.cluster, p.message) for p in report.problems if p.is_error] == [("prod", "no way")]
    assert actions(report) == {"a": Action.CONFIGURED}


def test_the_run_fails_if_every_cluster_does(diff):
    with pytest.raises(FluxdiffError, match="no way"):
        diff(prod=FluxdiffError("no way"))


def test_a_name_needs_to_be_in_one_cluster_only(diff):
    assert not diff(("root",), prod=NothingSelectedError("none"), staging=RECOLOURED).has_errors
    with pytest.raises(FluxdiffError, match="did you mean root"):
        diff(("roots",), prod=RECOLOURED)


def test_a_stall_is_an_error_and_holds_the_change_up(diff):
    waiting = toy("child", paint("a", "blue"), dependsOn=[{"name": "absent"}])
    report = diff(prod=(root(toy("child", paint("a"))), root(waiting)))
    assert report.has_errors and [entry.id.name for entry in report.objects() if entry.held_up] == ["a"]


def test_an_incomplete_rendering_deletes_nothing_and_is_not_judged(diff):
    report = diff(prod=(root(paint("a")), root(gap="files are missing")))
    assert actions(report) == {"a": Action.SKIPPED} and report.is_partly_judged


def compared(first, second):
    sides = {"first": snapshots(first, first)[0], "second": snapshots(second, second)[0]}
    runs = [ClusterRun(name, toy_setup(), Query()) for name in sides]
    return compare_clusters(runs, lambda run: sides[run.name])


def test_a_comparison_pairs_objects_whatever_their_owners():
    report = compared(root(toy("child", paint("a"))), root(paint("a")))
    assert actions(report) == {"child": Action.DELETED}


def test_a_comparison_marks_no_risk():
    report = compared(root(volume_claim("disk", NS)), root())
    assert actions(report) == {"disk": Action.DELETED} and not report.risks()


def test_the_descendants_of_an_incomplete_owner_are_not_compared():
    report = compared(root(toy("child", paint("a"))), root(gap="files are missing"))
    assert actions(report) == {"child": Action.SKIPPED, "a": Action.SKIPPED}
    assert [(owner.cluster, owner.reason) for owner in report.unrendered] == [("second", "files are missing")]


def test_generated_names_are_not_paired_by_a_guess():
    report = compared(root(paint("a-2456789bcd"), paint("a-bcd2456789")), root(paint("a-fghkmt2456")))
    assert report.summary() == {Action.CREATED: 1, Action.DELETED: 2}
