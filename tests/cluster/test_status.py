"""`status`, `get history` and `get orphans`, on statuses as the controllers write them.

The conformance run asks the same of the real controllers.
"""

import json

import jsonschema
import pytest

from scripts.testbed import flux_records, manifests
from scripts.testbed.manifests import config_map, deployment, manifest, secret
from tests.support.manual import PROJECT
from tests.support.proxy import FaultProxy, answer

SINCE = "2026-01-02T03:04:05Z"
SCHEMA = json.loads((PROJECT / "docs/schema.json").read_text())
BUILD_FAILED = "kustomize build failed: accumulating resources: missing.yaml: no such file"


def fail(site, obj, reason, message, **status):
    live = site.cluster.find(obj) or site.cluster.apply(obj)
    condition = {"type": "Ready", "status": "False", "reason": reason, "message": message}
    condition |= {"lastTransitionTime": SINCE, "observedGeneration": live["metadata"]["generation"]}
    site.cluster.set_status(live, live.get("status", {}) | {"conditions": [condition]} | status)


def wait_behind(site, name, dependency):
    message = f"dependency '{site.namespace}/{dependency}' is not ready"
    fail(site, site.kustomization(name, dependsOn=[{"name": dependency}]), "DependencyNotReady", message)


def run(site, *words, **options):
    return site.run(*words, "-n", site.namespace, **options)


def report(site, *words, **options):
    result = run(site, *words, "-o", "json", **options)
    jsonschema.validate(result.report, SCHEMA)
    return result.report


def labels(objects):
    return [f"{own['kind']}/{own['name']}" for own in objects]


@pytest.fixture
def healthy(site):
    site.revision = site.deploy(config_map("settings", site.namespace))
    return site


def test_a_healthy_cluster_is_one_line_that_names_the_context(healthy):
    result = run(healthy, "status")
    assert (result.code, result.stdout) == (0, "all is well with 2 Flux objects; context operator\n")


def test_a_cause_comes_once_with_all_that_waits_behind_it(healthy):
    fail(healthy, healthy.kustomization("infra"), "BuildFailed", BUILD_FAILED)
    wait_behind(healthy, "database", "infra")
    wait_behind(healthy, "shop", "database")
    fail(healthy, healthy.kustomization("lone"), "BuildFailed", "kustomize build failed: something else")

    first, second = report(healthy, "status")["causes"]
    text = run(healthy, "status", cwd="..")

    assert (first["name"], first["since"], first["message"], second["name"]) == ("infra", SINCE, BUILD_FAILED, "lone")
    assert labels(first["waiting"]) == ["Kustomization/database", "Kustomization/shop"]
    assert text.code == 1 and f"kubectl fluxdiff diff ks infra -n {healthy.namespace}" in text.stdout, text


def test_the_last_good_commit_is_not_blamed_for_a_path_that_is_gone(healthy):
    fail(healthy, healthy.kustomization(), "ArtifactFailed", "kustomization path not found: stat apps")

    (cause,) = report(healthy, "status")["causes"]

    assert cause["name"] == "apps" and not cause.get("revision")


def test_a_source_that_cannot_fetch_is_the_cause_although_its_users_are_ready(healthy):
    fail(healthy, healthy.source, "GitOperationFailed", "failed to checkout: authentication required")

    (cause,) = report(healthy, "status")["causes"]

    assert (labels([cause]), labels(cause["waiting"])) == (["GitRepository/fleet"], ["Kustomization/apps"])
    assert "GitRepository" in run(healthy, "get", "ks").stderr


def test_a_health_check_leads_to_the_workload_and_its_warning(site):
    web, apps = deployment("web", site.namespace), site.kustomization(wait=True)
    site.deploy(web, by=apps)
    fail(
        site, apps, "HealthCheckFailed", f"timeout waiting for: [Deployment/{site.namespace}/web status: 'InProgress']"
    )
    about = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d9c7b", "namespace": site.namespace}
    said = {"type": "Warning", "reason": "FailedCreate", "message": "exceeded quota", "lastTimestamp": SINCE}
    site.cluster.apply(manifest("v1", "Event", "web.1", site.namespace, involvedObject=about, **said))

    (workload,) = report(site, "status")["causes"][0]["workloads"]

    assert (workload["name"], workload["events"][0]["message"]) == ("web", "exceeded quota")


def test_it_lists_what_is_suspended_what_lags_and_what_two_owners_apply(healthy):
    settings = config_map("settings", healthy.namespace)
    healthy.cluster.record_applied(healthy.kustomization("rival"), [settings], healthy.revision)
    healthy.cluster.record_applied(healthy.kustomization("paused", suspend=True), [], healthy.revision)
    healthy.cluster.record_applied(healthy.kustomization("slow"), [], f"main@sha1:{'a' * 40}")

    found = report(healthy, "status")

    assert (labels(found["suspended"]), labels(found["lagging"])) == (["Kustomization/paused"], ["Kustomization/slow"])
    assert [labels(fight["objects"]) for fight in found["fights"]] == [["ConfigMap/settings"]]


def test_a_forbidden_kind_is_counted_and_all_is_then_not_well(healthy):
    healthy.grant(["get", "list"], groups=["source.toolkit.fluxcd.io"])

    result = run(healthy, "status", "--context", "viewer")

    assert result.code == 1 and "could not be listed" in result.stdout and "Kustomization" in result.stderr, result


@pytest.mark.parametrize("command", [("status",), ("get", "history"), ("get", "orphans")], ids=" ".join)
def test_a_failing_server_is_an_error_and_no_statement_about_flux(healthy, command):
    with FaultProxy(healthy.cluster) as proxy:
        proxy.on("GET", "/kustomizations", answer(500))
        kubeconfig = proxy.kubeconfig(healthy.folder / "through-proxy")
        result = run(healthy, *command, env={"KUBECONFIG": kubeconfig})

    assert (result.code, result.stdout, "injected fault" in result.stderr) == (2, "", True), result


@pytest.mark.parametrize("context", ["operator", "viewer"])
def test_a_message_hides_a_secret_and_keeps_what_cannot_hold_one(site, context):
    site.cluster.apply(secret("variables", site.namespace, {"WORD": "canary-word"}))
    site.grant(["get", "list"], groups=["source.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io"])
    variables = {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}
    unset = "post build failed for 'web': envsubst error: variable not set (strict mode): \"HOST\""
    fail(site, site.kustomization("unset", postBuild=variables), "BuildFailed", unset)
    echo = "Service/web dry-run failed: spec.type: Unsupported value: canary-word\x1b[2J"
    fail(site, site.kustomization("echo", postBuild=variables), "ReconciliationFailed", echo)

    for words in (["status"], ["status", "-o", "yaml"], ["get", "history"]):
        result = run(site, *words, "--context", context)
        assert not result.shows("canary") and "\x1b" not in result.output, result
        assert words != ["status"] or unset in result.stdout, result


def test_the_requests_do_not_grow_with_the_kustomizations(healthy):
    def requests():
        before = len(healthy.requests())
        assert run(healthy, "status").code == 0
        return len(healthy.requests()) - before

    few = requests()
    for number in range(15):
        healthy.cluster.record_applied(healthy.kustomization(f"app-{number}"), [], healthy.revision)

    assert requests() == few


def test_a_commit_has_landed_once_it_or_a_later_one_is_applied(healthy):
    healthy.edit("apps/configmap-settings.yaml", "blue", "red")
    healthy.commit("Paint it red")
    waiting = run(healthy, "status", "--revision", "HEAD")
    assert waiting.code == 1 and "(Paint it red) has not landed" in waiting.stdout, waiting

    healthy.applied(config_map("settings", healthy.namespace, {"colour": "red"}))

    assert report(healthy, "status", "--revision", "HEAD~1")["revision"]["landed"]


def test_waiting_ends_when_the_commit_lands(healthy):
    revision = healthy.commit()

    def reconcile_after(exchange):
        earlier = exchange.forward()
        healthy.cluster.set_status(healthy.source, flux_records.source_status(revision))
        healthy.cluster.record_applied(healthy.kustomization(), [], revision)
        exchange.reply(*earlier)

    with FaultProxy(healthy.cluster) as proxy:
        proxy.on("GET", "/kustomizations", reconcile_after, times=1)
        kubeconfig = proxy.kubeconfig(healthy.folder / "through-proxy")
        result = run(healthy, "status", "--revision", "HEAD", "--wait", env={"KUBECONFIG": kubeconfig})

    assert result.code == 0 and "waiting for" in result.stderr and "is applied and Ready" in result.stdout, result


def test_waiting_ends_early_on_a_failure_that_flux_will_not_get_past(healthy):
    revision = healthy.commit()
    healthy.cluster.set_status(healthy.source, flux_records.source_status(revision))
    fail(healthy, healthy.kustomization(), "BuildFailed", BUILD_FAILED, lastAttemptedRevision=revision)

    # The harness gives up on a run long before this time-out.
    result = run(healthy, "status", "--revision", "HEAD", "--wait", "--timeout", "1h")

    assert result.code == 1 and BUILD_FAILED in result.stdout and "will not get past" in result.stderr, result


def test_waiting_says_when_its_time_has_run_out(healthy):
    healthy.commit()
    result = run(healthy, "status", "--revision", "HEAD", "--wait", "--timeout", "6s")
    assert result.code == 1 and "--timeout is running out" in result.stderr, result


@pytest.mark.parametrize("is_pushed", [True, False])
def test_a_commit_that_the_clone_lacks_is_a_later_one_only_if_ours_was_merged(healthy, is_pushed):
    healthy.git("update-ref", "refs/remotes/origin/main", "HEAD")
    healthy.git("switch", "--quiet", "--create", "topic")
    healthy.commit()
    if is_pushed:
        healthy.git("update-ref", "refs/remotes/origin/main", "HEAD")
    unfetched = f"main@sha1:{'a' * 40}"
    healthy.cluster.set_status(healthy.source, flux_records.source_status(unfetched))
    healthy.cluster.record_applied(healthy.kustomization(), [], unfetched)

    assert report(healthy, "status", "--revision", "HEAD")["revision"]["landed"] is is_pushed


def test_a_controller_that_is_down_is_a_cause_in_any_namespace(healthy, request):
    stopped = deployment("kustomize-controller", healthy.namespace, replicas=0)
    stopped["metadata"]["labels"] = {"app.kubernetes.io/part-of": "flux"}
    healthy.cluster.apply(stopped)
    request.addfinalizer(lambda: healthy.cluster.delete(stopped))

    assert labels(report(healthy, "status")["causes"]) == ["Deployment/kustomize-controller"]


def test_history_shows_a_return_to_the_same_objects_and_doubts_the_first_revision(healthy):
    def entry(status, first, last, revision):
        times = {"firstReconciled": first, "lastReconciled": last, "lastReconciledDuration": "1s"}
        result = {"lastReconciledStatus": status, "totalReconciliations": 2, "metadata": {"revision": revision}}
        return {"digest": f"sha256:{status}", **times, **result}

    days = [f"2026-01-0{day}T00:00:00Z" for day in (1, 2, 3)]
    broken = entry("BuildFailed", days[1], days[1], healthy.commit("Break it"))
    history = [entry("ReconciliationSucceeded", days[0], days[2], healthy.commit("Revert")), broken]
    fail(healthy, healthy.kustomization(), "BuildFailed", BUILD_FAILED, history=history)

    assert [(item["time"], item["message"]) for item in report(healthy, "get", "history")["items"]] == [
        (days[0], "Revert (or an earlier revision with the same objects)"),
        (days[1], "Break it"),
        (days[2], "Revert"),
    ]


def test_history_is_a_timeline_with_the_subject_of_each_commit(healthy):
    def entry(time, status, revision):
        times = {"firstReconciled": time, "lastReconciled": time, "lastReconciledDuration": "1s"}
        result = {"lastReconciledStatus": status, "totalReconciliations": 1, "metadata": {"revision": revision}}
        return {"digest": f"sha256:{status}", **times, **result}

    history = [
        entry("2026-01-03T00:00:00Z", "BuildFailed", healthy.commit("Break it")),
        entry("2026-01-01T00:00:00Z", "ReconciliationSucceeded", healthy.revision),
    ]
    fail(healthy, healthy.kustomization(), "BuildFailed", BUILD_FAILED, history=history)

    def rows(*flags):
        return [(item["result"], item["message"]) for item in report(healthy, "get", "history", *flags)["items"]]

    assert rows() == [("applied", "Change the fleet"), ("BuildFailed", "Break it")]
    assert rows("--since", "2026-01-02") == [("BuildFailed", "Break it")]


def test_an_orphan_is_what_its_owner_has_dropped_and_not_what_a_controller_made(site):
    ns = site.namespace
    gone = site.kustomization("gone")
    site.deploy(config_map("of-the-gone", ns), by=gone)
    site.cluster.delete(gone)
    site.deploy(config_map("dropped", ns), manifests.service("web", ns))
    site.applied(manifests.service("web", ns))
    inherited = site.cluster.get(manifests.service("web", ns))["metadata"]["labels"]
    site.cluster.apply(config_map("copy", ns, labels=inherited), manager="some-operator")

    found = {item["name"]: item["reason"] for item in report(site, "get", "orphans")["items"]}
    traced = run(site, "trace", "cm/dropped")

    assert found == {
        "dropped": f"Kustomization/{ns}/apps no longer lists it",
        "of-the-gone": f"Kustomization/{ns}/gone is gone",
    }
    assert traced.code == 1 and "orphan" in traced.stdout.lower() and "Managed by Flux" not in traced.stdout, traced


def test_outside_a_checkout_get_lists_what_the_cluster_has(healthy):
    result = run(healthy, "get", "ks", "-o", "tree", "--objects", cwd="..")

    assert result.code == 0 and "error" not in result.stderr and "warning" not in result.stderr, result
    assert "Kustomization" in result.stdout and "ConfigMap" in result.stdout
