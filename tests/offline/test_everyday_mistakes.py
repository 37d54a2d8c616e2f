"""Changes that people make by hand and that go wrong: the gate stops each, and says where to look."""

import pytest

from scripts.testbed.manifests import (
    config_map,
    deployment,
    flux_kustomization,
    manifest,
    namespace,
    overlay,
    secret,
    volume_claim,
)
from tests.support.charts import helm_release, settings, write_chart
from tests.support.review import BASE, SOPS, branch_off, changes, messages


def places(result):
    return [(p.get("file"), p.get("line")) for p in result.problems if p["severity"] == "error"]


@pytest.mark.parametrize(("annotations", "code"), [({}, 1), ({"helm.sh/resource-policy": "keep"}, 0)])
def test_a_release_that_moves_may_take_its_claim_along(repo, annotations, code):
    claim = volume_claim("data", "shop")
    claim["metadata"]["annotations"] = annotations
    write_chart(repo, claim)
    repo.write("apps/web.yaml", helm_release(repo))
    for name in ("apps", "other"):
        repo.write(f"{name}/conf.yaml", config_map(name, "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("other"))
    repo.git("mv", "apps/web.yaml", "other")

    result = repo.diff(*BASE, "--fail-on", "data-loss")

    assert (result.code, "along with PersistentVolumeClaim/shop/data" in result.stdout) == (code, bool(code))


@pytest.mark.parametrize(("spec", "code"), [({}, 1), ({"deletionPolicy": "Orphan"}, 0)])
def test_so_may_a_kustomization_that_moves(repo, spec, code):
    repo.write("data/claim.yaml", volume_claim("data", "shop"))
    repo.write("apps/child.yaml", repo.kustomization("data", **spec))
    for name in ("apps", "other"):
        repo.write(f"{name}/conf.yaml", config_map(name, "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("other"))
    repo.git("mv", "apps/child.yaml", "other")

    assert repo.diff(*BASE, "--fail-on", "data-loss").code == code


def test_so_may_one_whose_release_has_the_claim(repo):
    write_chart(repo, volume_claim("data", "shop"))
    repo.write("data/web.yaml", helm_release(repo))
    repo.write("apps/child.yaml", repo.kustomization("data"))
    for name in ("apps", "other"):
        repo.write(f"{name}/conf.yaml", config_map(name, "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("other"))
    repo.git("mv", "apps/child.yaml", "other")

    assert repo.diff(*BASE, "--fail-on", "data-loss").code == 1


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"targetNamespace": "shpo"}, 1),
        ({"storageNamespace": "shpo"}, 1),
        ({"targetNamespace": "shop", "storageNamespace": "shop"}, 0),
        ({"targetNamespace": "new", "storageNamespace": "new", "install": {"createNamespace": True}}, 0),
    ],
)
def test_a_release_needs_its_namespaces(repo, spec, code):
    write_chart(repo, settings(a='"1"'))
    repo.write("apps/namespaces.yaml", namespace("shop"), namespace(repo.namespace))
    branch_off(repo)
    repo.write("apps/web.yaml", helm_release(repo, **spec))

    assert repo.diff(*BASE, "--fail-on", "dangling").code == code


@pytest.mark.parametrize(
    ("port", "probe", "target", "reason"),
    [
        ("web", "http", "web", "a probe names a port that its container lacks"),
        ("web", "web", "http", "it drops a port that Service/web has as a targetPort"),
        ("http", "http", "web", "a targetPort names a port that its pods lack"),
        ("web", "web", "web", None),
        ("web", 80, 80, None),
    ],
)
def test_a_port_is_renamed_in_only_some_places(repo, port, probe, target, reason):
    def write(port, probe, target):
        web = deployment("web", "shop")
        pod = web["spec"]["template"]
        pod["spec"]["containers"][0] |= {"ports": [{"name": port, "containerPort": 80}]}
        pod["spec"]["containers"][0] |= {"readinessProbe": {"httpGet": {"port": probe}}}
        spec = {"selector": pod["metadata"]["labels"], "ports": [{"port": 80, "targetPort": target}]}
        repo.write("apps/web.yaml", web)
        repo.write("other/service.yaml", manifest("v1", "Service", "web", "shop", spec=spec))

    write("http", "http", "http")
    branch_off(repo, repo.kustomization(), repo.kustomization("other"))
    write(port, probe, target)

    reasons = {entry.get("riskReasons", {}).get("outage") for entry in repo.diff(*BASE).entries.values()}

    assert reasons - {None} == {reason} - {None}


def test_a_cluster_folder_is_renamed_under_the_flux_that_syncs_it(repo):
    root = flux_kustomization("flux-system", "flux-system", "flux-system", path="./clusters/old")
    repo.write("clusters/old/flux-system/gotk-sync.yaml", root)
    repo.commit()
    repo.git("switch", "--quiet", "--create", "topic")
    repo.git("mv", "clusters/old", "clusters/new")

    result = repo.diff("--base", "main", "--fail-on", "none")

    assert (result.code, places(result)) == (2, [("clusters/new/flux-system/gotk-sync.yaml", None)])


def test_an_edit_to_a_dependency_is_ignored_while_the_charts_version_stays(repo):
    write_chart(repo, config_map("inner", data={"word": "old"}), name="common")
    dependencies = [{"name": "common", "version": "1.0.0", "repository": "file://../common"}]
    write_chart(repo, settings(colour=".Values.colour"), dependencies=dependencies)
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "blue"}))
    branch_off(repo)
    repo.edit("charts/common/templates/objects.yaml", "old", "new")
    repo.edit("apps/web.yaml", "blue", "red")

    result = repo.diff(*BASE)

    assert result.actions == {"HelmRelease/web": "configured", "ConfigMap/web": "configured"}
    assert "raise the version" in messages(result, "warning")[0]


def test_a_value_of_the_wrong_type_changes_nothing_else(repo):
    web = deployment("web", "shop")
    web["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80}]
    repo.write("apps/web.yaml", web | {"spec": web["spec"] | {"replicas": 2}})
    branch_off(repo)
    repo.edit("apps/web.yaml", "replicas: 2", 'replicas: "2"')

    entry = repo.diff(*BASE).entries["Deployment/web"]

    assert (changes(entry), entry.get("risks", [])) == ({"/spec/replicas": (2, "2")}, [])


HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: conf, namespace: shop}\ndata:\n  first: a\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"  item: ${list[0]}", "is malformed"),
        (b'  port: "${port}"', "in quotes inside the variable's value"),
        (b"  name: caf\xe9", "not UTF-8"),
    ],
)
def test_a_fault_in_a_manifest_is_given_its_line(repo, line, words):
    file = repo.write("apps/conf.yaml", HEAD)
    branch_off(repo, repo.kustomization(postBuild={"substitute": {"port": "80"}}))
    file.write_bytes(HEAD.encode() + line + b"\n")

    result = repo.diff(*BASE)

    assert (places(result), words in result.stderr) == ([("apps/conf.yaml", 6)], True)


def test_an_error_with_no_file_of_its_own_points_at_its_owner(repo):
    write_chart(repo, settings(a='"1"'))
    repo.write("apps/web.yaml", helm_release(repo))
    repo.write("other/conf.yaml", config_map("conf", "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("other"))
    repo.git("mv", "charts/web", "charts/site")
    repo.write("cluster/other.yaml", repo.kustomization("other", components=["../absent"]))

    assert sorted(places(repo.diff(*BASE))) == [("apps/web.yaml", 1), ("cluster/other.yaml", 1)]


def test_a_secret_that_is_encrypted_whole_is_named_where_kustomize_panics(repo):
    repo.write("apps/kustomization.yaml", overlay(namespace="shop"))
    branch_off(repo, repo.kustomization(decryption=SOPS))
    repo.encrypt("apps/secret.yaml", secret("db", None, {"dsn": "x"}), fields=None)
    repo.write("apps/web.yaml", deployment("web", "shop"))
    repo.write("apps/kustomization.yaml", overlay("web.yaml", "secret.yaml", namespace="shop"))

    result = repo.diff(*BASE)

    assert (places(result), "--encrypted-regex" in result.stderr) == ([("apps/secret.yaml", 1)], True)
