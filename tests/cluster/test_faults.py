"""When the cluster, a program or the machine fails: the right answer after a retry, or exit 2 with the cause."""

import contextlib
import os
import signal
import subprocess

import psutil
import pytest

from scripts.testbed.manifests import config_map, deployment, manifest, secret
from tests.support.proxy import FaultProxy, answer, cut_body, gather, go_down, reset, stall, with_query

CANARY = "Zx9-canary-41"
TRUTH = {"ConfigMap/edited": "configured", "ConfigMap/dropped": "deleted", "ConfigMap/added": "created"}


@pytest.fixture
def changed(site):
    """A checkout whose diff is TRUTH."""
    site.deploy(*(config_map(name, site.namespace) for name in ("edited", "dropped", "kept-1", "kept-2", "kept-3")))
    site.edit("apps/configmap-edited.yaml", "blue", "green")
    site.remove("apps/configmap-dropped.yaml")
    site.write("apps/added.yaml", config_map("added", site.namespace))
    return site


@pytest.fixture
def proxy(site, cluster):
    with FaultProxy(cluster) as proxy:
        proxy.kubeconfig(site.kubeconfig, like=site.kubeconfig)
        yield proxy


@contextlib.contextmanager
def installed(cluster, obj):
    """For what would disturb the tests that share the cluster."""
    cluster.apply(obj)
    try:
        yield
    finally:
        cluster.delete(obj)


def diff(site, *arguments, **options):
    """Of this site's Kustomizations alone, so that those of other tests use up no fault."""
    return site.diff("-n", site.namespace, *arguments, **options)


def assert_failed(result, cause):
    """Exit 2 with the cause, and no claim that is false."""
    assert result.code == 2, result
    assert cause in result.output, result
    assert "internal error" not in result.output, result
    for label, entry in result.entries.items() if result.stdout else ():
        assert entry["action"] in ("failed", TRUTH.get(label, "unchanged")), result


def processes_of(repo):
    """Whatever was started with this test's HOME and is still alive."""
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("HOME") == str(repo.home)
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


def assert_no_process_is_left(repo):
    psutil.wait_procs(processes_of(repo), timeout=1)  # One that was just killed may still be on its way out.
    assert not processes_of(repo)


def test_passing_faults_of_every_kind_are_retried(changed, proxy):
    proxy.refuse(times=1)
    rules = [
        proxy.on("GET", "/kustomizations", reset, times=1),
        proxy.on("GET", "/gitrepositories", answer(429, headers={"Retry-After": "1"}), times=1),
        proxy.on("GET", "/configmaps$", cut_body, times=1),
        proxy.on("GET", "/configmaps$", answer(502, body=b"<html>bad gateway</html>"), times=1),
        proxy.on("GET", "/configmaps/added", stall, times=1),
        proxy.on("PATCH", "/edited", answer(500), times=1),
        proxy.on("PATCH", "/edited", answer(503), times=1),
    ]

    result = diff(changed, "--request-timeout=2s")

    assert (result.code, result.actions) == (1, TRUTH), result
    assert all(rule.hits for rule in rules)


@pytest.mark.parametrize(
    ("method", "path", "fault", "cause"),
    [
        ("GET", "", go_down, "connection refused"),
        ("PATCH", "", go_down, "connection refused"),
        ("GET", "/configmaps", reset, "cannot reach the cluster"),
        ("PATCH", "", answer(401), "logged in"),
        ("GET", "/kustomizations", answer(403, "no entry"), "no entry"),
        ("GET", "/configmaps", answer(403, "no entry"), "no entry"),
        ("GET", "/configmaps", answer(429, "slow down", headers={"Retry-After": "3600"}), "slow down"),
        ("GET", "/configmaps", answer(500), "injected fault"),
        ("GET", "^/api/v1$", answer(503), "injected fault"),
        ("PATCH", "", answer(504), "injected fault"),
        ("GET", "/configmaps", answer(200, body=b"<html>sign in</html>"), "is it a Kubernetes API server?"),
        ("GET", "/configmaps", answer(404, body=b"<html>no route</html>"), "a gateway"),
        ("*", "/configmaps", answer(200, body=b"{}"), "has no items"),
    ],
)
def test_a_lasting_fault_is_an_error(changed, proxy, method, path, fault, cause):
    proxy.on(method, path, fault)

    assert_failed(diff(changed), cause)


def test_a_stalled_cluster_times_out(changed, proxy):
    proxy.on("GET", "", stall)

    assert_failed(diff(changed, "--timeout=3s"), "timed out")


def test_lists_are_paged_and_start_again_when_the_token_expires(changed, proxy):
    def is_continued(request):
        return "continue" in request.query

    changed.deploy(config_map("last", changed.namespace), by=changed.kustomization("zoo"))
    changed.remove("zoo/configmap-last.yaml")
    changed.write("zoo/.keep", "")
    expired = proxy.on("GET", "/configmaps$", answer(410, reason="Expired"), times=1, when=is_continued)
    proxy.on("GET", "", with_query(limit=1), when=lambda request: "limit" in request.query)

    result = diff(changed)

    assert result.actions == TRUTH | {"ConfigMap/last": "deleted"}, result
    assert expired.hits
    assert any(map(is_continued, proxy.seen("GET", "/kustomizations$")))


def test_requests_keep_to_the_concurrency_and_share_connections(site, proxy):
    site.deploy(*(config_map(f"map-{number}", site.namespace) for number in range(24)))
    proxy.on("PATCH", "", gather(3), times=3)

    result = diff(site, "--exhaustive", "--concurrency=3")

    assert (result.code, len(proxy.seen("PATCH"))) == (0, 24), result
    assert (proxy.peak_concurrency, proxy.connections) == (3, 3)


def test_an_aggregated_group_that_is_down_fails_its_own_objects_alone(changed, cluster):
    group = f"{changed.namespace}.example.test"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": {"namespace": changed.namespace, "name": "absent"}, "insecureSkipTLSVerify": True}
    changed.write("apps/gauge.yaml", manifest(f"{group}/v1", "Gauge", "edited", changed.namespace))
    inventory = cluster.get(changed.kustomization())["status"]["inventory"]["entries"]
    inventory += [{"id": f"{changed.namespace}_{name}_{group}_Gauge", "v": "v1"} for name in ("edited", "dropped")]
    cluster.set_status(changed.kustomization(), {"inventory": {"entries": inventory}})

    with installed(cluster, manifest("apiregistration.k8s.io/v1", "APIService", f"v1.{group}", spec=spec)):
        result = diff(changed)
        other_trace, own_trace = (changed.run("trace", kind, "edited") for kind in ("cm", "gauge"))

    assert_failed(result, f"{group}/v1 is unavailable")
    assert result.actions == TRUTH | {"Gauge/edited": "failed", "Gauge/dropped": "failed"}
    assert other_trace.code == 0, other_trace
    assert_failed(own_trace, f"{group}/v1 is unavailable")


def test_a_failing_webhook_fails_the_objects_that_it_guards(changed, cluster):
    guarded = {"guarded-by": changed.namespace}
    webhook = {
        "name": "guard.example.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": changed.namespace, "name": "absent"}},
        "objectSelector": {"matchLabels": guarded},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]}],
    }
    changed.write("apps/db.yaml", secret("db", changed.namespace, {"password": CANARY}, labels=guarded))
    kind = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")

    with installed(cluster, manifest(*kind, changed.namespace, webhooks=[webhook])):
        result = diff(changed)

    assert_failed(result, "guard.example.test")
    assert result.actions == TRUTH | {"Secret/db": "failed"}
    assert not result.shows(CANARY)


def test_a_webhook_that_refuses_dry_runs_leaves_a_client_side_comparison(changed, proxy):
    # Injected, because the server no longer accepts a new webhook that has side effects.
    proxy.on("PATCH", "", answer(400, 'admission webhook "old.example.test" does not support dry run'))

    result = diff(changed)

    assert (result.code, result.actions) == (1, TRUTH), result
    assert "refuses dry-runs" in result.output


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'Error: unknown flag: --load-restrictor' >&2; exit 1", "kustomize is too old"),
        ('"$REAL" "$@" | head -n 9; sleep 600 >&- 2>&- & kill -9 $$', "kustomize was killed"),
        ("sleep 600 & sleep 600", "kustomize timed out"),
    ],
    ids=["too old", "killed", "hanging"],
)
def test_a_broken_kustomize_deletes_nothing(changed, script, cause):
    changed.wrap("kustomize", script)

    result = diff(changed, "--timeout=4s")

    assert_failed(result, cause)
    assert "deleted" not in result.stdout
    assert_no_process_is_left(changed)


@pytest.fixture
def splittable(site):
    """Two applications, so that `get images` and `split` have something to print when nothing fails."""
    workloads = {name: deployment(name, site.namespace) for name in ("web", "db")}
    for name, workload in workloads.items():
        site.write(f"apps/{name}/all.yaml", workload)
    site.applied(*workloads.values())
    return site


@pytest.mark.parametrize("command", [("get", "images"), ("split", "ks", "apps"), ("build", "ks", "apps")], ids=" ".join)
def test_half_of_kustomizes_output_is_neither_listed_nor_split(splittable, command):
    splittable.wrap("kustomize", '"$REAL" "$@" | sed "/^---/q"; kill -9 $$')

    result = splittable.run(*command, "-n", splittable.namespace)

    assert (result.code, result.stdout, "kustomize was killed" in result.stderr) == (2, "", True), result


@pytest.mark.parametrize(
    "command", [("get", "ks"), ("split", "ks", "apps"), ("trace", "deploy/web", "--field=spec.replicas")], ids=" ".join
)
def test_a_failing_server_is_an_error_in_the_other_commands_too(splittable, proxy, command):
    proxy.on("GET", "/kustomizations", answer(500))

    result = splittable.run(*command, "-n", splittable.namespace)

    assert (result.code, result.stdout, "injected fault" in result.stderr) == (2, "", True), result


@pytest.fixture
def encrypted(site):
    db = secret("db", site.namespace, {"password": CANARY})
    site.encrypt("apps/db.yaml", db)
    site.applied(db, by=site.kustomization(decryption={"provider": "sops"}))
    site.use_key()
    return site


@pytest.mark.parametrize(
    ("present", "flags", "cause"),
    [
        (["git"], [], "neither kustomize nor kubectl was found"),
        (["kustomize"], [], "git was not found"),
        (["git", "kustomize"], ["--decrypt"], "sops was not found"),
    ],
)
def test_a_missing_program_is_named(encrypted, present, flags, cause):
    encrypted.keep_on_path(*present)

    assert_failed(diff(encrypted, *flags), cause)


@pytest.mark.parametrize(
    ("program", "script", "cause"),
    [
        ("sops", '"$REAL" "$@" | tee /dev/stderr; kill -9 $$', "sops was killed"),
        ("sops", "echo 'flag provided but not defined: -config' >&2; exit 1", "sops is too old"),
        ("git", "kill -9 $$", "git was killed"),
    ],
)
def test_another_broken_program_is_named(encrypted, program, script, cause):
    encrypted.wrap(program, script)

    result = diff(encrypted, "--decrypt")

    assert_failed(result, cause)
    assert not result.shows(CANARY)


def test_a_full_temporary_folder_is_named(changed):
    changed.write("apps/large.yaml", config_map("large", changed.namespace, {"text": "x" * 100_000}))
    changed.program = ["sh", "-c", 'ulimit -f 16; exec "$@"', "-", *changed.program]

    assert_failed(diff(changed, env={"PYTHONDONTWRITEBYTECODE": "1"}), f"temporary folder {changed.tmp}")


def test_an_unusable_temporary_folder_is_not_replaced_by_another(changed):
    assert_failed(diff(changed, env={"TMPDIR": changed.tmp / "absent"}), "set TMPDIR")


@pytest.mark.parametrize(("ending", "program"), [(signal.SIGINT, "kustomize"), (signal.SIGTERM, "sops")])
def test_a_signal_during_decryption_leaves_no_process_and_no_file(encrypted, ending, program):
    site = encrypted
    os.mkfifo(started := site.folder / "started")
    site.wrap(program, f'"$REAL" "$@"; [ "$1" = version ] && exit; sleep 600 & echo > "{started}"; wait')
    output = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)

    with subprocess.Popen([*site.program, "diff", "--decrypt"], cwd=site.root, env=site.env, **output) as run:
        site.call("timeout", "60", "cat", started)
        assert list(site.tmp.iterdir())
        run.send_signal(ending)
        stdout, stderr = run.communicate()

    assert (run.returncode, stdout, stderr.decode()) == (2, b"", f"error: interrupted by {ending.name}\n")
    assert not list(site.tmp.iterdir())
    assert_no_process_is_left(site)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_the_output_is_named(repo):
    repo.write("apps/settings.yaml", config_map("settings"))
    repo.program = ["sh", "-c", 'exec "$@" > /dev/full', "-", *repo.program]

    assert_failed(repo.run("build", "--dry-run", "--path=apps"), "cannot write the output: No space left")
