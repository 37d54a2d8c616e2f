"""The Python names of the first release, with no cluster."""

import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import pytest
from kubectl_fluxdiff.compare.diff import Diff
from kubectl_fluxdiff.compare.exposure import present_exposure, with_history
from kubectl_fluxdiff.compare.ownership import Ownership
from kubectl_fluxdiff.compare.pruning import Pruner
from kubectl_fluxdiff.compare.reporting import Exposure, sanitize
from kubectl_fluxdiff.compare.revision_baseline import RevisionBaseline
from kubectl_fluxdiff.discover.releases import release_inputs, render_releases
from kubectl_fluxdiff.discover.variables import variables_of
from kubectl_fluxdiff.sanitizer.masking import Evidence, mask_pair

from kubectl_fluxdiff.cli.options import RenderingOptions
from kubectl_fluxdiff.cli.wiring import name_in
from kubectl_fluxdiff.compare.helm.chart_labels import fold_chart_labels
from kubectl_fluxdiff.compare.helm.objects import Side, crd_outcomes, object_outcomes, reason_to_reinstall, reinstalled
from kubectl_fluxdiff.compare.ignored_fields import ignored_pointers
from kubectl_fluxdiff.compare.outcome import Outcome, skip_reason
from kubectl_fluxdiff.compare.renderings import compare_renderings
from kubectl_fluxdiff.discover.cluster_path import start_from_cluster_path
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.released.names import MOVED
from kubectl_fluxdiff.render.renderer import Target
from kubectl_fluxdiff.render.substitute import Variables
from kubectl_fluxdiff.report import Action
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.yamlio import dump
from scripts.testbed.manifests import config_map, manifest, secret
from tests.support.charts import helm_release, settings, write_chart
from tests.support.released import Wrapped, actions, calling, objects_in, report_of
from tests.support.review import branch_off

APPS, OLD, NEW = (KUSTOMIZATION.id("flux-system", name) for name in ("apps", "old", "new"))
FROM_SECRET = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
CANARY = "zx9-canary-41"
CHANGES = {
    "ConfigMap/web": "configured",
    "ConfigMap/dropped": "deleted",
    "ConfigMap/moving": "moved",
    "Kustomization/old": "deleted",
    "ConfigMap/inside-old": "deleted",
}


def colour(value, name="web", **metadata):
    return config_map(name, "shop", {"colour": value}, **metadata)


@pytest.fixture
def review(repo):
    """A branch that edits, drops and moves one object each, and removes a Kustomization."""
    repo.write("apps/all.yaml", colour("blue"), colour("grey", "dropped"), colour("grey", "moving"))
    repo.write("old/all.yaml", colour("grey", "inside-old"))
    repo.write("new/all.yaml", colour("grey", "stays"))
    branch_off(repo, *map(repo.kustomization, ("apps", "old", "new")))
    repo.write("apps/all.yaml", colour("red"))
    repo.write("new/moving.yaml", colour("grey", "moving"))
    repo.remove("cluster/old.yaml")
    with calling(repo, cluster_path="cluster") as caller:
        yield caller


@pytest.fixture
def upgrade(repo):
    """A branch that changes a value of a release, whose chart also has a hook."""
    hook = config_map("hook", annotations={"helm.sh/hook": "pre-install"})
    write_chart(repo, settings(colour=".Values.colour"), hook)
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "blue"}))
    branch_off(repo)
    repo.edit("apps/web.yaml", "blue", "red")
    with calling(repo, cluster_path="cluster") as caller:
        yield caller


def settled(selection):
    selection.start()
    selection.settle()
    return selection


@pytest.mark.parametrize("module", MOVED)
def test_each_moved_name_is_the_one_in_its_new_home(module):
    for home, names in MOVED[module].items():
        old, new = (import_module(f"kubectl_fluxdiff.{name}") for name in (module, home))
        assert [name for name in names.split() if getattr(old, name) is not getattr(new, name)] == []


def test_a_name_that_was_never_there_is_an_import_error():
    with pytest.raises(ImportError):
        from kubectl_fluxdiff.discover.fleet import Armada  # noqa: F401


def test_the_command_line_loads_nothing_but_the_table():
    script = (
        "import sys, kubectl_fluxdiff.cli.app, kubectl_fluxdiff.pipeline.live, kubectl_fluxdiff.pipeline.fleet;"
        "print(*(name for name in sys.modules if name.startswith('kubectl_fluxdiff.released.')))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["kubectl_fluxdiff.released.names"]


def test_a_diff_against_the_base_shows_edits_deletions_moves_and_cascades(review):
    report = report_of(*review.against_base())

    assert actions(objects_in(report)) == CHANGES


def test_a_diff_covers_only_the_members_that_it_is_given(review):
    head, baseline = review.against_base()

    report = Diff(head.fleet, [head.fleet.members[NEW]], baseline, None).report([])

    assert [section.id for section in report.kustomizations] == [NEW]


def test_a_diff_asks_a_subclass_of_a_baseline(review):
    class Forgiving(RevisionBaseline):
        def predict(self, member, rendered):
            outcome = super().predict(member, rendered)
            return replace(outcome, action=Action.SKIPPED) if rendered.id.name == "web" else outcome

    report = report_of(*review.against_base(baseline=Forgiving))

    assert actions(objects_in(report)) == CHANGES | {"ConfigMap/web": "skipped"}


@pytest.mark.parametrize("wrap", [lambda baseline: baseline, Wrapped], ids=["released", "own"])
def test_an_object_that_moves_to_a_resource_set_is_not_deleted(repo, wrap):
    repo.write("apps/all.yaml", colour("blue"))
    branch_off(repo)
    spec = {"resources": [colour("blue")]}
    repo.write("apps/all.yaml", manifest("fluxcd.controlplane.io/v1", "ResourceSet", "set", "shop", spec=spec))

    with calling(repo, cluster_path="cluster") as caller:
        head, baseline = caller.against_base()
        report = report_of(head, wrap(baseline))

    assert actions(objects_in(report)) == {"ResourceSet/set": "created", "ConfigMap/web": "moved"}


def test_a_pruner_tells_what_leaves_and_what_goes_with_a_kustomization(review):
    head, baseline = review.against_base()
    ownership = Ownership(head.fleet, [head.fleet.members[APPS]], baseline)
    pruner = Pruner(baseline, ownership)

    assert actions(pruner.prune(head.fleet.members[APPS])) == {
        "ConfigMap/dropped": "deleted",
        "ConfigMap/moving": "moved",
    }
    assert actions(pruner.cascade(baseline.applier_of(OLD))) == {"ConfigMap/inside-old": "deleted"}


def test_a_withdrawn_kustomization_claims_nothing(review):
    head, baseline = review.against_base()
    ownership, moving = Ownership(head.fleet, baseline.selected(), baseline), ObjectId.of(colour("", "moving"))
    claimants = ownership.claimants(moving, None)

    ownership.withdraw(NEW)

    assert (claimants, ownership.claimants(moving, None)) == ([NEW], [])


def test_a_prediction_is_sanitized_into_a_report_entry(review):
    head, baseline = review.against_base()
    member = head.fleet.members[APPS]

    entry, _ = sanitize(*with_history(baseline.predict(member, member.objects[0]), member, baseline, head.fleet))

    assert [(change.old, change.new) for change in entry.changes] == [("blue", "red")]


@pytest.mark.parametrize(("revision", "expected"), [(None, "red"), ("main", "blue")])
def test_a_selection_renders_the_checkout_or_a_commit(review, revision, expected):
    commit = revision and review.session.checkout.git.commit(revision)

    (member,) = settled(review.wiring.selection(name_in(["ks", "apps"]), None, commit)).require_members()

    assert member.rendering.by_id[ObjectId.of(colour(""))].content["data"] == {"colour": expected}


def test_an_empty_selection_is_an_error_only_when_members_are_required(review):
    selection = settled(review.wiring.selection("absent", None))

    assert selection.members() == []
    with pytest.raises(FluxdiffError, match="no Kustomization absent in the checkout"):
        selection.require_members()


def test_a_fleet_renders_what_the_caller_asks_for(review, repo):
    fleet = review.wiring.fleet(None)
    fleet.needs_rendering = lambda member: member.id != NEW
    start_from_cluster_path(fleet, repo.root / "cluster")

    fleet.settle()

    assert {id.name: member.is_complete for id, member in fleet.members.items()} == {
        "flux-system": True,
        "apps": True,
        "new": False,
    }
    assert [parent.id.name for parent in fleet.ancestors(fleet.members[APPS])] == ["flux-system"]


def test_a_catalog_gives_the_variables_that_are_declared_in_it(review, repo):
    catalog, holder = review.wiring.fleet(None).catalog, RenderedObject(secret("vars", repo.namespace, {"a": "b"}))
    catalog.declare({holder.id: holder})

    variables = variables_of(Kustomization(repo.kustomization(postBuild=FROM_SECRET)), catalog, {"c": "d"})

    assert (variables.values, variables.secret, catalog.consulted) == ({"a": "b", "c": "d"}, {"a"}, {holder.id})


def test_a_members_problems_hold_no_secret(repo):
    repo.write("cluster/vars.yaml", secret("vars", repo.namespace, {"folder": CANARY}))
    repo.write("apps/child.yaml", repo.kustomization("child", path="./${folder}"))
    branch_off(repo, repo.kustomization(postBuild=FROM_SECRET))

    with calling(repo, cluster_path="cluster") as caller:
        (member,) = settled(caller.wiring.selection("child", None)).require_members()
        direct = caller.wiring.renderer.render(member.target, member.variables)

    for rendering in (member.rendering, direct):
        assert rendering.failed
        assert CANARY not in str(rendering.problems)


@pytest.mark.parametrize("wrap", [lambda baseline: baseline, Wrapped], ids=["released", "own"])
def test_a_diff_with_a_release_comparer_shows_the_releases_objects(upgrade, wrap):
    head, baseline = upgrade.against_base(helm=True)

    report = report_of(head, wrap(baseline), upgrade.releases(head, baseline))

    assert actions(objects_in(report)) == {"HelmRelease/web": "configured", "ConfigMap/web": "configured"}


def test_a_release_comparer_compares_the_releases_among_some_outcomes(upgrade):
    head, baseline = upgrade.against_base(helm=True)
    member = head.fleet.members[APPS]
    outcomes = [baseline.predict(member, rendered) for rendered in member.objects]

    (comparison,) = upgrade.releases(head, baseline).compare_all(outcomes, present_exposure(member))

    entries = [sanitize(outcome, comparison.exposure)[0] for outcome in comparison.outcomes]
    assert [(e.helm_release, c.old, c.new) for e in entries for c in e.changes] == [("flux-system/web", "blue", "red")]


def test_the_releases_of_an_overlay_are_rendered(upgrade):
    fleet = upgrade.wiring.fleet(None)
    files, renderer = upgrade.session.checkout.files(), upgrade.wiring.renderer
    overlay, sources = (renderer.render(Target(files, folder, None), Variables()) for folder in ("apps", "cluster"))
    fleet.catalog.declare(overlay.by_id | sources.by_id)

    (rendering,) = render_releases([overlay], fleet, upgrade.release_renderer(fleet))

    assert [rendered.content["data"] for rendered in rendering.objects] == [{"colour": "red"}]


def test_a_release_is_rendered_without_its_hooks_by_default(upgrade):
    fleet = settled(upgrade.wiring.selection("apps", None)).fleet
    inputs = release_inputs(HelmRelease(fleet.members[APPS].objects[0].content), fleet)

    rendering = upgrade.release_renderer(fleet).render(inputs)

    assert [rendered.id.name for rendered in rendering.objects] == ["web"]


def side(*manifests, **spec):
    release = HelmRelease(manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", "shop", spec=spec))
    return Side(release, "web", Rendering(tuple(map(RenderedObject, manifests))))


def test_two_sides_of_a_release_are_compared():
    kept = colour("grey", "kept", annotations={"helm.sh/resource-policy": "keep"})

    outcomes = object_outcomes(side(colour("blue"), colour("grey", "gone"), kept), side(colour("red")), lambda id: id)

    assert actions(outcomes) == {
        "ConfigMap/web": "configured",
        "ConfigMap/gone": "deleted",
        "ConfigMap/kept": "skipped",
    }


def test_a_renamed_release_replaces_its_objects():
    old, new = side(colour("blue")), side(colour("blue"), releaseName="other")
    (outcome,) = object_outcomes(old, new, lambda id: id)

    assert reinstalled(outcome, reason_to_reinstall(old, new)).action is Action.REPLACED


@pytest.mark.parametrize(("policy", "action"), [("Create", "created"), ("Skip", "skipped")])
def test_a_charts_crds_follow_the_policy(policy, action):
    crd = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "toys.example.test")

    outcomes = crd_outcomes({}, {"crds/toys.yaml": dump(crd).encode()}, side(install={"crds": policy}).release)

    assert [outcome.action for outcome in outcomes] == [action]


def test_chart_labels_are_folded():
    old, new = (RenderedObject(colour("blue", labels={"chart": version})) for version in ("web-1", "web-2"))

    outcome = fold_chart_labels(compare_renderings(new.id, old, new, "main", None), KnownSecrets())

    assert (outcome.chart_labels, outcome.before) == ("chart web-1 → web-2", None)


def test_ignored_pointers_takes_a_spec():
    assert ignored_pointers({"ignore": [{"paths": ["/data"]}]}, colour("blue")) == ["/data"]


def test_skip_reason_knows_fluxs_markers():
    rendered = RenderedObject(colour("blue", annotations={"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}))

    assert (skip_reason(rendered, None), skip_reason(rendered, colour("red"))) == (
        None,
        "it exists, and is marked ssa: IfNotPresent",
    )


@pytest.mark.parametrize(
    ("removed", "replaced", "shown"),
    [
        (False, False, {"pin": 1234, "word": "old"}),
        (True, False, {"pin": "*** (before)", "word": "old"}),
        (False, True, {"pin": 1234, "word": "*** (before)"}),
    ],
)
def test_evidence_distrusts_what_is_removed_or_replaced(removed, replaced, shown):
    before, after = (colour("") | {"data": data} for data in ({"pin": 1234, "word": "old"}, {"word": "new"}))

    masked, _ = mask_pair(before, after, Evidence([], KnownSecrets(), frozenset(), removed, replaced))

    assert masked["data"] == shown


def test_sanitize_hides_what_the_earlier_rendering_made_from_a_secret():
    earlier = RenderedObject(colour(CANARY), masked=colour("***"))
    outcome = Outcome(earlier.id, "v1", Action.CONFIGURED, before=colour(CANARY), after=colour("red"), earlier=earlier)

    entry, _ = sanitize(outcome, Exposure())

    assert entry.before["data"] == {"colour": "*** (before)"}


def test_rendering_options_keep_their_positions():
    assert RenderingOptions(None, None, None, False, False, None, False, True).enable_alpha_plugins
