"""`trace --dry-run`: objects and fields of the checkout, for every kind of owner."""

import json
from pathlib import Path

import jsonschema

from scripts.testbed.manifests import config_map, deployment, manifest, overlay, resource_set, secret
from tests.support.charts import helm_release, settings, write_chart
from tests.support.review import SOPS, branch_off, messages

CANARY = "Zx9-canary-41"
SCHEMA = json.loads((Path(__file__).parents[2] / "docs/schema.json").read_text())


def run(repo, *arguments):
    return repo.run("trace", *arguments, "--dry-run", "--cluster-path", "cluster", "-o", "json")


def traces(repo, *arguments):
    result = run(repo, *arguments)
    assert result.code == 0 and not result.shows(CANARY), result
    jsonschema.validate(result.report, SCHEMA)
    return result.report["traces"]


def steps(repo, trace):
    """Each step as the text of its line, and its value."""
    return [
        ("file" in step and repo.read(step["file"]).splitlines()[step["line"] - 1].strip(), step.get("value"))
        for step in trace["field"]["steps"]
    ]


def test_an_object_leads_to_its_file_and_its_owners_and_has_no_status(repo):
    repo.write("apps/web.yaml", deployment("web", "shop", labels={"tier": "web"}), deployment("db", "shop"))
    branch_off(repo)

    (trace,) = traces(repo, "deploy", "-l", "tier=web")

    assert (trace["object"]["name"], trace["object"]["file"].split(":")[0]) == ("web", "apps/web.yaml")
    assert [link["name"] for link in trace["chain"]][:3] == ["apps", "fleet", "flux-system"]
    assert not any("status" in link for link in trace["chain"])
    assert run(repo, "deploy/web", "-n", "other").code == 2


def test_variables_come_from_the_checkout_and_the_command_line(repo):
    generator = {"name": "conf", "namespace": "shop", "literals": ["url=${zone}.${domain}", "dsn=db:${login}"]}
    repo.write("apps/kustomization.yaml", overlay(configMapGenerator=[generator]))
    repo.write("vars/plain.yaml", config_map("vars", repo.namespace, {"zone": "east", "domain": "old"}))
    repo.encrypt("vars/secret.yaml", secret("vars", repo.namespace, {"login": CANARY}))
    sources = [{"kind": kind, "name": "vars"} for kind in ("ConfigMap", "Secret")]
    branch_off(
        repo, repo.kustomization(postBuild={"substituteFrom": sources}), repo.kustomization("vars", decryption=SOPS)
    )
    repo.use_key()

    url, dsn = traces(repo, "cm/conf", "--field=data.url", "--field=data.dsn", "--substitute=domain=new", "--decrypt")

    assert url["field"]["value"] == "east.new" and "live" not in url["field"]
    assert steps(repo, url)[1] == ("zone: east", "east")
    assert url["field"]["steps"][-1]["description"] == "${domain} from the command line"
    assert dsn["field"]["value"] == "db:***" and dsn["field"]["steps"][-1]["file"] == "vars/secret.yaml"


def test_an_object_of_a_chart_needs_helm_and_leads_to_the_charts_default(repo):
    template = settings(mode=".Values.mode", size=".Values.size")
    write_chart(repo, template, values={"mode": "gentle", "size": "smallest"})
    repo.write("apps/release.yaml", helm_release(repo, values={"size": "largest"}))
    branch_off(repo)

    mode, size = traces(repo, "cm/web", "--helm", "--field=data.mode", "--field=data.size")

    assert steps(repo, mode) == [("mode: gentle", "gentle")]
    assert mode["field"]["commit"]["file"] == "charts/web/values.yaml"
    assert steps(repo, size) == [("size: smallest", "smallest"), ("size: largest", "largest")]
    assert "--helm" in run(repo, "cm/web").stderr


def test_a_field_of_a_resource_set_leads_to_its_template_and_input(repo):
    made = config_map("<< inputs.name >>", "shop", {"size": "<< inputs.size >>"})
    inputs = [{"name": "red", "size": "s"}, {"name": "blue", "size": "xl"}]
    repo.write("apps/set.yaml", resource_set("tenants", repo.namespace, inputs=inputs, resources=[made]))
    branch_off(repo)

    (trace,) = traces(repo, "cm/blue", "--field=data.size")

    assert steps(repo, trace) == [("size: << inputs.size >>", "xl"), ("size: xl", "xl")]


def test_a_field_of_a_flux_instances_sync_leads_to_its_spec(repo):
    patch = {"target": {"kind": "Kustomization"}, "patch": "- op: replace\n  path: /spec/interval\n  value: 1h\n"}
    sync = {"kind": "GitRepository", "url": repo.url, "ref": "refs/heads/main", "path": "cluster"}
    spec = {"sync": sync, "kustomize": {"patches": [patch]}}
    repo.write(
        "cluster/flux.yaml", manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", "flux-system", spec=spec)
    )
    repo.commit()

    path, interval, prune = traces(
        repo, "ks/flux-system", *(f"--field=spec.{f}" for f in ("path", "interval", "prune"))
    )

    assert steps(repo, path) == [("path: cluster", "cluster")]
    assert interval["field"]["value"] == "1h" and interval["field"]["steps"][0]["file"] == "cluster/flux.yaml"
    assert [step["description"] for step in prune["field"]["steps"]] == ["Flux Operator"]


def test_a_revision_gives_the_value_the_line_and_the_commit(repo):
    repo.write("apps/old/web.yaml", deployment("web", "shop", replicas=2))
    branch_off(repo)
    repo.edit("apps/old/web.yaml", "replicas: 2", "replicas: 3")
    repo.commit("Scale up")
    repo.git("mv", "apps/old", "apps/new")
    repo.edit("apps/new/web.yaml", "replicas: 3", "replicas: 4")
    repo.commit("Move")

    (trace,) = traces(repo, "deploy/web", "--field=spec.replicas", "--revision=HEAD~1")

    commit = trace["field"]["commit"]
    assert (trace["field"]["value"], commit["file"], commit["subject"]) == (3, "apps/old/web.yaml", "Scale up")


def test_an_object_that_is_not_found_names_the_owner_that_failed(repo):
    repo.write("apps/kustomization.yaml", overlay("gone.yaml"))
    repo.write("cluster/other.yaml", config_map("other", "shop"))
    branch_off(repo)

    result = run(repo, "cm/web")

    assert result.code == 2 and "Kustomization/flux-system/apps" in messages(result, "error")[0], result


def test_flags_that_a_cluster_would_ignore_are_refused(repo):
    result = repo.run("trace", "cm/web", "--substitute", "a=b")

    assert result.code == 2 and "--substitute needs --dry-run" in result.stderr
