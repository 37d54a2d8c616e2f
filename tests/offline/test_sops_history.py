"""What a SOPS file's history and its rule tell without the key."""

import re

import pytest

from kubectl_fluxdiff.sops.creation_rules import names_key
from scripts.testbed.manifests import config_map, manifest, secret
from tests.canary.leaks import DiskWatch
from tests.support.review import BASE, SOPS, branch_off, changes, messages
from tests.support.sops import files_in, set_value

CANARY = "canaryQ7x9"
BUILD = ("build", "--dry-run", "--cluster-path", "cluster")


def conf(**more):
    return config_map("conf", "shop", {"dsn": CANARY, "mode": "one", **more})


@pytest.fixture
def encrypted(repo):
    repo.encrypt("apps/conf.sops.yaml", conf(), fields="^dsn")
    branch_off(repo, repo.kustomization(decryption=SOPS))
    return repo


@pytest.mark.parametrize("file", ["apps/conf.sops.yaml", "apps/conf.yaml"])
def test_a_file_that_was_decrypted_stays_secret(encrypted, file):
    encrypted.remove("apps/conf.sops.yaml")
    encrypted.write(file, conf(mode="two", dsn2=f"{CANARY}2"))
    watch = DiskWatch(encrypted)
    diff, build = encrypted.diff(*BASE), encrypted.run(*BUILD)
    assert changes(diff.entries["ConfigMap/conf"])["/data/mode"] == ("one", "two")
    assert files_in(diff.problems) == {file} and "is not encrypted" in build.stderr
    assert CANARY not in diff.output + build.output + watch.take()
    assert CANARY in encrypted.run(*BUILD, "--show-secrets").stdout


def test_so_does_one_that_the_branch_has_committed(encrypted):
    encrypted.write("apps/conf.sops.yaml", conf(mode="two"))
    encrypted.commit()
    result = encrypted.diff(*BASE)
    assert not result.shows(CANARY) and "is not encrypted" in messages(result, "warning")[0]


def test_another_kind_in_its_place_is_no_decrypted_file(encrypted):
    encrypted.write(
        "apps/conf.sops.yaml", manifest("example.test/v1", "Fetcher", "conf", "shop", spec={"dsn": "shown"})
    )
    result = encrypted.run(*BUILD)
    assert "shown" in result.stdout and not result.stderr


def test_check_finds_a_decrypted_file_of_any_kind(encrypted):
    encrypted.write(".sops.yaml", {"creation_rules": [{"age": encrypted.recipient}]})
    encrypted.write("apps/conf.sops.yaml", conf())
    result = encrypted.run("check")
    assert result.code == 1 and "is not encrypted" in result.stdout


def test_a_ciphertext_under_another_key_is_broken_and_moving_it_back_mends_it(encrypted):
    encrypted.edit("apps/conf.sops.yaml", " dsn:", " dsn2:")
    assert "was made for data.dsn" in messages(encrypted.diff(*BASE), "error")[0]
    assert encrypted.run("check").code == 1
    encrypted.use_key()
    assert encrypted.run("check", "--decrypt").code == 1
    encrypted.commit()
    encrypted.git("branch", "--force", "main")
    encrypted.edit("apps/conf.sops.yaml", " dsn2:", " dsn:")
    assert messages(encrypted.diff(*BASE), "error") == [] and encrypted.run("check").code == 0


def test_a_ciphertext_that_is_copied_to_a_second_key_is_broken(repo):
    text = repo.encrypt("conf.yaml", conf(), fields="^dsn").read_text()
    repo.write("conf.yaml", re.sub(r"( +)dsn(: .*\n)", r"\1dsn\2\1dsn2\2", text))
    assert "data.dsn2 has the ciphertext of data.dsn" in repo.run("check").stdout


@pytest.mark.parametrize("selection", [{"encrypted_regex": "^(data|stringData)$"}, {}])
def test_check_finds_a_value_that_the_files_older_rule_left_plain(repo, selection):
    login = manifest("v1", "Secret", "login", "shop", data={"user": "dQ=="})
    repo.encrypt("login.yaml", login, fields="^data$")
    repo.write(".sops.yaml", {"creation_rules": [{"age": repo.recipient, **selection}]})
    assert repo.run("check").code == 0
    set_value(repo, "login.yaml", ["stringData"], {"a": CANARY})
    result = repo.run("check")
    assert result.code == 1 and "stringData.a is plain text" in result.stdout and not result.shows(CANARY)


def test_check_leaves_templates_alone(repo):
    repo.write(".sops.yaml", {"creation_rules": [{"age": repo.recipient}]})
    for name in ("a.yaml.j2", "a.yaml.tmpl", "a.yaml.example", "a.yaml"):
        repo.write(name, secret("seed", "shop", {"a": "op://vault/item/field"}))
    assert files_in(repo.run("check", "-o", "json").problems) == {"a.yaml"}


@pytest.mark.parametrize(
    ("wanted", "expected"), [("sops", True), ("sops/", True), ("sops/1a", True), ("sops/2b", False), ("sop", False)]
)
def test_an_azure_key_with_no_version_names_every_version(wanted, expected):
    vault = "https://vault.example.test/keys"
    assert names_key(f"{vault}/{wanted}", f"{vault}/sops/1a") is expected


def test_an_old_neighbour_of_a_deleted_file_is_no_decrypted_file(repo):
    repo.write(".sops.yaml", {"creation_rules": [{"path_regex": "apps/", "age": repo.recipient}]})
    repo.encrypt("apps/conf.sops.yaml", config_map("hidden", "shop"), fields="^data")
    repo.write("apps/conf.yaml", config_map("public", "shop"))
    branch_off(repo, repo.kustomization(decryption=SOPS))
    repo.remove("apps/conf.sops.yaml")
    repo.edit("apps/conf.yaml", "blue", "red")

    result = repo.diff(*BASE)

    assert changes(result.entries["ConfigMap/public"]) == {"/data/colour": ("blue", "red")}
    assert "not encrypted" not in result.output + repo.run("check").output
