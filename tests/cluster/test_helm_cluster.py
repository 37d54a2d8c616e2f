"""`diff --helm` against releases that the real helm installed."""

from pathlib import Path

import pytest

from scripts.testbed.manifests import config_map, manifest, secret
from tests.support.charts import helm_install, helm_release, settings, use_helm, write_chart
from tests.support.result import load_documents
from tests.support.review import SOPS, changes

FROM_SECRET = [{"kind": "Secret", "name": "values"}]
RELEASE_FILE = "apps/helmrelease-web.yaml"


def helm_diff(site, *arguments):
    return site.diff("ks", "apps", "--helm", *arguments)


@pytest.mark.parametrize("major", [3, 4])
def test_a_deployed_release_is_compared_with_the_clusters_own_version_and_apis(site, helm_3, major):
    if major == 3:
        use_helm(site, helm_3)
    template = settings(
        colour=".Values.colour",
        kubernetes=".Capabilities.KubeVersion.Version",
        flux='.Capabilities.APIVersions.Has "helm.toolkit.fluxcd.io/v2/HelmRelease"',
        password="randAlphaNum 16",
    )
    first = settings(first=".Release.IsInstall").replace("{{ .Release.Name }}", "first")
    hook = config_map("hook", annotations={"helm.sh/hook": "pre-install"})
    chart = write_chart(site, template, first, hook)
    helm_install(site, "web", chart, {"colour": "blue"})
    site.deploy(helm_release(site, values={"colour": "blue"}))
    idle = helm_diff(site)
    site.edit(RELEASE_FILE, "blue", "red")
    write_chart(site, template, version="1.1.0")
    upgraded = helm_diff(site)

    assert (idle.code, idle.actions) == (0, {})
    assert upgraded.actions == {
        "HelmRelease/web": "configured",
        "ConfigMap/web": "configured",
        "ConfigMap/first": "deleted",
    }
    assert changes(upgraded.entries["ConfigMap/web"]) == {"/data/colour": ("blue", "red")}


def test_the_revision_that_flux_appends_to_a_version_is_no_change(site):
    template = settings(version=".Chart.Version")
    helm_install(site, "web", write_chart(site, template, version="1.0.0+0123456789ab"), {})
    write_chart(site, template)
    site.deploy(helm_release(site, options={"reconcileStrategy": "Revision"}))

    result = helm_diff(site)

    assert (result.code, result.entries["ConfigMap/web"]["action"]) == (0, "unchanged")


def test_a_deleted_release_takes_its_objects_along(site):
    helm_install(site, "web", write_chart(site, settings(colour='"blue"')), {})
    site.deploy(helm_release(site), config_map("other", site.namespace))
    site.remove(RELEASE_FILE)

    assert helm_diff(site).actions == {"HelmRelease/web": "deleted", "ConfigMap/web": "deleted"}


def test_a_release_in_another_cluster_is_not_taken_for_a_first_install(site):
    write_chart(site, settings(colour='"blue"'))
    site.deploy(helm_release(site, kubeConfig={"secretRef": {"name": "edge"}}))

    result = helm_diff(site, "--remote-context", f"{site.namespace}/edge=operator")

    assert (result.actions, result.report["caveats"]) == ({}, {"helmNotRendered": 1})


DISGUISED = settings(token=".Values.token | b32enc", pin=".Values.pin", colour=".Values.colour")
OLD_VALUES = {"token": "canary-old", "pin": "q7x", "colour": "blue"}


def assert_only_the_colour_shows(result):
    found = changes(result.entries["ConfigMap/web"])
    assert found.keys() == {"/data/token", "/data/pin", "/data/colour"}
    assert found["/data/colour"] == ("blue", "red")
    assert not [text for text in ("canary", "MNQW4YLS", "q7x") if text in result.output]


def test_a_rotated_secret_is_hidden_on_both_sides_and_other_values_are_not(site):
    helm_install(site, "web", write_chart(site, DISGUISED), OLD_VALUES)
    site.cluster.apply(secret("values", site.namespace, {"values.yaml": "{token: canary-new, pin: z9k}"}))
    public = config_map("values", site.namespace, {"values.yaml": "colour: blue"})
    site.deploy(public, helm_release(site, valuesFrom=[*FROM_SECRET, {"kind": "ConfigMap", "name": "values"}]))
    site.edit("apps/configmap-values.yaml", "blue", "red")

    assert_only_the_colour_shows(helm_diff(site))


@pytest.mark.parametrize("origin", ["a Secret", "SOPS"])
def test_a_value_that_was_secret_stays_hidden_when_a_public_one_replaces_it(site, origin):
    helm_install(site, "web", write_chart(site, DISGUISED), OLD_VALUES)
    if origin == "SOPS":
        release = helm_release(site, values=OLD_VALUES)
        site.encrypt(RELEASE_FILE, release, fields="^(token|pin)$")
        site.applied(release, by=site.kustomization(decryption=SOPS))
    else:
        site.deploy(helm_release(site, valuesFrom=FROM_SECRET, values={"colour": "blue"}))
    site.write(RELEASE_FILE, helm_release(site, values={"token": "none", "pin": "0", "colour": "red"}))

    assert_only_the_colour_shows(helm_diff(site))


def test_old_secrets_and_generated_lines_stay_hidden_when_a_public_value_changes(site):
    template = settings(
        header='ternary (print "Basic " (.Values.token | b32enc)) "none" .Values.auth',
        file='print "auth=" .Values.auth "\\nsalt=random" (randAlpha 9) "\\n"',
        steady='print "size=1\\nsalt=random" (randAlpha 9) "\\n"',
    )
    helm_install(site, "web", write_chart(site, template), {"token": "canary-old", "auth": True})
    site.cluster.apply(secret("values", site.namespace, {"values.yaml": "token: canary-old"}))
    site.deploy(helm_release(site, valuesFrom=FROM_SECRET, values={"auth": True}))
    site.edit(RELEASE_FILE, "auth: true", "auth: false")

    result = helm_diff(site)

    assert changes(result.entries["ConfigMap/web"]).keys() == {"/data/header", "/data/file"}
    assert not [text for text in ("canary", "MNQW4YLS", "random") if text in result.output]


def test_the_documented_roles_are_enough_for_each_mode(site):
    def bind(name):
        role = roles[name]
        for rule in role["rules"]:
            site.grant(rule["verbs"], rule["resources"], groups=rule["apiGroups"], cluster_wide=True)
        wait_for_rights(role["rules"][-1])

    def wait_for_rights(rule):
        attributes = {"verb": rule["verbs"][0], "group": rule["apiGroups"][0], "resource": rule["resources"][0]}
        review = manifest("authorization.k8s.io/v1", "SubjectAccessReview", "")
        review["spec"] = {"user": "viewer", "resourceAttributes": attributes}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        assert any(site.cluster.request("POST", path, review)["status"]["allowed"] for _ in range(1000))

    def run(*arguments):
        return site.diff("ks", "apps", "--context", "viewer", *arguments)

    documented = load_documents((Path(__file__).parents[2] / "examples/rbac.yaml").read_text())
    roles = {role["metadata"]["name"]: role for role in documented}
    helm_install(site, "web", write_chart(site, settings(colour=".Values.colour")), {"colour": "blue"})
    site.deploy(helm_release(site, values={"colour": "blue"}), config_map("old", site.namespace))
    site.edit(RELEASE_FILE, "blue", "red")
    site.remove("apps/configmap-old.yaml")
    site.write("apps/new.yaml", config_map("new", site.namespace))
    expected = {"HelmRelease/web": "configured", "ConfigMap/old": "deleted", "ConfigMap/new": "created"}

    bind("fluxdiff-read")
    built = site.run("build", "ks", "apps", "--helm", "--context", "viewer")
    traced = site.run("trace", "configmap/old", "--context", "viewer")
    read_only = run()
    bind("fluxdiff-dry-run")
    with_dry_run, without_secrets = run(), run("--helm")
    bind("fluxdiff-secrets")
    with_secrets = run("--helm")

    assert (built.code, traced.code) == (0, 0)
    assert (read_only.actions, "client-side" in read_only.output) == (expected, True)
    assert (with_dry_run.actions, "client-side" in with_dry_run.output) == (expected, False)
    assert (without_secrets.code, without_secrets.actions) == (2, expected)
    assert (with_secrets.code, with_secrets.actions) == (1, expected | {"ConfigMap/web": "configured"})


def installed(site, **options):
    chart = write_chart(site, settings(colour=".Values.colour"))
    helm_install(site, "web", chart, {"colour": "blue"})
    site.deploy(helm_release(site, values={"colour": "blue"}, **options))
    return chart


def test_with_no_flag_only_a_release_that_the_change_reaches_is_read(site):
    installed(site)
    site.write("apps/other.yaml", config_map("other", site.namespace))
    assert site.diff("ks", "apps").actions == {"ConfigMap/other": "created"}
    assert not [request for request in site.requests() if "secrets" in repr(request)]
    site.edit(RELEASE_FILE, "blue", "red")
    assert changes(site.diff("ks", "apps").entries["ConfigMap/web"]) == {"/data/colour": ("blue", "red")}


def test_with_no_flag_an_edit_to_a_chart_is_seen(site):
    installed(site)
    write_chart(site, settings(colour='"green"'), version="1.1.0")
    assert site.diff("ks", "apps").actions == {"ConfigMap/web": "configured"}


def test_a_user_who_may_not_read_helms_storage_is_told_what_was_not_judged(site):
    installed(site)
    site.edit(RELEASE_FILE, "blue", "red")
    site.grant(["get", "list"], groups=[f"{name}.toolkit.fluxcd.io" for name in ("kustomize", "source", "helm")])
    result = site.diff("ks", "apps", "--context", "viewer", "--fail-on", "data-loss")
    assert (result.code, [owner["name"] for owner in result.report["unjudgedOwners"]]) == (1, ["web"])


def test_drift_that_flux_does_not_watch_is_shown_only_when_asked_for(site):
    installed(site)
    site.cluster.set_status(helm_release(site), {"lastReleaseRevision": 1})
    site.cluster.patch(config_map("web", site.namespace), {"data": {"colour": "by hand"}}, "kubectl-edit")
    assert helm_diff(site).code == 0
    entry = site.diff("ks", "apps", "--cause", "drift").entries["ConfigMap/web"]
    assert changes(entry) == {"/data/colour": ("by hand", "blue")}
    assert entry["heldUp"] and "Flux leaves that until the next upgrade" in entry["message"]


def test_the_order_that_a_deployed_release_drew_for_a_map_is_no_change(site):
    listed = {function: f'{function} .Values.many | join ","' for function in ("keys", "values")}
    values = {"colour": "blue", "many": {letter: letter for letter in "abcdefghijkl"}}
    helm_install(site, "web", write_chart(site, settings(colour=".Values.colour", **listed)), values)
    site.deploy(helm_release(site, values=values))
    site.edit(RELEASE_FILE, "blue", "red")

    assert changes(helm_diff(site).entries["ConfigMap/web"]) == {"/data/colour": ("blue", "red")}
