"""From a waiting `dependsOn` to its cause."""

from kubectl_fluxdiff.kinds.registry import tracers
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.trace.chain import ChainReader
from kubectl_fluxdiff.trace.waiting import wait_of
from scripts.testbed.manifests import flux_kustomization, git_repository, manifest

WAITING = "DependencyNotReady"


def in_state(obj, reason=None, **status):
    ready = {"type": "Ready", "status": "False" if reason else "True", "reason": reason or "Succeeded"}
    return obj | {"status": {"conditions": [ready], **status}}


def kustomization(name, reason=None, *needs, **spec):
    return in_state(flux_kustomization(name, "ns", "git", dependsOn=[{"name": n} for n in needs], **spec), reason)


def release(name, reason, *needs):
    spec = {"chartRef": {"kind": "OCIRepository", "name": "chart"}, "dependsOn": [{"name": n} for n in needs]}
    return in_state(manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, "ns", spec=spec), reason)


def follow(first, *others, source_reason=None):
    """The names on the way from the first object, and the cause. A dict stands for the cluster's `get`."""
    source = in_state(git_repository("git", "ns", "https://git.example.test/x"), source_reason)
    chains = ChainReader({ObjectId.of(obj): obj for obj in (first, *others, source)}, tracers())
    wait = wait_of(chains.read(ObjectId.of(first)), chains)
    return wait and ([step.id.name for step in wait.steps], wait.cause)


def test_an_object_that_fails_by_itself_waits_for_nothing():
    assert follow(kustomization("apps", "BuildFailed", "db"), kustomization("db", "BuildFailed")) is None


def test_waiting_and_ready_dependencies_are_passed():
    others = kustomization("ok"), kustomization("db", WAITING, "disk"), kustomization("disk", "BuildFailed")

    assert follow(kustomization("apps", WAITING, "ok", "db"), *others) == (
        ["apps", "db", "disk"],
        "Kustomization/ns/disk is not Ready (BuildFailed)",
    )


def test_a_broken_dependency_beats_an_earlier_one_that_is_at_work():
    others = kustomization("slow", "Progressing"), kustomization("bad", "BuildFailed")

    assert follow(kustomization("apps", WAITING, "slow", "bad"), *others)[0] == ["apps", "bad"]


def test_a_missing_dependency():
    assert follow(kustomization("apps", WAITING, "typo"))[1] == "Kustomization/ns/typo does not exist"


def test_a_cycle_names_only_its_members():
    _, cause = follow(*(kustomization(a, WAITING, b) for a, b in (("apps", "a"), ("a", "b"), ("b", "a"))))

    assert cause.endswith(": Kustomization/ns/a -> Kustomization/ns/b -> Kustomization/ns/a")


def test_two_ways_to_one_dependency_are_no_cycle():
    waiting = [kustomization(name, WAITING, "base") for name in ("left", "right")]

    found = follow(kustomization("apps", WAITING, "left", "right"), *waiting, kustomization("base", "Progressing"))

    assert found == (["apps", "left", "base"], "Kustomization/ns/base is still reconciling")


def test_a_failing_source_is_the_cause_of_a_missing_artifact():
    found = follow(kustomization("apps", WAITING, "db"), kustomization("db", "ArtifactFailed"), source_reason="Denied")

    assert found == (["apps", "db", "git"], "GitRepository/ns/git is not Ready (Denied)")


def test_a_failing_source_is_not_the_cause_of_a_failed_build():
    found = follow(kustomization("apps", WAITING, "db"), kustomization("db", "BuildFailed"), source_reason="Denied")

    assert found[0] == ["apps", "db"]


def test_a_health_check_leads_through_releases_to_a_missing_chart():
    inventory = {"entries": [{"id": "ns_pg_helm.toolkit.fluxcd.io_HelmRelease", "v": "v2"}]}
    checking = in_state(kustomization("db", wait=True), "HealthCheckFailed", inventory=inventory)
    releases = release("pg", WAITING, "operator"), release("operator", "ArtifactFailed")

    assert follow(kustomization("apps", WAITING, "db"), checking, *releases) == (
        ["apps", "db", "pg", "operator", "chart"],
        "OCIRepository/ns/chart does not exist",
    )


def test_a_suspended_dependency():
    found = follow(kustomization("apps", WAITING, "db"), kustomization("db", WAITING, "x", suspend=True))

    assert found[1] == "Kustomization/ns/db is suspended"


def test_a_status_that_is_out_of_date():
    assert "are ready now" in follow(kustomization("apps", WAITING, "db"), kustomization("db"))[1]
