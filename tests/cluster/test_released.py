"""The Python names of the first release, against a cluster."""

import pytest
from kubectl_fluxdiff.compare.exposure import with_history
from kubectl_fluxdiff.compare.helm.deployed_values import DeployedValues
from kubectl_fluxdiff.compare.live.apply import Applier, Subject
from kubectl_fluxdiff.compare.reporting import sanitize
from kubectl_fluxdiff.discover.history import History

from kubectl_fluxdiff.compare.arrivals import Arrivals
from kubectl_fluxdiff.discover import live_kustomizations
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.trace import reporting
from kubectl_fluxdiff.trace.chain import Tracer
from kubectl_fluxdiff.trace.secrets import ChainSecrets
from scripts.testbed.manifests import config_map, secret
from tests.support.charts import helm_install, helm_release, settings, write_chart
from tests.support.released import Wrapped, actions, calling, objects_in, report_of

CANARY = "zx9-canary-41"
FILE = "apps/configmap-web.yaml"


def colour(site, value, name="web"):
    return config_map(name, site.namespace, {"colour": value})


@pytest.fixture
def edited(site):
    """A checkout that changes one deployed object and drops another."""
    site.deploy(colour(site, "blue"), colour(site, "grey", "dropped"))
    site.edit(FILE, "blue", "red")
    site.remove("apps/configmap-dropped.yaml")
    with calling(site) as caller:
        yield caller


@pytest.fixture
def unsubstituted(site):
    """A checkout that replaces a deployed secret, which only the applied revision shows to be one."""
    site.cluster.apply(secret("vars", site.namespace, {"word": "rotated-since"}))
    site.write(FILE, colour(site, "${word}"))
    by = site.kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]})
    site.applied(colour(site, CANARY), by=by)
    site.write(FILE, colour(site, "red"))
    with calling(site) as caller:
        yield caller


@pytest.mark.parametrize("wrap", [lambda baseline: baseline, Wrapped], ids=["released", "own"])
def test_a_diff_against_the_cluster_shows_edits_and_deletions(edited, wrap):
    selection, baseline = edited.against_cluster("apps")

    report = report_of(selection, wrap(baseline))

    assert actions(objects_in(report)) == {"ConfigMap/web": "configured", "ConfigMap/dropped": "deleted"}


@pytest.mark.parametrize("wrap", [lambda baseline: baseline, Wrapped], ids=["released", "own"])
def test_an_applied_secret_stays_hidden_when_an_outcome_is_sanitized(unsubstituted, wrap):
    selection, baseline = unsubstituted.against_cluster("apps")
    (member,), cluster = baseline.selected(), baseline.state
    rendered = member.objects[0]
    subject = Subject(
        rendered.id, rendered, cluster.get(rendered.id), member.kustomization, lambda: None, lambda: False, ""
    )
    outcomes = baseline.predict(member, rendered), Applier(cluster, Arrivals([]), exhaustive=True).predict(subject)

    entries = [sanitize(*with_history(outcome, member, wrap(baseline), selection.fleet))[0] for outcome in outcomes]

    assert [(change.old, change.new) for entry in entries for change in entry.changes] == [("*** (before)", "red")] * 2


def test_history_renders_the_applied_revision(edited):
    selection, baseline = edited.against_cluster("apps")
    (member,), history = baseline.selected(), History(selection.fleet)

    assert history.rendering(member).by_id[member.objects[0].id].content["data"] == {"colour": "blue"}
    assert not history.is_unedited(member, member.objects[0])


def test_a_selection_can_include_another_live_kustomization(site):
    site.deploy(colour(site, "grey", "elsewhere"), by=site.kustomization("other"))
    site.deploy(colour(site, "blue"))
    with calling(site) as caller:
        selection = caller.wiring.selection("apps", caller.session.cluster)
        selection.start()
        selection.settle()
        ids = [found.id for found in live_kustomizations.listed(caller.session.cluster, site.namespace)]

        added = selection.include(ids), selection.include(ids)

    assert added == (True, False)
    assert [id.name for id, member in selection.fleet.members.items() if member.is_complete] == ["apps", "other"]
    assert [member.id.name for member in selection.members()] == ["apps"]


def test_the_dry_runner_takes_a_kustomization_by_keyword(edited, site):
    cluster, desired = edited.session.cluster, colour(site, "red")
    runner = Applier(cluster, Arrivals([RenderedObject(desired)]), exhaustive=False).dry_runner

    merged = runner.apply(cluster.resource_of(desired), desired, kustomization=Kustomization(site.kustomization()))

    assert merged["data"] == {"colour": "red"}


def test_a_release_is_compared_with_what_helm_deployed(site):
    helm_install(site, "web", write_chart(site, settings(colour=".Values.colour")), {"colour": "blue"})
    site.deploy(helm_release(site, values={"colour": "blue"}))
    site.edit("apps/helmrelease-web.yaml", "blue", "red")

    with calling(site) as caller:
        selection, baseline = caller.against_cluster("apps")
        report = report_of(selection, baseline, caller.releases(selection, baseline))

    assert actions(objects_in(report)) == {"HelmRelease/web": "configured", "ConfigMap/web": "configured"}


def test_a_deployed_value_that_no_public_source_has_is_secret(site):
    release = helm_release(site, values={"colour": "blue"})
    site.deploy(release)

    with calling(site) as caller:
        cluster = caller.session.cluster
        live = HelmRelease(cluster.get(ObjectId.of(release)))
        found = DeployedValues(caller.wiring.fleet(cluster)).secrets({"colour": "blue", "word": CANARY}, live, None)

    assert found == {("word",): CANARY}


def test_a_trace_finds_the_file_through_a_fleet(edited, site):
    cluster = edited.session.cluster

    trace = reporting.trace(cluster.get(ObjectId.of(colour(site, ""))), cluster, edited.wiring.fleet(cluster))

    assert dict(trace.subject.fields)["File"] == f"{FILE}:1"


def test_chain_secrets_hide_a_variable_of_the_owner(unsubstituted, site):
    cluster = unsubstituted.session.cluster
    live = cluster.get(ObjectId.of(colour(site, "")))

    secrets = ChainSecrets(live, Tracer(cluster).follow(live), cluster)

    assert secrets.hide_in_field("it is rotated-since") == "it is ***"
