"""Where charts come from, and the values and post-renderers that they are rendered with."""

import hashlib
import json
import shutil
import subprocess

import pytest

from scripts.testbed.manifests import config_map, secret
from tests.support.charts import (
    SETTINGS,
    ChartServer,
    flux_source,
    helm_release,
    oci_registry,
    package,
    settings,
    use_helm,
    write_chart,
)
from tests.support.review import branch_off

VERSION = settings(version=".Chart.Version")


@pytest.fixture(params=["helm 3", "helm 4"])
def each_helm(request, repo, helm_3):
    if request.param == "helm 3":
        use_helm(repo, helm_3)
    return helm_3 if request.param == "helm 3" else "helm"


@pytest.fixture
def server(tmp_path):
    with ChartServer(tmp_path / "served") as running:
        yield running


def build(repo, *arguments):
    return repo.run("build", "--dry-run", "--cluster-path", "cluster", "--helm", *arguments)


def versions(result):
    return {o["metadata"]["name"]: o["data"]["version"] for o in result.documents if o["kind"] == "ConfigMap"}


def from_repository(repo, name, version):
    return helm_release(repo, name, chart="web", source=("HelmRepository", "charts"), options={"version": version})


@pytest.mark.usefixtures("each_helm")
def test_a_chart_in_the_checkout_gets_its_dependencies_and_values_files(repo, server):
    for version in ("1.0.0", "1.4.0"):
        package(repo, server.folder, version, VERSION.replace(".Release.Name", ".Chart.Name"), name="cache")
    write_chart(repo, VERSION.replace(".Release.Name", ".Chart.Name"), name="sibling", version="0.3.0")
    dependencies = [
        {"name": "sibling", "version": "0.3.0", "repository": "file://../sibling"},
        {"name": "cache", "version": "~1.4", "repository": server.url},
        {"name": "cache", "version": "1.0.0", "repository": server.url, "alias": "old-cache"},
    ]
    template = settings(version='printf "%s-%s" .Values.a .Values.b')
    write_chart(repo, template, values={"a": "default", "b": "default"}, dependencies=dependencies)
    repo.write("staging.yaml", {"b": "staging"})
    options = {"valuesFiles": ["./charts/web/values.yaml", "./staging.yaml"]}
    repo.write("apps/web.yaml", helm_release(repo, options=options))
    branch_off(repo)

    result = build(repo)

    assert versions(result) == {"web": "default-staging", "sibling": "0.3.0", "cache": "1.4.0", "old-cache": "1.0.0"}


@pytest.mark.usefixtures("each_helm")
def test_an_http_repository_serves_versions_and_ranges_and_a_missing_chart_fails_alone(repo, server):
    for version in ("1.0.0", "1.2.0", "2.0.0", "3.0.0-rc.1"):
        package(repo, server.folder, version, VERSION)
    wanted = {"exact": "1.0.0", "ranged": ">=1.0.0 <2.0.0", "any": "", "early": ">=1.0.0-0", "absent": "9.9.9"}
    releases = [from_repository(repo, name, version) for name, version in wanted.items()]
    repo.write("apps/all.yaml", flux_source(repo, "HelmRepository", "charts", url=server.url), *releases)
    branch_off(repo)

    result = build(repo)

    assert versions(result) == {"exact": "1.0.0", "ranged": "1.2.0", "any": "2.0.0", "early": "3.0.0-rc.1"}
    assert result.code == 2
    assert result.stderr.count("error:") == 1
    assert "HelmRelease/flux-system/absent" in result.stderr


def test_a_private_repository_takes_the_users_own_credentials(repo, server, each_helm):
    package(repo, server.folder, "1.0.0", VERSION)
    server.login = "reader:canary-password"
    source = flux_source(repo, "HelmRepository", "charts", url=f"{server.url}/")
    repo.write("apps/all.yaml", source, from_repository(repo, "web", "1.x"))
    branch_off(repo)

    refused = build(repo)
    repo.call(each_helm, "repo", "add", "team", server.url, "--username=reader", "--password=canary-password")
    admitted = build(repo, "--verbose")

    assert refused.code == 2
    assert "401" in refused.stderr
    assert versions(admitted) == {"web": "1.0.0"}
    assert not admitted.shows("canary-password")


@pytest.mark.usefixtures("each_helm")
def test_a_repository_that_the_user_has_added_does_not_hinder_another(repo, server, tmp_path):
    package(repo, server.folder, "1.0.0", VERSION)
    with ChartServer(tmp_path / "other") as other:
        package(repo, other.folder, "9.0.0", VERSION)
        repo.call("helm", "repo", "add", "other", other.url)
    source = flux_source(repo, "HelmRepository", "charts", url=server.url)
    repo.write("apps/all.yaml", source, from_repository(repo, "web", "1.0.0"))
    branch_off(repo)

    assert versions(build(repo)) == {"web": "1.0.0"}


@pytest.mark.parametrize(
    ("wanted", "complaint"),
    [("1.0.0", "has the version 2.0, and Flux refuses it"), ("", "is not a range"), ("^2.0.0", None)],
)
def test_a_local_dependency_must_be_in_its_range(repo, wanted, complaint):
    write_chart(repo, name="lib", version="2.0")
    write_chart(repo, VERSION, dependencies=[{"name": "lib", "version": wanted, "repository": "file://../lib"}])
    repo.write("apps/web.yaml", helm_release(repo))
    branch_off(repo)

    result = build(repo)

    assert result.code == (2 if complaint else 0)
    assert not complaint or (complaint in result.stderr and "charts/web/Chart.yaml" in result.stderr)


@pytest.mark.parametrize("said", ["v3.12.3+g3a31588", "Client: v2.17.0+ga690bad"])
def test_too_old_a_helm_is_told_the_oldest_that_works(repo, said):
    write_chart(repo, VERSION)
    repo.write("apps/web.yaml", helm_release(repo))
    branch_off(repo)
    repo.wrap("helm", f'echo "{said}"')

    result = build(repo)

    assert (result.code, "is too old; install 3.13 or later" in result.stderr) == (2, True)


def test_a_fixed_version_is_cached_and_a_damaged_entry_is_fetched_again(repo, server):
    package(repo, server.folder, "1.0.0", VERSION)
    source = flux_source(repo, "HelmRepository", "charts", url=server.url)
    repo.write("apps/all.yaml", source, from_repository(repo, "a", "1.0.0"), from_repository(repo, "b", "1.0.0"))
    branch_off(repo)

    def downloads():
        server.paths.clear()
        assert versions(build(repo)) == {"a": "1.0.0", "b": "1.0.0"}
        return server.paths.count("/web-1.0.0.tgz")

    assert [downloads(), downloads()] == [1, 0]
    (entry,) = (repo.home / ".cache/kubectl-fluxdiff/charts").iterdir()
    entry.write_bytes(entry.read_bytes()[:50])
    assert downloads() == 1


@pytest.mark.usefixtures("each_helm")
def test_an_oci_registry_serves_every_kind_of_reference(repo, registry_program, tmp_path):
    def oci_repository(name, **reference):
        source = flux_source(repo, "OCIRepository", name, url=f"{url}/web", insecure=True, ref=reference)
        return source, helm_release(repo, name, chartRef={"kind": "OCIRepository", "name": name})

    with oci_registry(registry_program, tmp_path) as url:
        digests = {}
        for version in ("1.0.0", "1.2.0", "2.0.0"):
            archive = package(repo, tmp_path / "archives", version, VERSION)
            push = [shutil.which("helm"), "push", "--plain-http", archive, url]
            done = subprocess.run(push, env=repo.env, capture_output=True, text=True, check=True)
            digests[version] = (done.stdout + done.stderr).partition("Digest: ")[2].split()[0]
        source_ref = {"kind": "HelmRepository", "name": "charts"}
        repo.write(
            "apps/all.yaml",
            flux_source(repo, "HelmRepository", "charts", type="oci", url=url, insecure=True),
            from_repository(repo, "repository", "1.x"),
            flux_source(repo, "HelmChart", "shared", chart="web", version="2.0.0", sourceRef=source_ref),
            helm_release(repo, "helm-chart", chartRef={"kind": "HelmChart", "name": "shared"}),
            *oci_repository("tag", tag="1.0.0"),
            *oci_repository("semver", semver="<2.0.0"),
            *oci_repository("digest", digest=digests["2.0.0"], tag="1.0.0"),
            *oci_repository("latest"),
        )
        branch_off(repo)
        result = build(repo)

    assert result.stderr.count("error:") == 1
    assert "cannot read the tag latest" in result.stderr
    with_digest = {version: f"{version}+{digest.removeprefix('sha256:')[:12]}" for version, digest in digests.items()}
    assert versions(result) == {
        "repository": "1.2.0",
        "helm-chart": "2.0.0",
        "semver": with_digest["1.2.0"],
        "digest": with_digest["2.0.0"],
        "tag": with_digest["1.0.0"],
    }


def test_values_merge_in_the_controllers_order(repo):
    write_chart(repo, settings(values=".Values | toJson"))
    data = {
        "values.yaml": "first: a\nboth: a\ninline: a\nlist: [1, 2]\n",
        "second": "both: b\nlist: [3]\n",
        "number": "7",
        "quoted": "'7'",
        "commas": "x,y",
    }
    references = [
        {},
        {"valuesKey": "second"},
        {"valuesKey": "number", "targetPath": "set.items[1].n"},
        {"valuesKey": "quoted", "targetPath": r"set.a\.b"},
        {"valuesKey": "commas", "targetPath": "set.literal", "literal": True},
        {"valuesKey": "absent", "optional": True},
    ]
    values_from = [{"kind": "ConfigMap", "name": "values", **reference} for reference in references]
    release = helm_release(repo, valuesFrom=values_from, values={"inline": "wins"})
    repo.write("apps/all.yaml", config_map("values", repo.namespace, data), release)
    branch_off(repo)

    assert json.loads(build(repo).objects["ConfigMap/web"]["data"]["values"]) == {
        "first": "a",
        "both": "b",
        "inline": "wins",
        "list": [3],
        "set": {"items": [None, {"n": 7}], "a.b": "7", "literal": "x,y"},
    }


def test_names_post_renderers_and_labels_are_the_controllers(repo):
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: app, image: app:1}]}\n"
    access = "apiVersion: example.test/v1\nkind: AccessList\nmetadata: {name: admins}\n"
    write_chart(repo, settings(namespace=".Release.Namespace"), pod, access)
    patch = {"target": {"kind": "Pod"}, "patch": "- {op: replace, path: /spec/containers/0/image, value: 'other:1'}"}
    renderers = [{"kustomize": {"patches": [patch]}}, {"kustomize": {"images": [{"name": "other", "newTag": "2"}]}}]
    common = {"labels": {"team": "shop", "helm.toolkit.fluxcd.io/name": "loses"}}
    name = "n" * 50
    release = helm_release(repo, name, targetNamespace="shop", postRenderers=renderers, commonMetadata=common)
    repo.write("apps/web.yaml", release)
    branch_off(repo)

    objects = build(repo).objects

    shortened = f"shop-{name}"[:40] + "-" + hashlib.sha256(f"shop-{name}".encode()).hexdigest()[:12]
    assert objects[f"ConfigMap/{shortened}"]["data"] == {"namespace": "shop"}
    assert objects["Pod/p"]["spec"]["containers"][0]["image"] == "other:2"
    assert objects["AccessList/admins"]["metadata"]["labels"] == {
        "team": "shop",
        "helm.toolkit.fluxcd.io/name": name,
        "helm.toolkit.fluxcd.io/namespace": repo.namespace,
    }


def test_build_hides_secret_values_unless_asked_and_says_what_it_leaves_out(repo):
    unnamed = SETTINGS.replace(".Release.Name", "randAlpha 8 | lower")
    write_chart(repo, settings(token=".Values.token | b64enc", url='print "db://" .Values.token "@host"'), unnamed)
    release = helm_release(repo, valuesFrom=[{"kind": "Secret", "name": "values"}])
    repo.encrypt("apps/values.yaml", secret("values", repo.namespace, {"values.yaml": "token: canary-token"}))
    repo.write("apps/web.yaml", release)
    branch_off(repo, repo.kustomization(decryption={"provider": "sops"}))
    repo.use_key()

    hidden, shown = build(repo, "--decrypt"), build(repo, "--decrypt", "--show-secrets")

    assert hidden.objects["ConfigMap/web"]["data"] == {"token": "***", "url": "db://***@host"}
    assert not hidden.shows("canary-token")
    assert "a ConfigMap is left out" in hidden.stderr
    assert shown.objects["ConfigMap/web"]["data"]["url"] == "db://canary-token@host"
