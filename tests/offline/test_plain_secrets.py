"""Secrets that git or the user gives in the clear."""

import pytest

from scripts.testbed.manifests import config_map, deployment, overlay, resource_set, secret
from tests.support.charts import helm_release, settings, write_chart
from tests.support.review import BASE, SOPS, branch_off, changes

CANARY = "canaryQ7x9"
BUILD = ("build", "--dry-run", "--cluster-path", "cluster")
GENERATOR = [{"name": "made", "envs": ["input.env"]}]


def test_build_prints_a_secrets_values_only_when_asked(repo):
    repo.write("apps/all.yaml", secret("login", "shop", {"a": CANARY}), config_map("conf", "shop", {"token": CANARY}))
    branch_off(repo)
    hidden = repo.run(*BUILD)
    assert hidden.code == 0 and not hidden.shows(CANARY) and "2 objects" in hidden.stderr
    shown = repo.run(*BUILD, "--show-secrets")
    assert shown.stdout.count(CANARY) == 2 and not shown.stderr


def test_a_line_of_an_env_file_that_is_not_utf8_stays_out_of_the_error(repo):
    repo.write("apps/kustomization.yaml", overlay(secretGenerator=GENERATOR))
    (repo.root / "apps/input.env").write_bytes(f"A={CANARY}é\n".encode("latin-1"))
    branch_off(repo)
    result = repo.run(*BUILD)
    assert result.code == 2 and "input.env" in result.stderr and "not UTF-8" in result.stderr
    assert not result.shows(CANARY) and "99 97 110" not in result.output


@pytest.mark.parametrize("generator", ["secretGenerator", "configMapGenerator"])
def test_the_lines_of_a_key_in_an_env_file_are_not_printed_as_names(repo, generator):
    repo.write("apps/kustomization.yaml", overlay(namespace="shop", **{generator: GENERATOR}))
    repo.write("apps/input.env", "USER=app\n")
    branch_off(repo)
    key = f"-----BEGIN {'PRIVATE'} KEY-----\nMII/{CANARY}\n{CANARY}b==\n-----END PRIVATE KEY-----"
    repo.write("apps/input.env", f"USER=app\nKEY={key}\n")
    for result in (repo.run(*BUILD), repo.diff(*BASE)):
        assert "made" in result.stdout and not result.shows(CANARY)


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_value_given_for_a_secrets_variable_is_hidden(repo, is_declared):
    repo.write("apps/conf.yaml", config_map("conf", "shop", {"dsn": "${DSN}", "mode": "${MODE}"}))
    if is_declared:
        repo.write("cluster/variables.yaml", secret("variables", repo.namespace, {"DSN": "other"}))
    sources = {"substituteFrom": [{"kind": "Secret", "name": "variables"}], "substitute": {"MODE": "one"}}
    branch_off(repo, repo.kustomization(postBuild=sources))
    result = repo.run(*BUILD, "--substitute", f"DSN={CANARY}", "--substitute", "MODE=two")
    assert result.objects["ConfigMap/conf"]["data"] == {"dsn": "***", "mode": "two"}


def test_a_variable_named_as_a_password_is_hidden_wherever_it_lands(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop", {"word": "${DB_PASSWORD^^}"}))
    branch_off(repo, repo.kustomization(postBuild={"substitute": {"DB_PASSWORD": CANARY}}, decryption=SOPS))
    repo.edit("cluster/apps.yaml", CANARY, f"{CANARY}2")
    result = repo.diff(*BASE)
    assert changes(result.entries["ConfigMap/conf"]) == {"/data/word": ("*** (before)", "*** (after)")}
    assert not result.shows(CANARY)


def test_a_password_in_helm_values_is_hidden_in_what_the_chart_makes_of_it(repo):
    repo.write("charts/web/Chart.yaml", {"apiVersion": "v2", "name": "web", "version": "1.0.0"})
    repo.write("charts/web/templates/conf.yaml", config_map("conf", None, {"word": "{{ .Values.password | b64enc }}"}))
    repo.write("apps/release.yaml", helm_release(repo, "web", chart="./charts/web", values={"password": CANARY}))
    branch_off(repo)
    repo.edit("apps/release.yaml", CANARY, "another1")
    result = repo.diff(*BASE, "--helm")
    assert result.actions == {"HelmRelease/web": "configured", "ConfigMap/conf": "configured"}
    assert not result.shows(CANARY) and not result.shows("another1")


def test_so_is_one_in_a_resource_sets_inputs(repo):
    template = config_map("conf", "shop", {"word": "<< inputs.password | b64enc >>", "user": "<< inputs.user >>"})
    inputs = [{"user": "app", "password": CANARY}]
    repo.write("apps/set.yaml", resource_set("set", "shop", inputs=inputs, resources=[template]))
    branch_off(repo)
    result = repo.run(*BUILD)
    assert result.objects["ConfigMap/conf"]["data"] == {"word": "***", "user": "app"} and not result.shows(CANARY)


def test_split_refuses_to_print_a_credential(repo):
    for name in ("blog", "shop"):
        repo.write(f"apps/{name}/kustomization.yaml", overlay("conf.yaml"))
        repo.write(f"apps/{name}/conf.yaml", config_map(name, "shop"))
    patch = {"patch": f"- op: add\n  path: /data/password\n  value: {CANARY}\n", "target": {"kind": "ConfigMap"}}
    repo.write("apps/kustomization.yaml", overlay("blog", "shop", patches=[patch]))
    branch_off(repo)
    result = repo.run("split", "ks", "apps", *BUILD[1:])
    assert result.code == 2 and "credential" in result.stderr and not result.shows(CANARY)


def test_a_short_secret_stays_out_of_a_risk_and_a_stall(repo):
    repo.write("cluster/variables.yaml", secret("variables", repo.namespace, {"PIN": "zq7"}))
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo, repo.kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "variables"}]}))
    web = deployment("web", "shop")
    web["spec"]["template"]["spec"]["volumes"] = [{"name": "disk", "hostPath": {"path": "/mnt/${PIN}"}}]
    repo.write("apps/web.yaml", web, repo.kustomization("inner", dependsOn=[{"name": "db-${PIN}"}]))
    repo.write("inner/conf.yaml", config_map("inner", "shop"))

    result = repo.run("diff", *BASE)

    assert "risk privilege" in result.output and "nothing provides" in result.output, result
    assert "zq7" not in result.output


@pytest.mark.parametrize("place", ["valuesFiles", "block scalar"])
def test_a_helm_credential_is_hidden_in_what_the_chart_makes_of_it(repo, place):
    def write(password):
        options, values = {"reconcileStrategy": "Revision"}, {}
        if place == "valuesFiles":
            repo.write("charts/web/prod.yaml", {"password": password})
            options["valuesFiles"] = ["charts/web/prod.yaml"]
        else:
            values["password"] = f"{password}\n"
        repo.write("apps/web.yaml", helm_release(repo, options=options, values=values))

    write_chart(repo, settings(dsn='printf "host=db %s" (trim .Values.password)'))
    write(f"{CANARY}old")
    branch_off(repo)
    write(f"{CANARY}new")

    result = repo.diff(*BASE)

    assert result.actions["ConfigMap/web"] == "configured" and not result.shows(CANARY), result
    assert not any(CANARY.encode() in file.read_bytes() for file in repo.home.rglob("*") if file.is_file())


@pytest.mark.parametrize("text", [f"DB_PASSWORD: {CANARY}\n", f"A=1\ndsn: https://h/{CANARY}?mode=x\n"])
def test_yaml_that_is_listed_as_an_env_file_is_not_printed_as_names(repo, text):
    repo.write("apps/kustomization.yaml", overlay(namespace="shop", secretGenerator=GENERATOR))
    repo.write("apps/input.env", "USER=app\n")
    branch_off(repo)
    repo.write("apps/input.env", text)
    result = repo.diff(*BASE)
    assert (result.code, result.shows(CANARY), "apps/input.env:" in result.stderr) == (2, False, True)


def test_nor_is_encrypted_yaml(repo):
    repo.write("apps/kustomization.yaml", overlay(namespace="shop"))
    branch_off(repo, repo.kustomization(decryption={"provider": "sops"}))
    repo.write("apps/kustomization.yaml", overlay(secretGenerator=[{"name": "made", "envs": ["input.yaml"]}]))
    repo.encrypt("apps/input.yaml", {"dsn": CANARY, "key": f"one\n{CANARY.lower()}2\n"}, fields=None)
    repo.use_key()
    result = repo.diff(*BASE, "--decrypt")
    assert result.code == 2 and "made" in result.stdout and not (result.shows(CANARY) or result.shows(CANARY.lower()))


def test_nor_is_a_token_that_stands_alone_in_an_env_file(repo):
    repo.write("apps/kustomization.yaml", overlay(namespace="shop", secretGenerator=GENERATOR))
    repo.write("apps/input.env", "9f86d081884c7d659a2f\n")
    branch_off(repo)
    result = repo.run(*BUILD)
    assert "made" in result.stdout and not result.shows("9f86d081884c7d659a2f")


def test_nor_is_what_follows_a_comma_under_a_target_path(repo):
    write_chart(repo, settings(all="toJson .Values"))
    source = {"kind": "Secret", "name": "values", "valuesKey": "word", "targetPath": "word"}
    values = secret("values", repo.namespace, {"word": f"a,{CANARY}=b"})
    repo.write("apps/all.yaml", helm_release(repo, valuesFrom=[source]), values)
    branch_off(repo)
    for result in (repo.run(*BUILD, "--helm"), repo.run("get", "values", "web", "--dry-run")):
        assert (result.code, "word" in result.stdout, result.shows(CANARY)) == (0, True, False)
