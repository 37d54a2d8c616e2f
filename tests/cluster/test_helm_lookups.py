"""What a chart learns of a real cluster and of its deployed release, with the real helm 3 and 4."""

import http.client
import subprocess
from urllib.parse import urlencode, urlsplit

import pytest
import yaml

from kubectl_fluxdiff.adapters.helm_storage import deployed_release
from kubectl_fluxdiff.adapters.lookup_server import lookup_server
from scripts.testbed.manifests import config_map, manifest, secret
from tests.support.charts import flux_source, helm_install, helm_release, settings, use_helm, write_chart

RELEASE_FILE = "apps/helmrelease-web.yaml"
PASSWORD = '(lookup "v1" "Secret" .Release.Namespace "login").data.password | b64dec'


@pytest.fixture(params=["helm 3", "helm 4"])
def each_helm(request, site, helm_3):
    if request.param == "helm 3":
        use_helm(site, helm_3)


def build(site, *arguments, **options):
    return site.run("build", "ks", "apps", "--helm", *arguments, **options)


def data(result):
    assert "ConfigMap/web" in result.objects, result.stderr
    return result.objects["ConfigMap/web"]["data"]


@pytest.mark.usefixtures("each_helm")
def test_a_chart_sees_the_next_revision_and_exactly_the_clusters_apis(site):
    template = settings(
        revision=".Release.Revision",
        upgrade=".Release.IsUpgrade",
        install=".Release.IsInstall",
        kubernetes='print .Capabilities.KubeVersion.Version " " .Capabilities.KubeVersion.Minor',
        served='.Capabilities.APIVersions.Has "batch/v1/CronJob"',
        removed='.Capabilities.APIVersions.Has "policy/v1beta1"',
    )
    helm_install(site, "web", write_chart(site, template), {"colour": "blue"})
    site.deploy(helm_release(site, values={"colour": "blue"}))
    deployed = site.cluster.get(config_map("web", site.namespace))["data"]
    idle = build(site)
    site.edit(RELEASE_FILE, "blue", "red")

    assert data(idle) == deployed
    assert data(build(site)) == deployed | {"revision": "2", "upgrade": "true", "install": "false"}


@pytest.mark.usefixtures("each_helm")
def test_lookup_reads_the_cluster_and_what_comes_from_a_secret_is_hidden(site):
    site.cluster.apply(config_map("facts", site.namespace, {"zone": "east"}))
    login = secret("login", site.namespace, {"password": "canary-password"})
    login["metadata"]["annotations"] = {"copy": "canary-copy"}
    site.cluster.apply(login)
    template = settings(
        zone='(lookup "v1" "ConfigMap" .Release.Namespace "facts").data.zone',
        absent=f'lookup "v1" "ConfigMap" .Release.Namespace ({PASSWORD}) | len',
        scoped='(lookup "v1" "Namespace" "" .Release.Namespace).kind',
        encoded=f"{PASSWORD} | b32enc",
        listed='(first (lookup "v1" "Secret" .Release.Namespace "").items).metadata.annotations.copy',
    )
    write_chart(site, template)
    site.deploy(helm_release(site))

    hidden, shown = build(site, "--verbose"), build(site, "--show-secrets")

    assert data(hidden) == {"zone": "east", "absent": "0", "scoped": "Namespace", "encoded": "***", "listed": "***"}
    assert "canary" not in hidden.output
    assert data(shown)["encoded"].startswith("MNQW4YLS")


@pytest.mark.parametrize(
    "body",
    [
        "{{ fail ($password | b32enc) }}",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ $password | b32enc }} }\n"
        "data: { {{ $password | b32enc }}: a}",
    ],
    ids=["error", "name and key"],
)
def test_what_only_the_real_secret_brings_about_is_hidden(site, body):
    site.cluster.apply(secret("login", site.namespace, {"password": "canary-password"}))
    write_chart(site, f'{{{{ $password := {PASSWORD} }}}}{{{{ if hasPrefix "c" $password }}}}\n{body}\n{{{{ end }}}}')
    site.deploy(helm_release(site))

    result = build(site)

    assert "fails on a secret value" in result.stderr or "ConfigMap/***" in result.objects
    assert "MNQW4YLS" not in result.output


def test_a_lookup_that_is_forbidden_is_an_error_and_not_an_absent_secret(site):
    write_chart(site, settings(password=PASSWORD))
    site.deploy(helm_release(site))
    site.grant(["get", "list"], groups=[f"{name}.toolkit.fluxcd.io" for name in ("kustomize", "source", "helm")])

    result = build(site, "--context", "viewer")

    assert result.code == 2
    assert 'secrets "login" is forbidden' in result.stderr


def test_helm_gets_no_credentials_and_writes_no_looked_up_value(site):
    seen = site.folder / "seen"
    record = f'{{ env; cat "$KUBECONFIG"; grep -rah . "$TMPDIR"; }} >> {seen} 2>&1'
    site.wrap("helm", f'"$REAL" "$@"; code=$?\n{record}\nexit $code')
    site.cluster.apply(secret("login", site.namespace, {"password": "canary-password"}))
    write_chart(site, settings(password=PASSWORD))
    site.deploy(helm_release(site))
    token = yaml.safe_load(site.kubeconfig.read_text())["users"][0]["user"]["token"]

    result = build(site, "--show-secrets", env={"HELM_KUBETOKEN": token})

    assert data(result) == {"password": "canary-password"}
    text = seen.read_text(errors="replace")
    assert "HELM_KUBEAPISERVER=http://127.0.0.1" in text
    assert [leak for leak in (token, "canary-password", "Y2FuYXJ5") if leak in text] == []


@pytest.mark.parametrize(
    ("method", "knows_path", "status"),
    [("GET", True, 200), ("GET", False, 403), *((verb, True, 501) for verb in ("POST", "PUT", "PATCH", "DELETE"))],
)
def test_the_lookup_server_answers_only_reads_from_its_own_helm(method, knows_path, status):
    class EmptyCluster:
        def version(self):
            return "v1.34.0"

        def resources(self):
            return [], []

    with lookup_server(EmptyCluster(), (), lambda found: found) as url:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        connection.request(method, urlsplit(url).path * knows_path + "/version")
        assert connection.getresponse().status == status


@pytest.mark.usefixtures("each_helm")
def test_an_object_whose_crd_is_yet_to_come_is_rendered(site):
    write_chart(site, manifest("coming.test/v1", "Widget", "one"), manifest("coming.test/v1", "Gadget", "two"))
    site.deploy(helm_release(site))

    assert {"Widget/one", "Gadget/two"} <= build(site).objects.keys()


def test_preserved_values_are_those_of_helms_own_upgrade(site):
    template = settings(**{key: f".Values.{key}" for key in ("kept", "nulled", "replaced", "default", "added")})
    old = {"kept": "old", "nulled": "old", "replaced": "old"}
    helm_install(site, "web", write_chart(site, template, values={"default": "old"}), old)
    site.deploy(helm_release(site, values=old))
    new = {"nulled": None, "replaced": "new"}
    chart = write_chart(site, template, version="1.1.0", values={"default": "new", "added": "new"})
    site.write(RELEASE_FILE, helm_release(site, values=new, upgrade={"preserveValues": True}))

    predicted, hidden = data(build(site, "--show-secrets")), data(build(site))

    flags = ["--reuse-values", "--set=nulled=null,replaced=new", "--kubeconfig", site.cluster.harness_kubeconfig()]
    site.call("helm", "upgrade", "web", chart, "-n", site.namespace, *flags)
    assert {key: value or "" for key, value in predicted.items()} == site.cluster.get(
        config_map("web", site.namespace)
    )["data"]
    assert (hidden["kept"], hidden["replaced"]) == ("***", "new")


def test_an_upgrade_uses_the_deployed_chart_while_its_version_stays(site):
    chart = write_chart(site, settings(colour=".Values.colour", size=".Values.size"), values={"size": "small"})
    helm_install(site, "web", chart, {"colour": "blue"})
    site.deploy(helm_release(site, values={"colour": "blue"}))
    write_chart(site, settings(edited='"yes"'), values={"size": "large"})
    site.edit(RELEASE_FILE, "blue", "red")

    result = build(site)

    assert data(result) == {"colour": "red", "size": "small"}
    assert "Flux ignores edits" in result.stderr


def test_the_generation_in_a_version_rises_with_the_helm_charts_spec(site):
    write_chart(site, settings(version=".Chart.Version"))
    release = helm_release(site, options={"valuesFiles": ["charts/web/values.yaml"]})
    spec = release["spec"]["chart"]["spec"]
    for interval in ("5m", "1m0s"):
        site.cluster.apply(flux_source(site, "HelmChart", f"{site.namespace}-web", **spec, interval=interval))
    site.deploy(release)
    before = data(build(site))
    site.edit(RELEASE_FILE, "interval: 1m", "interval: 2m")

    assert (before, data(build(site))) == ({"version": "1.0.0+2"}, {"version": "1.0.0+3"})


def test_helms_records_give_the_deployed_revision_and_the_latest_status(site):
    class Records:
        def resource(self, kind):
            return kind

        def select(self, _, namespace, labels):
            path = f"/api/v1/namespaces/{namespace}/secrets?{urlencode({'labelSelector': labels})}"
            return dict(enumerate(site.cluster.request("GET", path)["items"]))

    def helm(*arguments):
        flags = ["-n", site.namespace, "--kubeconfig", site.cluster.harness_kubeconfig()]
        subprocess.run(["helm", *arguments, *flags], env=site.env, capture_output=True)
        return deployed_release(Records(), site.namespace, "web")

    hook = config_map("cleanup", annotations={"helm.sh/hook": "post-rollback"})
    chart = write_chart(site, config_map("web", data={"{{ .Values.key }}": "a"}), hook, values={"key": "valid"})
    helm("install", "web", chart)
    helm("upgrade", "web", chart)
    failed = helm("upgrade", "web", chart, "--set=key=not valid")

    assert (failed.revision, failed.latest_revision, failed.status, failed.server_side) == (2, 3, "failed", True)
    assert ["name: cleanup" in text for text in failed.hooks] == [True]
    assert failed.templates == {"templates/objects.yaml": (chart / "templates/objects.yaml").read_text()}
    assert failed.default_values == {"key": "valid"}
    assert helm("uninstall", "web", "--keep-history") is None
