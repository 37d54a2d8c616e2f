"""Chosen examples beside the generated ones of test_canary.py: no secret is printed, and the rest stays readable."""

import pytest

from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, deployment, overlay, secret
from tests.support.sops import SOPS, corrupt

FROM_VARIABLES = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
VARIABLES = {"pass": "canary-var-now", "pin": "7", "port": "73519", "bad": "canary is not: [valid", "key": "canary-key"}
DIFFS = [["diff", "apps", "-v", "-o", output] for output in ("text", "flux", "name", "json", "yaml", "markdown")]


def assert_clean(site, *commands):
    results = [site.run(*command) for command in commands]
    for command, result in zip(commands, results, strict=True):
        assert result.output.strip() and "internal error" not in result.stderr, (command, result)
        assert not any(trace in result.output.lower() for trace in ("canary", "y2fuyxj5", "73519")), (command, result)
    for file in (path for folder in (site.home, site.tmp) for path in folder.rglob("*") if path.is_file()):
        assert b"canary" not in file.read_bytes()
    return results


@pytest.fixture
def planted(site):
    """Secrets by every route, each rotated since it was applied."""
    ns = site.namespace
    site.cluster.apply(secret("vars", ns, VARIABLES))
    site.use_key()

    def write(age):
        site.encrypt("apps/db.yaml", secret("db", ns, {"password": f"canary-sops-{age}"}))
        site.encrypt("apps/sealed.yaml", config_map("sealed", ns, {"dsn": f"canary-conf-{age}", age: "canary-only"}))
        site.encrypt("apps/patch.yaml", config_map("patched", ns, {"dsn": f"canary-patch-{age}"}))
        site.encrypt("apps/app.env", f"TOKEN=canary-env-{age}\n", fields=None)

    write("old")
    embedded = "mode = quiet\npassword = ${pass}\n"
    used = {"url": "pg://u:${pass}@one", "upper": "${pass^^}", "part": "x${pass:0:8}", "file": embedded, "${key}": "v"}
    site.write(
        "apps/used.yaml",
        config_map("used", ns, used | {"gone": "${pass}", "literal-now": "${pass}"}),
        config_map("patched", ns),
    )
    generator = {"name": "env", "namespace": ns, "envs": ["app.env"], "options": {"disableNameSuffixHash": True}}
    site.write(
        "apps/kustomization.yaml",
        overlay("db.yaml", "sealed.yaml", "used.yaml", secretGenerator=[generator], patches=[{"path": "patch.yaml"}]),
    )
    old = "canary-var-old"
    live_used = {
        "url": f"pg://u:{old}@one",
        "upper": old.upper(),
        "part": "xcanary-v",
        "file": embedded.replace("${pass}", old),
    }
    site.applied(
        secret(
            "db",
            ns,
            {"password": "canary-sops-old"},
            annotations={"kubectl.kubernetes.io/last-applied-configuration": "canary"},
        ),
        secret("env", ns, {"TOKEN": "canary-env-old"}),
        config_map("sealed", ns, {"dsn": "canary-conf-old", "old": "canary-only"}),
        config_map("patched", ns, {"colour": "blue", "dsn": "canary-patch-old"}),
        config_map("used", ns, live_used | {"canary-old-key": "v", "gone": old, "literal-now": old}),
        by=site.kustomization(decryption=SOPS, postBuild=FROM_VARIABLES),
    )
    write("new")
    site.encrypt("apps/db.yaml", secret("db", ns, {"password": "canary-sops-new"}))
    used |= {"file": embedded.replace("quiet", "loud"), "literal-now": "public", "replicas": "1"}
    web = deployment("web-${pass}", ns, env={"A": "${pass}"})
    web["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": "${port:0:4}"}]
    site.write("apps/used.yaml", config_map("used", ns, used), config_map("patched", ns), web)
    return site


def test_no_format_shows_a_secret_and_the_rest_stays_readable(planted):
    text, *_ = assert_clean(planted, *DIFFS, ["diff", "apps", "--decrypt"], ["diff", "apps", "--decrypt", "-o", "json"])
    for line in (
        "-    mode = quiet",
        "+    mode = loud",
        "+  literal-now: *** (after)",
        "pg://u:***@one (after)",
        '+  replicas: "1"',
    ):
        assert line in text.stdout


def test_no_other_command_shows_a_secret_unless_asked(planted):
    assert_clean(
        planted,
        ["build", "apps"],
        ["build", "apps", "--decrypt", "-v", "-o", "json"],
        ["check", "--decrypt", "-v"],
        ["trace", "secret/db", "cm/used", "cm/sealed", "-v"],
    )
    shown = planted.run("build", "apps", "--decrypt", "--show-secrets")
    assert all(shown.shows(f"canary-{route}") for route in ("sops-new", "conf-new", "patch-new", "env-new", "var-now"))
    assert "do not apply" not in shown.stderr


def test_removed_fields_stay_hidden_when_git_lacks_the_applied_revision(planted):
    planted.cluster.set_status(planted.kustomization(), {"lastAppliedRevision": "main@sha1:" + "0" * 40})
    planted.edit("apps/used.yaml", "literal-now: public", "literal-now: ${pass}")
    planted.write("apps/patch.yaml", config_map("patched", planted.namespace))
    assert_clean(planted, ["diff", "apps"])


def test_a_field_that_is_no_longer_encrypted_shows_neither_value(site):
    conf = config_map("conf", site.namespace, {"dsn": "canary-old"})
    site.encrypt("apps/conf.yaml", conf)
    site.applied(conf, by=site.kustomization(decryption=SOPS))
    site.write("apps/conf.yaml", config_map("conf", site.namespace, {"dsn": "public"}))
    assert "+  dsn: *** (after)" in assert_clean(site, ["diff", "apps"])[0].stdout


FAILURES = {
    "the server quotes a value": lambda ns: config_map("bad", ns, labels={"a": "${pass}!"}),
    "the server quotes a number": lambda ns: config_map("bad", ns, {"a": "${port}"}),
    "the server quotes a name": lambda ns: config_map("${pass^^}", ns),
    "the server quotes a Secret": lambda ns: manifests.manifest("v1", "Secret", "bad", ns, stringData={"a": 73519}),
    "substitution breaks the YAML": lambda ns: config_map("bad", ns, {"a": "${bad}"}),
    "the parser meets a broken Secret": lambda ns: "kind: Secret\nstringData:\n  a: 'canary\n  b: *canary\n",
    "kustomize quotes a Secret": lambda ns: (
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a, labels: canary}\nstringData: [canary]\n"
    ),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_no_failure_shows_a_secret(site, failure):
    site.cluster.apply(secret("vars", site.namespace, VARIABLES))
    site.applied(by=site.kustomization(postBuild=FROM_VARIABLES))
    site.write("apps/bad.yaml", FAILURES[failure](site.namespace))
    assert assert_clean(site, ["diff", "apps", "-v", "-o", "json"])[0].code == 2


def test_no_failure_of_a_decrypted_file_shows_its_content(planted):
    ns = planted.namespace
    planted.encrypt(
        "apps/patch.yaml", manifests.manifest("v1", "ConfigMap", "absent", ns, data={"dsn": "canary\nline"})
    )
    results = assert_clean(planted, ["diff", "apps", "--decrypt"])
    planted.encrypt("apps/patch.yaml", config_map("patched", ns, labels={"a": "canary label!"}), fields="^labels$")
    results += assert_clean(planted, ["diff", "apps", "--decrypt"])
    corrupt(planted, "apps/db.yaml")
    planted.edit("apps/sealed.yaml", "data:\n", "data:\n    plain: canary\n")
    results += assert_clean(
        planted, ["diff", "apps", "--decrypt"], ["build", "apps", "--decrypt"], ["check", "--decrypt"]
    )
    assert all(result.code for result in results)


def test_a_value_that_a_replacement_copies_out_of_a_decrypted_file_is_hidden(site):
    ns = site.namespace
    site.use_key()
    site.encrypt("apps/app.env", "TOKEN=canary-copied\n", fields=None)
    site.write("apps/conf.yaml", config_map("conf", ns))
    copy = {
        "source": {"kind": "Secret", "fieldPath": "data.TOKEN"},
        "targets": [{"select": {"kind": "ConfigMap"}, "fieldPaths": ["data.colour"]}],
    }
    site.write(
        "apps/kustomization.yaml",
        overlay(
            "conf.yaml", secretGenerator=[{"name": "env", "namespace": ns, "envs": ["app.env"]}], replacements=[copy]
        ),
    )
    site.applied(
        config_map("conf", ns, {"colour": manifests.encoded("canary-before")}), by=site.kustomization(decryption=SOPS)
    )
    assert_clean(site, ["diff", "apps"], ["diff", "apps", "--decrypt"], ["build", "apps", "--decrypt"])


def test_a_secret_that_a_parent_puts_in_a_childs_spec_stays_hidden_in_the_child(site):
    ns = site.namespace
    site.cluster.apply(secret("vars", ns, VARIABLES))
    patch = {"target": {"kind": "ConfigMap"}, "patch": "- op: add\n  path: /data/patched\n  value: a-${key}\n"}
    child = site.kustomization(
        "child",
        postBuild={"substitute": {"inner": "${pass}"}},
        patches=[patch],
        commonMetadata={"labels": {"a": "${key}"}},
    )
    site.applied(by=site.kustomization(postBuild=FROM_VARIABLES))
    site.write("apps/child.yaml", child)
    site.write("child/conf.yaml", config_map("conf", ns, {"value": "${inner^^}"}))
    diff, _ = assert_clean(site, ["diff", "apps", "-r"], ["build", "apps", "-r"])
    assert "configmap/conf created" in diff.stdout


def test_without_history_old_text_is_hidden_but_an_old_image_is_not(site):
    ns = site.namespace
    live = [config_map("conf", ns, {"dsn": "canary-old"}), deployment("web", ns)]
    site.cluster.record_applied(site.kustomization(decryption=SOPS), live, "main@sha1:" + "0" * 40)
    site.write(
        "apps/all.yaml", config_map("conf", ns, {"dsn": "public"}), deployment("web", ns, image="example.test/app:2")
    )
    (result,) = assert_clean(site, ["diff", "apps"])
    assert "git lacks the applied revision" in result.stdout and "-      - image: example.test/app:1" in result.stdout


def test_a_variable_that_the_change_stops_using_is_still_known_to_be_secret(site):
    ns = site.namespace
    site.cluster.apply(secret("vars", ns, VARIABLES))
    site.applied(
        config_map("conf", ns, {"url": "pg://canary-var-now@db"}), by=site.kustomization(postBuild=FROM_VARIABLES)
    )
    site.write("apps/conf.yaml", config_map("conf", ns, {"url": "pg://db"}))
    site.write("ks.yaml", site.kustomization())
    assert "pg://***@db" in assert_clean(site, ["diff", "apps", "--kustomization-file=ks.yaml"])[0].stdout


def test_the_server_does_not_repeat_old_or_escaped_values_when_it_refuses_an_update(site):
    ns = site.namespace
    site.cluster.apply(secret("vars", ns, {"pass": "canary&<new>"}))

    def workloads(value):
        pod = deployment("web", env={"PASS": value})["spec"]["template"]["spec"] | {"restartPolicy": "Never"}
        job = manifests.manifest("batch/v1", "Job", "job", ns, spec={"template": {"spec": pod}})
        return job, manifests.manifest("v1", "Pod", "pod", ns, spec=pod)

    site.write("apps/all.yaml", *workloads("${pass}"))
    site.applied(*workloads("canary-old"), by=site.kustomization(postBuild=FROM_VARIABLES))
    assert assert_clean(site, ["diff", "apps", "-o", "json"])[0].actions == {"Job/job": "failed", "Pod/pod": "failed"}


def test_copies_of_a_rotated_secret_in_other_fields_and_names_are_hidden(site):
    ns = site.namespace
    site.cluster.apply(secret("vars", ns, {"name": "canary-new"}))

    def objects(name):
        web = deployment("web", ns)
        web["spec"]["template"]["spec"]["serviceAccountName"] = name
        return web, config_map(f"of-{name}", ns)

    site.write(
        "apps/all.yaml", *objects("${name}"), manifests.manifest("v1", "Secret", "typo", ns, stringdata={"a": "canary"})
    )
    site.applied(*objects("canary-old"), by=site.kustomization(postBuild=FROM_VARIABLES))
    assert "configmap/of-*** deleted" in assert_clean(site, ["diff", "apps"])[0].stdout


def test_a_reader_is_not_shown_the_value_of_a_variable_that_is_closed_to_them(site):
    ns = site.namespace
    site.write("apps/conf.yaml", config_map("conf", ns, {"a": "${pass}"}))
    site.applied(config_map("conf", ns, {"a": "canary"}), by=site.kustomization(postBuild=FROM_VARIABLES))
    site.write("apps/conf.yaml", config_map("conf", ns, {"a": "public"}))
    site.grant(["get", "list"], ["configmaps", "kustomizations", "gitrepositories"])
    assert "+  a: public" in assert_clean(site, ["diff", "apps", "--context=viewer"])[0].stdout


def test_what_looks_like_a_variable_in_a_decrypted_value_is_not_named(site):
    site.use_key()
    site.encrypt("apps/db.yaml", secret("db", site.namespace, {"password": "x${canary}y"}))
    site.applied(by=site.kustomization(decryption=SOPS, postBuild={"substitute": {"a": "b"}}))
    assert "${***} is not set" in assert_clean(site, ["build", "apps", "--decrypt"])[0].stderr


def test_a_long_decrypted_file_is_not_dumped_by_kustomize(site):
    site.use_key()
    site.encrypt("apps/key.txt", "canary" * 40, fields=None)
    site.write("apps/kustomization.yaml", "secretGenerator: [{name: s, files: [key.txt]}]\ncommonLabels: {y: on}\n")
    site.applied(by=site.kustomization(decryption=SOPS))
    assert assert_clean(site, ["build", "apps", "--decrypt"])[0].code == 2


def test_a_secret_in_a_childs_references_is_not_named_in_messages(site):
    site.cluster.apply(secret("vars", site.namespace, VARIABLES))
    site.applied(by=site.kustomization(postBuild=FROM_VARIABLES))
    site.write(
        "apps/children.yaml",
        site.kustomization("a", sourceRef={"kind": "GitRepository", "name": "${pass}"}),
        site.kustomization("b", postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "${key:0:8}"}]}),
    )
    assert_clean(site, ["diff", "apps", "-r"], ["build", "apps", "-r"])


@pytest.mark.parametrize(("parent_spec", "shown"), [({}, "canary-inline"), ({"decryption": SOPS}, "***")])
def test_the_variables_from_a_parent_elsewhere_show_only_if_it_has_no_secret(site, parent_spec, shown):
    ns = site.namespace
    site.cluster.apply(manifests.git_repository("far", ns, "https://git.example.test/far"))
    child = site.kustomization(postBuild={"substitute": {"a": "canary-inline"}})
    site.applied(child, by=manifests.flux_kustomization("far", ns, "far", **parent_spec))
    site.applied(by=child)
    site.write("apps/conf.yaml", config_map("conf", ns, {"a": "${a}", "b": "public"}))
    assert site.run("build", "apps").objects["ConfigMap/conf"]["data"] == {"a": shown, "b": "public"}
