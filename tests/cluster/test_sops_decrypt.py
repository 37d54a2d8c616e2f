"""--decrypt, and what a file that cannot be used does to its Kustomization."""

import pytest

from scripts.testbed.manifests import config_map, deployment, overlay, secret
from tests.support.sops import SOPS, conflict, corrupt, files_in


def apply(site, *objects, **spec):
    return site.applied(*objects, by=site.kustomization(decryption=SOPS, **spec))


def test_values_are_compared_exactly_and_each_file_is_decrypted_once(site):
    ns = site.namespace
    site.encrypt("base/all.yaml", secret("a", None, {"key": "1"}), secret("b", None, {"key": "on"}))
    site.write("base/kustomization.yaml", overlay("all.yaml"))
    for prefix in "xz":
        site.write(f"apps/{prefix}/kustomization.yaml", overlay("../../base", namePrefix=prefix, namespace=ns))
    values = {"xa": "1", "xb": "on", "za": "2", "zb": "on"}
    apply(site, *(secret(name, ns, {"key": value}) for name, value in values.items()))
    site.use_key()
    calls = site.spy_on("sops")
    result = site.diff("apps", "--decrypt")
    assert (result.actions, result.report["caveats"], result.stderr) == ({"Secret/za": "configured"}, {}, "")
    assert len(calls()) == 1


def test_a_file_may_mix_plain_documents_and_several_encryptions(site):
    ns = site.namespace
    parts = [site.encrypt("apps/all.yaml", secret(name, ns, {"key": f"${{v}}-{name}"})).read_text() for name in "ab"]
    site.write("apps/all.yaml", parts[0], config_map("plain", ns), parts[1])
    apply(site, postBuild={"substitute": {"v": "var"}})
    site.use_key()
    built = site.run("build", "apps", "--decrypt", "--show-secrets")
    assert [built.objects[f"Secret/{name}"]["stringData"] for name in "ab"] == [{"key": "var-a"}, {"key": "var-b"}]
    assert built.stderr == "" and "sops" not in built.stdout


def test_a_secret_value_that_is_a_whole_sops_file_is_decrypted(site):
    sealed = site.encrypt("inner.yaml", {"token": "canary-inner"}, fields=None).read_text()
    site.write("apps/holder.yaml", secret("holder", site.namespace, data={"conf.yaml": sealed}))
    apply(site, secret("holder", site.namespace, {"conf.yaml": "token: canary-inner\n"}))
    site.use_key()
    assert site.diff("apps").actions == site.diff("apps", "--decrypt").actions == {}


def test_a_missing_key_and_a_damaged_file_are_told_apart(site):
    site.encrypt("apps/db.yaml", secret("db", site.namespace, {"key": "value"}))
    apply(site)
    keyless = site.run("diff", "apps", "--decrypt")
    assert keyless.code == 2 and f"no key for this file; it is encrypted for {site.recipient}" in keyless.stderr
    assert "Flux applies nothing" not in keyless.stderr
    site.use_key()
    corrupt(site, "apps/db.yaml")
    damaged = site.run("diff", "apps", "--decrypt")
    assert damaged.code == 2 and "apps/db.yaml:1: this file is damaged" in damaged.stderr


def test_a_stale_mac_is_only_a_warning(site):
    site.encrypt("apps/db.yaml", secret("db", site.namespace, {"key": "value"}))
    site.edit("apps/db.yaml", "name: db", "name: renamed")
    apply(site, secret("renamed", site.namespace, {"key": "value"}))
    site.use_key()
    result = site.diff("apps", "--decrypt")
    assert (result.code, result.actions) == (0, {}) and "apps/db.yaml: its MAC is stale" in result.stderr


def test_a_build_that_puts_a_plain_value_where_ciphertext_belongs_is_an_error(site):
    site.encrypt("apps/db.yaml", secret("db", site.namespace, {"key": "value"}))
    patch = '[{"op": "add", "path": "/stringData/extra", "value": "canary-plain"}]'
    apply(site, patches=[{"target": {"kind": "Secret"}, "patch": patch}])
    result = site.diff("apps")
    assert result.code == 2 and files_in(result.problems) == {"apps/db.yaml"} and "after the build" in result.stderr
    assert not result.shows("canary-plain")


@pytest.fixture
def services(site):
    """Seventy services: one file no longer decrypts, one has a merge conflict, one image changes, one object goes."""
    ns = site.namespace
    sealed = site.encrypt("template.yaml", secret("db", None, {"password": "canary"})).read_text()
    live = [config_map("old", ns)]
    for index in range(70):
        site.write(f"apps/s{index}/app.yaml", deployment("web"))
        site.write(f"apps/s{index}/secret.yaml", sealed)
        site.write(
            f"apps/s{index}/kustomization.yaml",
            overlay("app.yaml", "secret.yaml", namePrefix=f"s{index}-", namespace=ns),
        )
        live += [deployment(f"s{index}-web", ns), secret(f"s{index}-db", ns, {"password": "canary"})]
        live[-2]["spec"] = deployment("web")["spec"]
    site.remove("template.yaml")
    apply(site, *live)
    corrupt(site, "apps/s11/secret.yaml")
    conflict(site, "apps/s42/secret.yaml")
    site.edit("apps/s5/app.yaml", "app:1", "app:2")
    site.use_key()
    return site


def test_two_damaged_files_among_seventy_are_named_under_either_policy(services):
    broken = {"apps/s11/secret.yaml", "apps/s42/secret.yaml"}
    failed = services.diff("apps", "--decrypt")
    assert (failed.code, failed.entries, files_in(failed.problems)) == (2, {}, broken)
    assert all(problem["line"] for problem in failed.problems if "file" in problem)
    skipped = services.diff("apps", "--decrypt", "--failure-policy=skip")
    assert (skipped.code, files_in(skipped.problems)) == (1, broken)
    assert skipped.actions == {
        "Secret/s11-db": "skipped",
        "Secret/s42-db": "skipped",
        "Deployment/s5-web": "configured",
        "ConfigMap/old": "deleted",
    }
    assert skipped.report["kustomizations"][0]["conditions"][0]["type"] == "DecryptionDegraded"
    for result in (failed, skipped):
        assert (
            "Flux applies nothing" in result.stderr
            and "140 objects" in result.stderr
            and "per application" in result.stderr
        )
    assert files_in(services.run("check", "--decrypt", "-o", "json").problems) == broken


def test_a_file_that_is_past_reading_keeps_everything_from_being_deleted(site):
    ns = site.namespace
    objects = [secret("a", ns, {"key": "1"}), secret("b", ns, {"key": "2"})]
    text = site.encrypt("apps/all.yaml", *objects).read_text()
    apply(site, *objects)
    site.write("apps/all.yaml", text[: text.index(",iv:") + 9] + "\n\t{")
    result = site.diff("apps", "--failure-policy=skip")
    assert (result.code, result.actions) == (0, {"Secret/a": "skipped", "Secret/b": "skipped"})


def test_a_broken_generator_input_or_patch_skips_only_its_objects(site):
    ns = site.namespace
    site.encrypt("apps/app.env", "TOKEN=canary\n", fields=None)
    site.write("apps/all.yaml", config_map("patched", ns), config_map("other", ns))
    site.encrypt("apps/patch.yaml", config_map("patched", ns, {"dsn": "canary"}))
    generator = {"name": "app", "namespace": ns, "envs": ["app.env"]}
    site.write(
        "apps/kustomization.yaml", overlay("all.yaml", secretGenerator=[generator], patches=[{"path": "patch.yaml"}])
    )
    apply(site, secret("app-2456789bcd", ns, {"TOKEN": "canary"}), config_map("patched", ns), config_map("other", ns))
    conflict(site, "apps/app.env", "TOKEN=")
    site.edit("apps/patch.yaml", "tag:", "tag:A")
    result = site.diff("apps", "--failure-policy=skip")
    assert (
        result.actions == {"Secret/app-2456789bcd": "skipped", "ConfigMap/patched": "skipped"}
        and len(result.entries) == 3
    )


def test_the_flag_beats_the_policy_in_the_file_which_flux_does_not_know(repo):
    repo.encrypt("apps/db.yaml", secret("db", "shop", {"key": "value"}))
    conflict(repo, "apps/db.yaml")
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    repo.write("ks.yaml", repo.kustomization(decryption=SOPS | {"failurePolicy": "skip"}))
    command = ["build", "apps", "--path=apps", "--dry-run", "--kustomization-file=ks.yaml"]
    skipped = repo.run(*command)
    assert (skipped.code, set(skipped.objects)) == (0, {"ConfigMap/conf"}) and "Flux's CRD lacks" in skipped.stderr
    assert repo.run(*command, "--failure-policy=fail").code == 2


@pytest.mark.parametrize(
    "damage",
    [lambda text: text.replace("---\n", ""), lambda text: text[: text.index("    lastmodified")]],
    ids=["a lost separator", "a lost end"],
)
def test_objects_that_damage_has_swallowed_are_not_deleted(site, damage):
    objects = [secret(name, site.namespace, {"key": "1"}) for name in "ab"]
    text = site.encrypt("apps/all.yaml", *objects).read_text()
    patch = '[{"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}}]'
    apply(site, *objects, patches=[{"target": {"kind": "Secret"}, "patch": patch}])
    site.write("apps/all.yaml", damage(text))
    assert site.diff("apps", "--failure-policy=skip").actions == {"Secret/a": "skipped", "Secret/b": "skipped"}
