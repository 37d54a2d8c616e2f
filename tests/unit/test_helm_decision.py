"""What helm-controller does next with a release, and with its CRDs, hooks and leftovers."""

from dataclasses import replace

import pytest

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.kinds.helm.charts import Chart, LocalChart
from kubectl_fluxdiff.kinds.helm.decision import ReleaseAction, decide, decide_from_base
from kubectl_fluxdiff.kinds.helm.downloads import RemoteChart
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.owner import CrdAction, HelmRelease, why_kept
from kubectl_fluxdiff.kinds.helm.values import Confidential
from kubectl_fluxdiff.kinds.helm.versions import UNKNOWN_COMMIT, ChartId, identify
from kubectl_fluxdiff.support.unknown import Cause, Unknown
from scripts.testbed.manifests import config_map, manifest

INSTALL, UPGRADE, REINSTALL, NOTHING = ReleaseAction
REMOTE = Chart(RemoteChart("oci://charts.example.test/web", version="1.0.0"), follows_revision=False)
IN_GIT = Chart(LocalChart(None, "web"), follows_revision=False)
VALUES = {"colour": "blue"}
DEPLOYED = DeployedRelease("", VALUES, 4, "web", "1.0.0", latest_revision=4, templates={"templates/a.yaml": "old"})
SAME = ChartId("web", "1.0.0")
EDITED = ChartId("web", "1.0.0", {"templates/a.yaml": b"new"})
FORCED = {f"reconcile.fluxcd.io/{key}": "today" for key in ("requestedAt", "forceAt")}


def release(annotations=None, **spec):
    declared = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", "shop", spec={"interval": "1m", **spec})
    declared["metadata"]["annotations"] = annotations or {}
    return HelmRelease(declared | {"status": {"history": [{"version": 4}]}})


LIVE = release()


def decided(new=LIVE, values=VALUES, chart=REMOTE, id=SAME, live=LIVE, deployed=DEPLOYED):
    return decide(ReleaseInputs(new, chart, values), live, deployed, id)


@pytest.mark.parametrize(
    ("change", "action", "revision"),
    [
        ({}, NOTHING, 4),
        ({"values": {"colour": Confidential("blue")}}, NOTHING, 4),
        ({"id": ChartId("web", "v1.0.0")}, NOTHING, 4),
        ({"new": release(postRenderStrategy="nohooks", upgrade={"crds": "CreateReplace"})}, NOTHING, 4),
        ({"new": release(suspend=True), "values": {}}, NOTHING, 4),
        ({"new": release(FORCED), "live": release(FORCED)}, NOTHING, 4),
        ({"deployed": None}, INSTALL, 1),
        ({"values": {"colour": "red"}}, UPGRADE, 5),
        ({"id": ChartId("web", "1.0.0+2")}, UPGRADE, 5),
        ({"new": release(commonMetadata={"labels": {"a": "b"}})}, UPGRADE, 5),
        ({"new": release(postRenderers=[{"kustomize": {}}])}, UPGRADE, 5),
        ({"new": release(FORCED)}, UPGRADE, 5),
        ({"live": None}, UPGRADE, 5),
        ({"deployed": replace(DEPLOYED, status="failed", latest_revision=6)}, UPGRADE, 7),
        ({"deployed": replace(DEPLOYED, revision=5, latest_revision=5)}, UPGRADE, 6),
        ({"new": release(releaseName="other")}, REINSTALL, 1),
        ({"new": release(storageNamespace="other")}, REINSTALL, 1),
        ({"id": ChartId("other", "1.0.0")}, REINSTALL, 1),
        (
            {"id": ChartId("other", "1.0.0"), "new": release(upgrade={"chartNameChangeStrategy": "InPlaceUpdate"})},
            UPGRADE,
            5,
        ),
    ],
)
def test_the_action_and_the_revision(change, action, revision):
    decision = decided(**change)

    assert (decision.action, decision.revision, decision.certain) == (action, revision, True)


def with_status(**status):
    return HelmRelease(LIVE.manifest | {"status": status})


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({}, (UPGRADE, False)),
        ({"conditions": [{"type": "Ready"}]}, (UPGRADE, True)),
        ({"conditions": [{"type": "Ready"}], "lastReleaseRevision": 4}, (NOTHING, True)),
    ],
    ids=["never reconciled", "reconciled", "by a Flux before 2.2"],
)
def test_a_helm_release_with_no_history(status, expected):
    decision = decided(live=with_status(**status))

    assert (decision.action, decision.certain) == expected


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ({}, True),
        ({"new": release(uninstall={"deletionPropagation": "background"})}, True),
        ({"new": release(timeout="9m")}, False),
        ({"new": release({f"reconcile.fluxcd.io/{key}": "today" for key in ("requestedAt", "resetAt")})}, False),
        ({"values": {"colour": "green"}}, False),
        ({"id": ChartId("web", "1.1.0")}, False),
    ],
)
def test_a_release_that_was_rolled_back_stays_stalled_until_something_changes(change, stays):
    stalled = [{"type": "Stalled", "reason": "RetriesExceeded"}]
    live = with_status(conditions=stalled, history=[{"version": 4}], lastAttemptedRevision="1.0.0")
    failed = {"colour": "red"}

    decision = decided(**{"values": failed, **change}, live=live, deployed=replace(DEPLOYED, failed_values=failed))

    assert (decision.action, decision.stalled) == (NOTHING if stays else UPGRADE, stays)


def test_an_encrypted_value_makes_an_upgrade_uncertain():
    decision = decided(values={"colour": Unknown(Cause.ENCRYPTED, "ENC[...]")})

    assert (decision.action, decision.revision, decision.certain) == (UPGRADE, 4, False)


@pytest.mark.parametrize(
    ("change", "action", "ignored"),
    [
        ({}, NOTHING, True),
        ({"values": {}}, UPGRADE, True),
        ({"values": {}, "new": release(interval="2m")}, UPGRADE, False),
        ({"id": replace(EDITED, version="1.1.0")}, UPGRADE, False),
    ],
)
def test_an_edit_to_a_chart_in_git_waits_for_a_new_package(change, action, ignored):
    decision = decided(**{"chart": IN_GIT, "id": EDITED, **change})

    assert (decision.action, decision.ignores_edits) == (action, ignored)


@pytest.mark.parametrize(
    ("commit", "template", "expected"),
    [
        (UNKNOWN_COMMIT, b"old", (UPGRADE, False)),
        (UNKNOWN_COMMIT, b"new", (UPGRADE, True)),
        ("0123456789ab", b"old", (NOTHING, True)),
        ("ba9876543210", b"old", (UPGRADE, True)),
    ],
)
def test_a_chart_that_follows_the_revision(commit, template, expected):
    decision = decided(
        chart=replace(IN_GIT, follows_revision=True),
        id=ChartId("web", f"1.0.0+{commit}", {"templates/a.yaml": template}),
        deployed=replace(DEPLOYED, chart_version="1.0.0+0123456789ab"),
    )

    assert (decision.action, decision.certain) == expected


@pytest.mark.parametrize(
    ("before", "after", "action"),
    [
        ({}, {}, NOTHING),
        ({}, {"values": {}}, UPGRADE),
        ({}, {"release": release(targetNamespace="other")}, REINSTALL),
        ({}, {"chart": replace(REMOTE, origin=replace(REMOTE.origin, version="1.1.0"))}, UPGRADE),
        ({}, {"chart": replace(REMOTE, helm_chart_spec="another interval")}, NOTHING),
        (
            {"chart": replace(REMOTE, values_files=("a.yaml",))},
            {"chart": replace(REMOTE, values_files=("b.yaml",), helm_chart_spec="other files")},
            UPGRADE,
        ),
    ],
)
def test_the_base_stands_for_the_deployed_release_and_no_helm_is_needed(before, after, action):
    inputs = ReleaseInputs(LIVE, REMOTE, VALUES)

    decision = decide_from_base(replace(inputs, **after), replace(inputs, **before), lambda c: identify(c, None))

    assert decision.action is action


@pytest.mark.parametrize(
    ("policy", "exists", "server_side", "expected"),
    [
        ("Skip", False, True, CrdAction.SKIP),
        (None, False, False, CrdAction.CREATE),
        (None, True, False, CrdAction.SKIP),
        ("Create", True, True, CrdAction.APPLY),
        ("CreateReplace", True, True, CrdAction.APPLY),
        ("CreateReplace", True, False, CrdAction.REPLACE),
    ],
)
def test_the_crd_policy(policy, exists, server_side, expected):
    declared = release(upgrade={"crds": policy}, install={"crds": "Skip"})

    assert declared.crd_action(exists=exists, upgrade=True, server_side=server_side) is expected


@pytest.mark.parametrize(
    ("setting", "last_time", "expected"),
    [(None, True, True), ("auto", False, False), ("enabled", False, True), ("disabled", True, False)],
)
def test_an_upgrade_applies_as_the_last_revision_did_unless_told(setting, last_time, expected):
    new, deployed = release(upgrade={"serverSideApply": setting}), replace(DEPLOYED, server_side=last_time)

    assert decided(new, deployed=deployed).server_side is expected


@pytest.mark.parametrize(
    ("spec", "stays"),
    [({}, False), ({"suspend": True}, True), ({"uninstall": {"deletionPropagation": "orphan"}}, False)],
)
def test_when_a_deleted_helm_release_is_not_uninstalled(spec, stays):
    assert bool(release(**spec).reason_to_orphan()) is stays


@pytest.mark.parametrize(
    ("policy", "expected"), [(None, [False, False]), ("keep", [True, True]), ("Keep", [True, False])]
)
def test_an_uninstall_keeps_more_than_an_upgrade(policy, expected):
    marked = config_map("kept", annotations={"helm.sh/resource-policy": policy})

    assert [bool(why_kept(marked, uninstall=uninstall)) for uninstall in (True, False)] == expected


@pytest.mark.parametrize("disabled", [False, True])
def test_delete_hooks_run_at_an_uninstall(disabled):
    hook = config_map("cleanup", annotations={"helm.sh/hook": "pre-install, Post-Delete"})

    assert release(uninstall={"disableHooks": disabled}).runs_hook(hook, "uninstall") is not disabled


def test_a_stalled_release_with_an_encrypted_value_may_stay_so():
    live = with_status(conditions=[{"type": "Stalled", "reason": "RetriesExceeded"}], lastAttemptedRevision="1.0.0")
    deployed, sealed = replace(DEPLOYED, failed_values={"colour": "red"}), Unknown(Cause.ENCRYPTED, "ENC[...]")

    unsure = decided(values={"colour": sealed}, live=live, deployed=deployed)
    edited = decided(values={"colour": sealed, "size": 1}, live=live, deployed=deployed)

    assert (unsure.action, unsure.may_stay_stalled) == (UPGRADE, True)
    assert (edited.action, edited.may_stay_stalled) == (UPGRADE, False)
