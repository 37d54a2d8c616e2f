"""A review that a throwaway API server judges. Each start takes seconds, so one run holds many cases."""

import contextlib
import re
import shutil
import subprocess
import time

import psutil
import pytest
import yaml

from scripts.testbed import manifests
from scripts.testbed.manifests import deployment, manifest
from tests.support.charts import helm_release, write_chart
from tests.support.review import BASE, SOPS, branch_off, messages

SCRATCH = (*BASE, "--scratch-cluster", "auto")
NS = "shop"
ADMISSION = "admissionregistration.k8s.io/v1"


def with_container(name, **fields):
    obj = deployment(name, NS)
    obj["spec"]["template"]["spec"]["containers"][0] |= fields
    return obj


def greedy(name):
    """It asks for more than its limit, which only the server knows to be wrong."""
    return with_container(name, resources={"requests": {"cpu": "2"}, "limits": {"cpu": "1"}})


def range_definition(rule="self.min <= self.max"):
    crd = manifests.custom_resource_definition("Range", "example.test")
    spec = {"type": "object", "properties": {"min": {"type": "integer"}, "max": {"type": "integer"}}}
    spec["x-kubernetes-validations"] = [{"rule": rule, "message": "the range is wrong"}]
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {"type": "object", "properties": {"spec": spec}}
    return crd


def a_range(name, least, most):
    return manifest("example.test/v1", "Range", name, NS, spec={"min": least, "max": most})


def replica_policy(most):
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments"]}
    validation = {"expression": f"object.spec.replicas <= {most}", "message": "too many replicas"}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    binding = {"policyName": "replicas", "validationActions": ["Deny"]}
    return (
        manifest(ADMISSION, "ValidatingAdmissionPolicy", "replicas", spec=spec),
        manifest(ADMISSION, "ValidatingAdmissionPolicyBinding", "replicas", spec=binding),
    )


def errors_by_file(result):
    return {p.get("file"): p["message"] for p in result.problems if p["severity"] == "error"}


@pytest.fixture
def changed(repo):
    """A branch with one fault that the built-in checks miss."""
    repo.write("apps/web.yaml", manifests.namespace(NS), deployment("web", NS))
    branch_off(repo)
    repo.write("apps/web.yaml", manifests.namespace(NS), greedy("web"))
    return repo


def test_the_server_refuses_what_the_built_in_checks_let_through(repo):
    strict = manifests.namespace(NS, labels={"pod-security.kubernetes.io/warn": "baseline"})
    repo.write("rules/all.yaml", strict, range_definition(), *replica_policy(5))
    repo.write("apps/was-wrong.yaml", greedy("was-wrong"))
    repo.write("apps/release.yaml", helm_release(repo, targetNamespace=NS, values={"cpu": "1"}))
    of_chart = with_container("of-chart", resources={"requests": {"cpu": "{{ .Values.cpu }}"}, "limits": {"cpu": "1"}})
    write_chart(repo, yaml.safe_dump(of_chart))
    branch_off(repo, repo.kustomization("rules"), repo.kustomization())
    repo.edit("apps/was-wrong.yaml", "app:1", "app:1.1")
    repo.edit("apps/release.yaml", "cpu: '1'", "cpu: '3'")
    repo.write("apps/greedy.yaml", greedy("greedy"))
    repo.write("apps/range.yaml", a_range("backwards", 2, 1))
    repo.write("apps/many.yaml", deployment("many", NS, replicas=9))
    repo.write("apps/sound.yaml", deployment("sound", NS), a_range("sound", 1, 2))
    repo.write("apps/privileged.yaml", with_container("privileged", securityContext={"privileged": True}))

    result, built_in = repo.diff(*SCRATCH), repo.diff(*BASE)

    errors = errors_by_file(result)
    assert (result.code, len(errors), errors_by_file(built_in)) == (2, 4, {}), result
    assert "must be less than or equal to cpu limit" in errors["apps/greedy.yaml"]
    assert "the range is wrong" in errors["apps/range.yaml"]
    assert "too many replicas" in errors["apps/many.yaml"]
    assert any("of-chart" in message for message in errors.values())
    assert any("privileged" in text and "PodSecurity" in text for text in messages(result, "warning"))
    assert [own.report["judge"]["name"] for own in (result, built_in)] == ["scratchCluster", "builtIn"]


def test_a_changed_rule_judges_the_objects_that_the_change_leaves_alone(repo):
    repo.write("rules/all.yaml", manifests.namespace(NS), range_definition(), *replica_policy(5))
    repo.write("apps/web.yaml", deployment("web", NS, replicas=3))
    repo.write("apps/small.yaml", deployment("small", NS))
    branch_off(repo, repo.kustomization("rules"), repo.kustomization())
    repo.write("rules/all.yaml", manifests.namespace(NS), range_definition(), *replica_policy(2))

    errors = errors_by_file(repo.diff(*SCRATCH))

    assert list(errors) == ["apps/web.yaml"] and "too many replicas" in errors["apps/web.yaml"]


def test_an_unknown_or_secret_value_is_never_refused_and_never_stored(repo):
    variables = {"substituteFrom": [{"kind": "Secret", "name": name} for name in ("made-by-hand", "variables")]}
    repo.encrypt("cluster/variables.yaml", manifests.secret("variables", repo.namespace, {"WORD": "canary-variable"}))
    repo.write("apps/web.yaml", manifests.namespace(NS), with_container("web", args=["${WORD}"]))
    repo.write("apps/unknown.yaml", with_container("unknown", resources={"limits": {"cpu": "${CPU}"}}))
    repo.encrypt("apps/login.yaml", manifests.secret("login", NS, {"password": "canary-old"}))
    branch_off(repo, repo.kustomization(decryption=SOPS, postBuild=variables))
    for name in ("web", "unknown"):
        repo.edit(f"apps/{name}.yaml", "app:1", "app:1.1")
    repo.encrypt("apps/login.yaml", manifests.secret("login", NS, {"password": "canary-new", "more": "canary-more"}))
    repo.use_key()
    kept = repo.folder / "etcd"
    repo.wrap("etcd", f'exec "$REAL" "$@" --data-dir={kept} --unsafe-no-fsync=false')

    result = repo.diff(*SCRATCH, "--decrypt")
    stored = b"".join(file.read_bytes() for file in kept.rglob("*") if file.is_file())

    assert (result.code, messages(result, "error"), result.shows("canary")) == (1, [], False), result
    assert {b"/registry/deployments/shop/web", b"/registry/secrets/shop/login"} <= set(
        re.findall(rb"/registry/\w+/shop/[a-z]+", stored)
    )
    assert b"canary" not in stored and manifests.encoded("canary").encode() not in stored


def test_it_is_started_once_for_all_clusters_and_emulates_their_version(changed):
    shutil.copytree(changed.root / "cluster", changed.root / "other")
    calls = changed.spy_on("kube-apiserver")

    result = changed.run("diff", *SCRATCH, "--cluster-path", "other", "--kube-version", "1.33")

    (start,) = (call for call in calls() if call != "--help")
    assert "--emulated-version=1.33" in start
    assert (result.code, "judged by a scratch API server 1.33," in result.stdout) == (2, True), result


def test_it_is_not_started_for_a_change_that_does_not_need_it(repo):
    repo.write("apps/all.yaml", deployment("web", NS), manifests.config_map("settings", NS))
    branch_off(repo)
    repo.edit("apps/all.yaml", "blue", "red")
    calls = repo.spy_on("etcd")

    result = repo.run("diff", *SCRATCH)

    assert (result.code, calls(), "judged by the built-in checks" in result.stdout) == (1, [], True), result


def test_if_it_does_not_start_the_built_in_checks_judge_unless_it_is_required(changed):
    changed.wrap("etcd", "exit 3")

    usual, required = changed.run("diff", *SCRATCH), changed.run("diff", *BASE, "--scratch-cluster", "always")

    assert usual.code == 1 and "the scratch cluster failed" in usual.stderr, usual
    assert "judged by the built-in checks" in usual.stdout
    assert required.code == 2 and "the scratch cluster failed" in required.stderr, required


def test_the_programs_are_also_found_where_setup_envtest_keeps_them(changed):
    store = changed.home / ".local/share/kubebuilder-envtest/k8s/1.34.1-linux-amd64"
    store.mkdir(parents=True)
    changed.keep_on_path("git", "kustomize")
    assert "needs etcd and kube-apiserver" in changed.run("diff", *BASE, "--scratch-cluster", "always").stderr

    for program in ("etcd", "kube-apiserver"):
        (store / program).symlink_to(shutil.which(program))

    assert str(store / "kube-apiserver") in changed.run("version").stdout


def test_it_listens_only_on_loopback_and_ends_with_a_run_that_is_killed(changed):
    with subprocess.Popen([*changed.program, "diff", *SCRATCH], cwd=changed.root, env=changed.env) as run:
        addresses = []
        while not addresses:
            assert run.poll() is None, "the server never listened"
            time.sleep(0.02)
            with contextlib.suppress(psutil.NoSuchProcess):
                servers = [p for p in psutil.Process(run.pid).children(recursive=True) if is_server(p)]
                addresses = [own.laddr.ip for p in servers for own in p.net_connections() if own.status == "LISTEN"]
        run.kill()

    assert (len(servers), set(addresses)) == (2, {"127.0.0.1"})
    psutil.wait_procs(servers, timeout=30)
    assert not list(filter(is_server, servers))


def is_server(process):
    try:
        return process.name() in ("etcd", "kube-apiserver") and process.cmdline()[1:] not in ([], ["--help"])
    except psutil.NoSuchProcess:
        return False
