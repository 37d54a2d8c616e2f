"""Values that a chart does not read, or that its schema refuses, are named with their file and line."""

import json

import pytest

from scripts.testbed.local_cluster import free_ports
from scripts.testbed.manifests import config_map, secret
from tests.support.charts import ChartServer, helm_release, settings, use_helm, write_chart
from tests.support.review import BASE, SOPS, branch_off, messages

SIZE = settings(size=".Values.replicaCount", image=".Values.image.tag")
DEFAULTS = {"replicaCount": 1, "image": {"tag": "1"}}
SCHEMA = {"properties": {"image": {"additionalProperties": False, "properties": {"tag": {"type": "string"}}}}}


def said(repo, *arguments):
    """Each problem's message without the release's name, and the line that it points at."""
    found = {}
    for problem in repo.diff(*BASE, *arguments).problems:
        lines = (repo.root / problem["file"]).read_text().splitlines()
        found[problem["message"].partition(": ")[2]] = lines[problem["line"] - 1].strip()
    return found


def set_values(repo, values, before=None):
    repo.write("apps/web.yaml", helm_release(repo, values=before or {}))
    branch_off(repo)
    repo.write("apps/web.yaml", helm_release(repo, values=values))


def test_a_new_key_that_is_misspelt_or_misplaced_is_named_and_an_old_one_is_not(repo):
    write_chart(repo, SIZE, values=DEFAULTS)
    set_values(repo, {"replicaCuont": 3, "tag": "2", "old": 2}, before={"old": 1})
    assert said(repo) == {
        "the chart never reads the value replicaCuont; did you mean replicaCount?": "replicaCuont: 3",
        "the chart never reads the value tag; did you mean image.tag?": "tag: '2'",
    }
    assert "never reads" not in repo.run("build", "--dry-run", "--helm", "--cluster-path", "cluster").stderr


def test_a_key_that_the_new_chart_drops_is_named(repo):
    write_chart(repo, settings(size=".Values.replicas"))
    set_values(repo, values := {"replicas": 3, "old": 1}, before=values)
    write_chart(repo, settings(size=".Values.replicaCount"), version="2.0.0")
    assert said(repo) == {"the chart no longer reads the value replicas; did you mean replicaCount?": "replicas: 3"}


def test_a_subchart_that_is_switched_off_reads_its_values_under_its_alias(repo):
    dependency = {"name": "db", "alias": "store", "version": "1.0.0", "condition": "useStore"}
    write_chart(repo, SIZE, values=DEFAULTS, dependencies=[dependency])
    write_chart(
        repo,
        settings(size=".Values.disk", zone=".Values.zone").replace("name: ", "name: db-"),
        name="db",
        folder="charts/web/charts/db",
    )
    set_values(repo, {"useStore": False, "global": {"a": 1}, "store": {"disc": 1, "zone": 1}})
    assert list(said(repo)) == ["the chart never reads the value store.disc; did you mean disk?"]


def test_a_key_whose_absence_changes_the_release_is_not_named(repo):
    write_chart(repo, settings(any="not .Values.flags"))
    set_values(repo, {"flags": {"some": 1}, "other": 1})
    assert list(said(repo)) == ["the chart never reads the value other"]


@pytest.mark.parametrize("generated", [False, True])
def test_a_key_from_a_config_map_is_named_where_it_is_written(repo, generated):
    def write(text):
        if generated:
            repo.write("apps/values.yaml", text)
        else:
            head = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: values, namespace: {repo.namespace}}}\n"
            repo.write("apps/values.yaml", head + "data:\n  values.yaml: |\n    " + text.replace("\n", "\n    "))

    write_chart(repo, SIZE, values=DEFAULTS)
    repo.write("apps/web.yaml", helm_release(repo, valuesFrom=[{"kind": "ConfigMap", "name": "values"}]))
    if generated:
        generator = {"name": "values", "files": ["values.yaml"], "options": {"disableNameSuffixHash": True}}
        kustomization = {"namespace": repo.namespace, "resources": ["web.yaml"], "configMapGenerator": [generator]}
        repo.write("apps/kustomization.yaml", kustomization)
    write("replicaCount: 2\n")
    branch_off(repo)
    write("replicaCount: 2\nimage:\n  tags: new\n")
    assert said(repo) == {"the chart never reads the value image.tags; did you mean tag?": "tags: new"}


@pytest.mark.parametrize("schema", [{}, SCHEMA])
def test_a_key_from_a_secret_is_never_named(repo, schema):
    write_chart(repo, SIZE, values=DEFAULTS)
    repo.write("charts/web/values.schema.json", json.dumps(schema))
    repo.write("apps/web.yaml", helm_release(repo))
    branch_off(repo, repo.kustomization(decryption=SOPS))
    repo.encrypt("apps/values.yaml", secret("values", repo.namespace, {"values.yaml": "image: {canary: some-text}"}))
    repo.write("apps/web.yaml", helm_release(repo, valuesFrom=[{"kind": "Secret", "name": "values"}]))
    repo.use_key()
    result = repo.run("diff", *BASE, "--decrypt")
    assert result.code == (2 if schema else 1)
    assert "canary" not in result.stdout + result.stderr


@pytest.mark.parametrize("old_helm", [False, True])
@pytest.mark.parametrize(("image", "line"), [({"tag": 2}, "tag: 2"), ({"tag": "2", "tga": "2"}, "tga: '2'")])
@pytest.mark.parametrize("subchart", [False, True])
def test_a_refusal_by_the_schema_names_the_line(repo, helm_3, old_helm, image, line, subchart):
    if old_helm:
        use_helm(repo, helm_3)
    write_chart(repo, config_map("plain"))
    folder = "charts/web/charts/db" if subchart else "charts/web"
    write_chart(repo, SIZE, values=DEFAULTS, name=folder.rpartition("/")[2], folder=folder)
    repo.write(f"{folder}/values.schema.json", json.dumps(SCHEMA))
    set_values(repo, {"db": {"image": image}} if subchart else {"image": image})
    assert list(said(repo).values()) == [line]


@pytest.mark.parametrize("old_helm", [False, True])
def test_a_schema_that_cannot_be_fetched_refuses_nothing(repo, helm_3, old_helm):
    if old_helm:
        use_helm(repo, helm_3)
    write_chart(repo, SIZE, values=DEFAULTS)
    repo.write("charts/web/values.schema.json", json.dumps({"$ref": f"http://127.0.0.1:{free_ports(1)[0]}/all.json"}))
    set_values(repo, {"replicaCount": 2})
    result = repo.diff(*BASE)
    assert (result.code, result.actions["ConfigMap/web"]) == (1, "configured")
    assert ["values were not checked" in message for message in messages(result, "warning")] == [True]


def test_offline_helm_fetches_no_schema(repo, tmp_path):
    write_chart(repo, SIZE, values=DEFAULTS)
    with ChartServer(tmp_path / "served") as server:
        (server.folder / "all.json").write_text(json.dumps(SCHEMA))
        repo.write("charts/web/values.schema.json", json.dumps({"$ref": f"{server.url}/all.json"}))
        set_values(repo, {"image": {"tag": 2}})
        assert (repo.diff(*BASE, "--offline").code, server.paths) == (1, [])
        assert list(said(repo).values()) == ["tag: 2"]
