"""`trace --field`, `-l`, a waiting `dependsOn`, and what a ResourceSet makes."""

import base64
import json
from pathlib import Path

import jsonschema
import pytest

from scripts.testbed import flux_records
from scripts.testbed.manifests import (
    config_map,
    deployment,
    flux_kustomization,
    git_repository,
    manifest,
    overlay,
    secret,
)
from tests.conformance.git_server import GitServer
from tests.support.charts import helm_install, helm_release, settings, write_chart
from tests.support.proxy import FaultProxy, answer
from tests.support.sops import SOPS
from tests.support.sources import Upstream

OPERATOR = "fluxcd.controlplane.io"
CANARY = "Zx9-canary-41"
SCHEMA = json.loads((Path(__file__).parents[2] / "docs/schema.json").read_text())


def traces(site, *arguments):
    result = site.run("trace", *arguments, "-o", "json")
    assert result.code == 0, result
    jsonschema.validate(result.report, SCHEMA)
    return result.report["traces"]


def line_at(site, place):
    """The text of the line that a step, or `file:line`, points at."""
    file, line = place.split()[0].split(":") if isinstance(place, str) else (place["file"], place["line"])
    return site.read(file).splitlines()[int(line) - 1].strip()


def summary(site, steps):
    return [(step["kind"], "file" in step and line_at(site, step), step.get("value")) for step in steps]


def not_ready(reason, message):
    condition = {"type": "Ready", "status": "False", "reason": reason, "message": message}
    return {"conditions": [condition | {"lastTransitionTime": flux_records.TIMESTAMP}]}


@pytest.fixture
def operator(site):
    return {f"resourceset.{OPERATOR}/name": "tenants", f"resourceset.{OPERATOR}/namespace": site.namespace}


def test_a_field_is_traced_through_a_parents_patch_to_a_variable_and_its_commit(site):
    ns, root = site.namespace, site.kustomization("root")
    variables = {"substituteFrom": [{"kind": "ConfigMap", "name": "sizes"}]}
    patch = "- op: replace\n  path: /spec/replicas\n  value: ${size}\n"
    site.write("root/all.yaml", site.kustomization(postBuild=variables), config_map("sizes", ns, {"size": "4"}))
    site.write(
        "root/patch.yaml",
        f"apiVersion: {root['apiVersion']}\nkind: Kustomization\nmetadata: {{name: apps, namespace: {ns}}}\nspec:\n"
        "  patches:\n  - target: {kind: Deployment}\n    patch: |\n"
        + "".join(f"      {line}\n" for line in patch.splitlines()),
    )
    site.write("root/kustomization.yaml", overlay("all.yaml", patches=[{"path": "patch.yaml"}]))
    site.write("apps/web.yaml", deployment("web", ns))
    site.commit("Add the shop")
    site.edit("root/all.yaml", "size: '4'", "size: '5'")
    site.commit("Scale for the sale")
    apps = site.kustomization(postBuild=variables, patches=[{"target": {"kind": "Deployment"}, "patch": patch}])
    site.applied(apps, config_map("sizes", ns, {"size": "5"}), by=root)
    site.applied(deployment("web", ns, replicas=5), by=apps)
    site.cluster.patch(deployment("web", ns), {"spec": {"replicas": 9}}, manager="night-scaler")

    field = traces(site, "deploy/web", "--field", "/spec/replicas")[0]["field"]

    assert summary(site, field["steps"]) == [
        ("manifest", "replicas: 1", 1),
        ("patch", "value: ${size}", "${size}"),
        ("variable", "size: '5'", "5"),
    ]
    assert (field["value"], field["commit"]["subject"]) == (5, "Scale for the sale")
    assert (field["live"]["value"], [m["name"] for m in field["live"]["managers"]]) == (9, ["night-scaler"])
    assert field["notes"][-1].startswith("the cluster has another value")


def test_the_field_of_a_pod_is_traced_in_its_workload(site):
    site.deploy(web := deployment("web", site.namespace))
    pod = manifest("v1", "Pod", "web-x", site.namespace, spec=web["spec"]["template"]["spec"])
    pod["metadata"]["ownerReferences"] = [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1"}]
    site.cluster.apply(pod)

    said = site.run("trace", "pod/web-x", "--field", "spec.containers[0].image").stdout

    assert "spec.template.spec.containers[app].image of Deployment/web\n" in said
    assert ": the manifest sets example.test/app:1\n" in said
    assert "Live:" not in said


def test_a_default_is_told_from_a_variable_that_is_set(site):
    site.write("apps/conf.yaml", config_map("conf", site.namespace, {"host": "${app:=web}.${zone:=test}"}))
    by = site.kustomization(postBuild={"substitute": {"zone": "east"}})
    site.applied(config_map("conf", site.namespace, {"host": "web.east"}), by=by)

    steps = traces(site, "cm/conf", "--field", "data.host")[0]["field"]["steps"]

    assert [(step["description"], step["value"]) for step in steps[1:]] == [
        ("the default of ${app}", "web"),
        (f"${{zone}} from Kustomization/{site.namespace}/apps", "east"),
    ]


def test_a_post_renderer_is_found_without_helms_record(site):
    patch = {"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/replicas, value: 3}"}
    site.deploy(helm_release(site, postRenderers=[{"kustomize": {"patches": [patch]}}]))
    labels = {"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": site.namespace}
    site.cluster.apply(deployment("web", site.namespace, replicas=3, labels=labels), "helm-controller")

    field = traces(site, "deploy/web", "--field", "spec.replicas")[0]["field"]

    assert (field["value"], summary(site, field["steps"])) == (3, [("patch", f"patch: '{patch['patch']}'", None)])


@pytest.mark.parametrize(
    ("field", "ending"),
    [
        ("spec.templat.spec", "spec.templat; did you mean template?"),
        ("spec.template.spec.containers[ap].image", "containers[ap]; did you mean app?"),
        ("spec.template.spec.containers.image", "as in spec.template.spec.containers[0]"),
        ("spec.replicas.count", "has no field spec.replicas.count"),
    ],
)
def test_a_misspelt_field_is_an_error(site, field, ending):
    site.deploy(deployment("web", site.namespace))

    result = site.run("trace", "deploy/web", "--field", field)

    assert (result.code, result.stderr.endswith(f"{ending}\n")) == (2, True), result


def test_each_of_several_fields_is_traced(site):
    site.deploy(config_map("conf", site.namespace, {"a": "one", "b": "two"}))

    found = traces(site, "cm/conf", "--field", "data.a", "--field", "{.data.b}")

    assert [(trace["field"]["value"], trace["field"].get("notes")) for trace in found] == [("one", None), ("two", None)]
    text = site.run("trace", "cm/conf", "--field", "data.a", "--field", "data.b").stdout
    assert [text.count(f"\n{title}:") for title in ("Object", "Field", "Kustomization")] == [1, 2, 1]


def test_an_object_is_found_in_any_namespace(site):
    name, labels = f"of-{site.namespace}", {"test": site.namespace}
    site.deploy(config_map(name, site.namespace, labels=labels), config_map("other", site.namespace))
    site.cluster.apply(config_map(name, "default", labels=labels))

    for words in (["cm", name], ["cm", "-l", f"test={site.namespace}"]):
        found = json.loads(site.run("trace", *words, "-A", "-n", "elsewhere", "-o", "json").stdout)["traces"]
        assert {(t["object"]["namespace"], t["managed"]) for t in found} == {(site.namespace, True), ("default", False)}
    odd = site.run("trace", "cm", f"{name},metadata.namespace=default", "-A")
    assert (odd.code, "not found in any namespace" in odd.stderr) == (2, True)


def test_a_secret_that_is_found_in_any_namespace_stays_hidden(site):
    name = f"of-{site.namespace}"
    site.deploy(secret(name, site.namespace, {"password": CANARY}))
    encoded = base64.b64encode(CANARY.encode()).decode()

    for output in ("text", "json"):
        result = site.run("trace", "secret", name, "-A", "--field", "data.password", "--verbose", "-o", output)
        assert result.code == 0 and "***" in result.stdout
        assert CANARY not in result.output and encoded not in result.output


def test_the_reason_for_an_unknown_origin_is_given_once(site):
    site.deploy(config_map("conf", site.namespace, {"a": "one"}))
    site.git("remote", "set-url", "origin", "https://git.example.test/another")

    assert site.run("trace", "cm/conf", "--field", "data.a").stdout.count("--local-sources") == 1


def test_a_file_that_flux_applied_in_another_state_gets_a_note(site):
    def notes():
        return " ".join(traces(site, "cm/conf", "--field", "data.key")[0]["field"].get("notes", []))

    site.deploy(config_map("conf", site.namespace, {"key": "old"}))
    revision = site.deploy(conf := config_map("conf", site.namespace, {"key": "applied"}))
    differs = f"Flux applied {revision[-40:][:12]}, where apps/configmap-conf.yaml differs"
    site.write("apps/other.yaml", config_map("other", site.namespace))
    site.commit()
    assert notes() == ""
    site.edit("apps/configmap-conf.yaml", "applied", "ahead")
    site.commit()
    assert differs in notes()
    site.git("switch", "--quiet", "--detach", "HEAD~3")
    assert differs in notes()
    site.cluster.record_applied(site.kustomization(), [conf], "main@sha1:" + "1" * 40)
    assert "Flux applied 111111111111, which this clone lacks" in notes()


def test_outside_the_clone_the_notes_say_what_is_missing(site):
    site.deploy(config_map("conf", site.namespace, {"key": "value"}), by=site.kustomization(decryption=SOPS))
    (site.root / ".git").rename(site.root.parent / "moved.git")

    field = traces(site, "cm/conf", "--field", "data.key")[0]["field"]

    assert field["live"]["value"] == "***"
    assert ["not in its git clone" in field["notes"][0], "live value is hidden" in field["notes"][1]] == [True, True]


def test_a_field_is_traced_into_a_fetched_source(site, tmp_path):
    conf = config_map("conf", site.namespace, {"key": "value"})
    with GitServer(tmp_path / "served") as server:
        upstream = Upstream(server, "addon")
        upstream.write("addon/conf.yaml", conf)
        revision = upstream.commit()
        site.deploy(source := git_repository("addon", site.namespace, upstream.url))
        site.cluster.set_status(source, flux_records.source_status(revision))
        site.cluster.record_applied(flux_kustomization("addon", site.namespace, "addon"), [conf], revision)

        field = traces(site, "cm/conf", "--field", "data.key", "--fetch")[0]["field"]

    assert (field["value"], field["steps"][0]["file"].endswith(":addon/conf.yaml")) == ("value", True)
    assert field["notes"][0].endswith("addon/conf.yaml is not in this checkout")


@pytest.mark.parametrize(("output", "has_key"), [("text", True), ("json", False), ("yaml", True), ("text", False)])
def test_secret_values_stay_hidden(site, output, has_key):
    """Each object gets its secret in another way. The short ones are too short to be hidden by a search."""
    ns, root = site.namespace, site.kustomization("root", decryption=SOPS)
    variables = {"substitute": {"inline": "q-7z"}, "substituteFrom": [{"kind": "Secret", "name": "variables"}]}
    variables["substituteFrom"].append({"kind": "ConfigMap", "name": "sealed-variables"})
    patch = {"target": {"name": "patched"}, "patch": "- {op: add, path: /data/key, value: w-8y}"}
    apps = site.kustomization(postBuild=variables, decryption=SOPS, patches=[patch])
    holders = secret("variables", ns, {"password": CANARY}), config_map("sealed-variables", ns, {"pin": "j-5x"})
    site.encrypt("root/apps.yaml", apps, fields="^(inline|patch)$")
    for holder in holders:
        site.encrypt(f"root/{holder['metadata']['name']}.yaml", holder)
    site.applied(apps, *holders, by=root)
    written = {"secret": "a ${password}", "inline": "${inline}", "sealed-map": "${pin}", "patched": "x", "was": "x"}
    live = {"secret": f"a {CANARY}", "inline": "q-7z", "sealed-map": "j-5x", "patched": "w-8y", "was": "old-canary"}
    site.write("apps/all.yaml", *(config_map(name, ns, {"key": text}) for name, text in written.items()))
    site.write("apps/plain.yaml", plain := secret("plain", ns, {"key": "k-3v"}))
    site.encrypt("apps/sealed.yaml", sealed := config_map("sealed", ns, {"key": "m-4u"}))
    site.applied(*(config_map(name, ns, {"key": text}) for name, text in live.items()), plain, sealed, by=apps)
    site.cluster.patch(config_map("secret", ns), {"data": {"key": "edited-canary"}}, manager="kubectl-edit")
    if has_key:
        site.use_key()
    names = [*(f"cm/{name}" for name in (*live, "sealed")), "secret/plain"]

    result = site.run("trace", *names, "--field", "data.key", "-o", output)

    assert result.code == 0, result
    assert all(word in result.stdout for word in ("root/variables.yaml", "root/apps.yaml", "kubectl-edit")), result
    secrets = (CANARY, "canary", "q-7z", "j-5x", "w-8y", "k-3v", "m-4u", "ENC[")
    assert [value for value in secrets if result.shows(value)] == [], result


def test_a_helm_value_is_traced_from_the_chart_to_the_release(site):
    ns = site.namespace
    template = settings(mode=".Values.run.as", token=".Values.token")
    chart = write_chart(site, template, values={"run": {"as": "dev"}, "token": ""})
    sources = [{"kind": "ConfigMap", "name": "values"}, {"kind": "Secret", "name": "values"}]
    release = helm_release(site, values={"run": {"as": "prod"}}, valuesFrom=sources)
    text = "other: 1\nrun:\n  as: test\n"
    site.write("apps/values.txt", text)
    site.write("apps/release.yaml", release)
    generator = {"name": "values", "namespace": ns, "files": ["values.yaml=values.txt"]}
    options = {"configMapGenerator": [generator], "generatorOptions": {"disableNameSuffixHash": True}}
    site.write("apps/kustomization.yaml", overlay("release.yaml", **options))
    site.applied(release, config_map("values", ns, {"values.yaml": text}))
    site.cluster.apply(secret("values", ns, {"values.yaml": f"token: {CANARY}\n"}))
    helm_install(site, "web", chart, {"other": 1, "run": {"as": "prod"}, "token": CANARY})
    labels = {"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": ns}
    site.cluster.patch(config_map("web", ns), {"metadata": {"labels": labels}})

    mode, token = (traces(site, "cm/web", "--field", f"data.{key}")[0]["field"] for key in ("mode", "token"))

    assert summary(site, mode["steps"]) == [
        ("helmValue", False, "dev"),
        ("helmValue", "as: test", "test"),
        ("helmValue", "as: prod", "prod"),
    ]
    assert token["steps"][-1]["description"] == f".Values.token from Secret/{ns}/values"
    assert CANARY not in json.dumps(token)


def test_a_resource_set_is_traced_to_its_template_and_input(site, operator):
    ns = site.namespace
    inputs = [{"tenant": "red", "size": "s"}, {"tenant": "blue", "size": "xl"}]
    text = f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: << inputs.tenant >>\n  namespace: {ns}\ndata:\n"
    text += "  fixed: x\n  size: << inputs.size | upper >>\n"
    made = site.kustomization(
        "<< inputs.tenant >>", path="./apps", postBuild={"substitute": {"n": "<< inputs.size >>"}}
    )
    spec = {"inputs": inputs, "resources": [made]}
    tenants = manifest(f"{OPERATOR}/v1", "ResourceSet", "tenants", ns, spec=spec)
    site.write("root/tenants.yaml", tenants)
    block = "".join(f"    {line}\n" for line in text.splitlines())
    site.write("root/tenants.yaml", f"{site.read('root/tenants.yaml')}  resourcesTemplate: |\n{block}")
    site.write("apps/conf.yaml", config_map("conf", ns, {"size": "${n}"}))
    site.applied(tenants | {"spec": spec | {"resourcesTemplate": text}}, by=site.kustomization("root"))
    site.cluster.apply(config_map("blue", ns, {"fixed": "x", "size": "XL"}, labels=operator))
    blue = site.kustomization("blue", path="./apps", postBuild={"substitute": {"n": "xl"}})
    blue["metadata"]["labels"] = operator
    site.applied(config_map("conf", ns, {"size": "xl"}), by=blue)

    direct, under = traces(site, "cm", "blue", "conf", "--field", "data.size")

    assert summary(site, direct["field"]["steps"]) == [
        ("template", "size: << inputs.size | upper >>", "XL"),
        ("input", "size: xl", "xl"),
    ]
    assert summary(site, under["field"]["steps"])[-1] == ("variable", "size: xl", "xl")
    assert [
        (line_at(site, b["template"]), line_at(site, *b["inputs"])) for b in (direct["object"], under["chain"][0])
    ] == [
        ("apiVersion: v1", "- tenant: blue"),
        (f"- apiVersion: {made['apiVersion']}", "- tenant: blue"),
    ]


def test_a_secret_input_of_a_resource_set_stays_hidden(site, operator):
    ns = site.namespace
    item = config_map("conf", ns, {"key": "<< inputs.own.pin | upper >>-<< inputs.tenants.pin >>"})
    spec = {"inputStrategy": {"name": "Permute"}, "inputs": [{"pin": "q-7z"}], "inputsFrom": [{"name": "own"}]}
    tenants = manifest(f"{OPERATOR}/v1", "ResourceSet", "tenants", ns, spec=spec | {"resources": [item]})
    static = {"type": "Static", "defaultValues": {"pin": "j-5x"}}
    provider = manifest(f"{OPERATOR}/v1", "ResourceSetInputProvider", "own", ns, spec=static)
    site.encrypt("apps/tenants.yaml", tenants, fields="^pin$")
    site.encrypt("apps/provider.yaml", provider, fields="^pin$")
    site.applied(tenants, provider, by=site.kustomization(decryption=SOPS))
    site.cluster.apply(config_map("conf", ns, {"key": "J-5X-q-7z"}, labels=operator))

    (trace,) = traces(site, "cm/conf", "--field", "data.key")

    assert [step["file"] for step in trace["field"]["steps"][1:]] == ["apps/provider.yaml", "apps/tenants.yaml"]
    assert [pin for pin in ("q-7z", "j-5x") if pin in json.dumps(trace).lower()] == []


def test_a_blockers_message_is_shown_without_its_own_secrets(site):
    site.cluster.apply(secret("variables", site.namespace, {"password": CANARY}))
    database = site.kustomization("database", postBuild={"substituteFrom": [{"kind": "Secret", "name": "variables"}]})
    site.applied(by=database)
    site.deploy(config_map("conf", site.namespace), by=site.kustomization(dependsOn=[{"name": "database"}]))
    site.cluster.set_status(site.kustomization(), not_ready("DependencyNotReady", "dependency is not ready"))
    site.cluster.set_status(database, not_ready("ReconciliationFailed", f"no such host {CANARY}"))

    (blocker,) = traces(site, "cm/conf")[0]["blockers"]

    assert blocker["message"] == "no such host ***"
    assert blocker["cause"] == f"Kustomization/{site.namespace}/database is not Ready (ReconciliationFailed)"


def test_a_status_message_is_not_shown_as_a_field(site):
    site.deploy(release := helm_release(site))
    site.cluster.set_status(release, not_ready("InstallFailed", f"cannot parse {CANARY}"))

    result = site.run("trace", "hr/web", "--field", "status.conditions")

    assert ("InstallFailed" in result.stdout.partition("Live:")[2], result.shows(CANARY)) == (True, False), result


def test_labels_select_objects_of_each_type(site):
    ns, gold = site.namespace, {"tier": "gold"}
    site.deploy(config_map("a", ns, labels=gold), config_map("b", ns), deployment("c", ns, labels=gold))

    found = traces(site, "cm,deploy", "-l", "tier in (gold)")
    none = site.run("trace", "cm", "-l", "tier=tin")

    assert [trace["object"]["name"] for trace in found] == ["a", "c"]
    assert (none.code, "no configmaps have the labels tier=tin" in none.stderr) == (2, True)


def test_an_unknown_file_has_a_reason(site):
    site.deploy(config_map("conf", site.namespace))
    site.cluster.apply(helm_release(site))
    labels = {"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": site.namespace}
    site.cluster.apply(config_map("by-hand", site.namespace, labels=labels))
    site.git("remote", "remove", "origin")

    elsewhere, by_hand = (trace["object"]["note"] for trace in traces(site, "cm", "conf", "by-hand"))

    assert "--local-sources GitRepository/" in elsewhere
    assert by_hand.endswith("/web, which no Kustomization applies")


def test_a_kustomize_that_is_killed_is_an_error(site):
    site.deploy(config_map("conf", site.namespace))
    site.wrap("kustomize", "kill -9 $$")
    result = site.run("trace", "cm/conf", "--field", "data.colour")
    assert (result.code, result.stdout, "kustomize was killed" in result.stderr) == (2, "", True), result


def test_variables_that_the_server_fails_to_give_are_an_error(site):
    reader = site.kustomization(postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "sizes"}]})
    site.deploy(deployment("web", site.namespace), by=reader)
    with FaultProxy(site.cluster) as proxy:
        proxy.kubeconfig(site.kubeconfig, like=site.kubeconfig)
        proxy.on("GET", "/configmaps", answer(500))
        result = site.run("trace", "deploy/web", "--field", "spec.replicas")
    assert (result.code, "cannot read the variables" in result.stderr) == (2, True), result
