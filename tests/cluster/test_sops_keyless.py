"""Encrypted objects, compared without their key."""

import base64

import pytest

from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, deployment, overlay, secret
from tests.support.result import load_documents
from tests.support.sops import SOPS, set_value

TYPES = {
    "dockerconfigjson": {".dockerconfigjson": '{"auths": {}}'},
    "dockercfg": {".dockercfg": "{}"},
    "tls": {"tls.crt": "certificate", "tls.key": "key"},
    "ssh-auth": {"ssh-privatekey": "key"},
    "basic-auth": {"username": "user"},
    "service-account-token": {"token": "token"},
}


def apply(site, *objects, **spec):
    return site.applied(*objects, by=site.kustomization(decryption=SOPS, **spec))


def deploy(site, obj, **spec):
    site.encrypt("apps/sealed.yaml", obj)
    return apply(site, obj, **spec)


def test_every_secret_type_is_accepted_new_and_unchanged_without_running_sops(site):
    account = {"kubernetes.io/service-account.name": "default"}
    secrets = [
        secret(
            f"{kind}-{field}".replace("_", "-"),
            site.namespace,
            type=f"kubernetes.io/{kind}",
            annotations=account,
            **{field: values},
        )
        for kind, values in TYPES.items()
        for field in ("data", "string_data")
    ]
    apply(site)
    site.encrypt("apps/all.yaml", *secrets)
    calls = site.spy_on("sops")
    new = site.diff("apps")
    assert [(entry["action"], entry["message"]) for entry in new.entries.values()] == [("created", "")] * 12
    apply(site, *secrets)
    for flags in ([], ["--exhaustive"]):
        unchanged = site.run("diff", "apps", *flags)
        assert unchanged.code == 0 and unchanged.output.startswith(
            "12 unchanged; 12 encrypted Secrets were not decrypted;"
        )
    assert calls() == []


def test_a_pull_secret_from_a_shared_base_is_clean(site):
    pull = secret("pull", data=TYPES["dockerconfigjson"], type="kubernetes.io/dockerconfigjson")
    site.encrypt("base/pull.yaml", pull)
    site.write("base/kustomization.yaml", overlay("pull.yaml"))
    site.write("apps/kustomization.yaml", overlay("../base", namespace=site.namespace))
    pull["metadata"]["namespace"] = site.namespace
    apply(site, pull)
    result = site.diff("apps")
    assert (result.code, result.actions, result.stderr) == (0, {}, "")


def test_keys_and_metadata_are_compared(site):
    deploy(site, secret("db", site.namespace, {"kept": "1", "old": "2"}))
    set_value(site, "apps/sealed.yaml", ["stringData", "new"], "3")
    set_value(site, "apps/sealed.yaml", ["metadata", "labels"], {"tier": "gold"})
    site.write(
        "apps/sealed.yaml",
        "".join(line for line in site.read("apps/sealed.yaml").splitlines(True) if " old: " not in line),
    )
    result = site.run("diff", "apps")
    assert "new added, old removed, values hidden\n" in result.stdout and "+    tier: gold" in result.stdout


def test_a_rotation_of_the_same_length_is_seen_in_git(site):
    revision = deploy(site, secret("db", site.namespace, {"password": "aaaa", "user": "admin"}))
    set_value(site, "apps/sealed.yaml", ["stringData", "password"], "bbbb")
    site.commit()
    entry = site.diff("apps").entries["Secret/db"]
    assert (entry["action"], entry["message"]) == ("configured", f"password re-encrypted since {revision}")


@pytest.mark.parametrize("field", ["data", "string_data"])
def test_a_rotation_of_another_length_is_seen_without_git_history(site, field):
    site.encrypt(
        "apps/db.yaml", secret("db", site.namespace, **{field: {"password": "much longer than it was", "user": "é"}})
    )
    live = secret("db", site.namespace, {"password": "short", "user": "ü"})
    site.cluster.record_applied(site.kustomization(decryption=SOPS), [live], "main@sha1:" + "0" * 40)
    assert site.diff("apps").entries["Secret/db"]["message"] == "password changed, value hidden"


def test_lengths_that_wrapping_or_substitution_explain_are_no_change(site):
    ns, long = site.namespace, "x" * 300
    wrapped = manifests.manifest(
        "v1", "Secret", "wrapped", ns, data={"key": base64.encodebytes(long.encode()).decode()}
    )
    site.encrypt("apps/all.yaml", wrapped, secret("expanded", ns, {"url": "https://${host}"}))
    live = [secret("wrapped", ns, {"key": long}), secret("expanded", ns, {"url": "https://example.test"})]
    apply(site, *live, postBuild={"substitute": {"host": "example.test"}})
    assert site.diff("apps").actions == {}


def test_an_immutable_secret_fails_only_when_it_surely_changes(site):
    deploy(site, secret("db", site.namespace, {"password": "aaaa"}, immutable=True))
    assert site.diff("apps", "--exhaustive").actions == {}
    set_value(site, "apps/sealed.yaml", ["stringData", "password"], "longer")
    assert "immutable" in site.diff("apps").entries["Secret/db"]["message"]


def test_other_kinds_are_compared_and_hidden_too(site):
    web = deployment("web", site.namespace, env={"TOKEN": "canary-one"}, replicas=3)
    site.encrypt("apps/web.yaml", web, fields="^(env|replicas)$")
    apply(site, web)
    assert site.diff("apps").report["caveats"] == {"encryptedObject": 1}
    set_value(site, "apps/web.yaml", ["spec", "template", "spec", "containers", 0, "env", 0, "value"], "canary-two")
    site.edit("apps/web.yaml", "app:1", "app:2")
    result = site.run("diff", "apps")
    assert "env[0].value re-encrypted" in result.stdout and "+        image: example.test/app:2" in result.stdout
    assert not result.shows("canary") and "ENC[" not in result.stdout and "TOKEN" not in result.stdout


def test_a_new_object_whose_placeholder_the_server_refuses_is_still_created(site):
    apply(site)
    site.encrypt("apps/route.yaml", manifests.ingress("web", site.namespace), fields="^host$")
    assert site.diff("apps").actions == {"Ingress/web": "created"}


@pytest.mark.parametrize("fields", ["^value$", "^env$"])
def test_an_encrypted_patch_is_clean_until_it_is_rotated(site, fields):
    ns = site.namespace
    patch = manifests.manifest("apps/v1", "Deployment", "web", ns)
    patch["spec"] = {
        "template": {"spec": {"containers": [{"name": "app", "env": [{"name": "TOKEN", "value": "canary-one"}]}]}}
    }
    site.write("apps/web.yaml", deployment("web", ns, env={"TOKEN": "default", "MODE": "x"}))
    site.write("apps/kustomization.yaml", overlay("web.yaml", patches=[{"path": "patch.yaml"}]))
    site.encrypt("apps/patch.yaml", patch, fields=fields)
    apply(site, deployment("web", ns, env={"TOKEN": "canary-one", "MODE": "x"}))
    assert site.diff("apps").actions == {}
    set_value(site, "apps/patch.yaml", ["spec", "template", "spec", "containers", 0, "env", 0, "value"], "canary-two")
    site.use_key()
    for flags in ([], ["--decrypt"]):
        result = site.diff("apps", *flags)
        assert result.actions == {"Deployment/web": "configured"} and not result.shows("canary")


@pytest.fixture
def generated(site):
    """A Deployment that uses a Secret generated from an env, a JSON and a binary file."""
    web = deployment("web")
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "app"}}]
    inputs = {
        "app.env": "TOKEN=canary-env\nPEM=a\\nb\n",
        "conf.json": '{"key": "canary-json"}',
        "key.pem": "canary-pem\n",
    }
    generator = {"name": "app", "envs": ["app.env"], "files": ["conf.json", "key.pem"], "literals": ["mode=x"]}
    site.write("apps/web.yaml", web)
    site.write("apps/kustomization.yaml", overlay("web.yaml", namespace=site.namespace, secretGenerator=[generator]))
    site.use_key()
    sealed = {name: site.encrypt(f"apps/{name}", text, fields=None).read_text() for name, text in inputs.items()}
    for name in inputs:
        site.call("sops", "decrypt", "--in-place", f"apps/{name}")
    live = load_documents(site.call("kustomize", "build", "apps"))
    for name, text in sealed.items():
        site.write(f"apps/{name}", text)
    apply(site, *live)
    return site


def test_a_generated_secret_keeps_its_hashed_name(generated):
    for flags in ([], ["--decrypt"]):
        result = generated.diff("apps", *flags)
        assert (result.code, result.report["summary"]) == (0, {"unchanged": 2})


@pytest.mark.parametrize(
    ("file", "key", "value"), [("app.env", "TOKEN", "canary-new"), ("conf.json", "key", "canary-else")]
)
def test_a_rotated_generator_input_is_one_change_without_the_key_and_three_with_it(generated, file, key, value):
    set_value(generated, f"apps/{file}", [key], value)
    keyless = generated.diff("apps")
    assert list(keyless.actions.values()) == ["configured"] and "new hashed name" in keyless.stdout
    exact = generated.diff("apps", "--decrypt")
    assert sorted(exact.actions.values()) == ["configured", "created", "deleted"]
    assert "canary" not in keyless.output + exact.output


def test_without_spec_decryption_a_secret_fails_and_other_kinds_warn(site):
    ns = site.namespace
    site.applied()
    site.encrypt("apps/db.yaml", secret("db", ns, data={"a": "1"}))
    site.encrypt(
        "apps/as-is.yaml",
        secret("as-is", ns, {"a": "1"}, annotations={"kustomize.toolkit.fluxcd.io/decrypt": "Disabled"}),
    )
    site.encrypt("apps/conf.yaml", config_map("conf", ns))
    result = site.diff("apps")
    assert result.actions == {"Secret/db": "failed", "Secret/as-is": "created", "ConfigMap/conf": "created"}
    assert "ConfigMap/" + ns + "/conf: Flux will apply its ciphertext" in result.stderr


def test_an_object_whose_name_is_encrypted_is_an_error_and_nothing_is_deleted(site):
    conf = config_map("conf", site.namespace)
    site.encrypt("apps/conf.yaml", conf, fields=None)
    apply(site, conf)
    result = site.diff("apps")
    assert (result.code, result.actions) == (2, {"ConfigMap/conf": "skipped"}) and "--decrypt" in result.stderr
    site.use_key()
    assert site.diff("apps", "--decrypt").actions == {}
