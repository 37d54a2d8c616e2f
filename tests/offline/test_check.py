"""`check`: every SOPS file, with no cluster."""

import re
from pathlib import Path

import pytest
import yaml

from scripts.testbed.manifests import config_map, secret
from tests.support.sops import conflict, corrupt, files_in

FORMATS = {
    "a.yaml": "key: canary\nnumber: 5\nlist: [x, true]\nempty: ''\nnote_unencrypted: plain\n# a comment\n",
    "b.json": '{"key": "canary", "nested": {"n": 1.5}}',
    "c.env": "# a comment\nKEY=canary\nEMPTY=\n",
    "d.ini": "[section]\nkey = canary\n",
    "e.bin": "canary\n",
}
DAMAGE = {
    "merge conflict": lambda text: text.replace("sops:\n", "=======\nsops:\n"),
    "duplicate key": lambda text: re.sub(r"( +password: .*\n)", r"\1\1", text),
    "truncated or malformed": lambda text: re.sub(r",tag:.*", "", text, count=1),
    "iv has": lambda text: re.sub(r"iv:....", "iv:", text, count=1),
    "no sops block": lambda text: text.partition("sops:\n")[0],
    "has no mac": lambda text: re.sub(r" +mac: .*\n", "", text),
    "no valid lastmodified": lambda text: re.sub(r"lastmodified: .*", "lastmodified: yesterday", text),
    "has no version": lambda text: re.sub(r" +version: .*\n", "", text),
    "plain text where": lambda text: text.replace("stringData:\n", "stringData:\n    token: canary\n"),
}


def check(repo, *arguments, **options):
    result = repo.run("check", *arguments, "-o", "json", **options)
    assert not result.shows("canary")
    return result


@pytest.fixture
def formats(repo):
    for name, text in FORMATS.items():
        repo.encrypt(f"secrets/{name}", text, fields=None)
    repo.write("README.md", "A value looks like `ENC[AES256_GCM,data:...]`.\n")
    repo.write("plain.yaml", config_map("conf"), secret("no-rule-covers-it", None, {"a": "b"}))
    repo.use_key()
    return repo


def test_sound_files_of_every_format_pass(formats):
    assert formats.run("check").stdout == "5 files checked, none broken\n"
    assert check(formats, "--decrypt").report["problems"] == []


def test_damage_is_found_in_every_format(formats):
    everything = {f"secrets/{name}" for name in FORMATS}
    for path in everything:
        formats.write(path, re.sub(r"^#.*\n", "", formats.read(path), flags=re.MULTILINE))
        corrupt(formats, path)
    assert check(formats).code == 0
    assert files_in(check(formats, "--decrypt").problems) == everything
    for path in everything:
        formats.edit(path, ",type:str]", ",type:")
    keyless = check(formats)
    assert keyless.code == 1 and files_in(keyless.problems) == everything


def test_each_kind_of_damage_is_named_without_the_key(repo):
    sound = repo.encrypt("sound.yaml", secret("db", "shop", {"password": "canary"})).read_text()
    for index, damage in enumerate(DAMAGE.values()):
        repo.write(f"broken/{index}.yaml", damage(sound))
    problems = check(repo).problems
    assert [problem["file"] for problem in problems] == [f"broken/{index}.yaml" for index in range(len(DAMAGE))]
    assert [(words, p["message"]) for words, p in zip(DAMAGE, problems, strict=True) if words not in p["message"]] == []


def test_creation_rules_catch_plain_secrets_and_other_recipients(repo):
    repo.encrypt("apps/sealed.secret.yaml", secret("a", "shop", {"key": "canary"}))
    repo.write("apps/forgotten.secret.yaml", secret("b", "shop", {"key": "canary"}))
    repo.write("apps/uncovered.yaml", secret("c", "shop", {"key": "canary"}))
    rule = {"path_regex": r"\.secret\.yaml$", "age": f"{repo.recipient},\nage1second"}
    repo.write(".sops.yaml", {"creation_rules": [rule]})
    problems = {problem["file"]: problem for problem in check(repo).problems}
    assert {file: problem["severity"] for file, problem in problems.items()} == {
        "apps/forgotten.secret.yaml": "error",
        "apps/sealed.secret.yaml": "warning",
    }
    assert "lacks age1second" in problems["apps/sealed.secret.yaml"]["message"]


def test_paths_narrow_the_check_and_ignored_files_are_left_out(repo):
    for folder in ("a", "b", "ignored"):
        repo.encrypt(f"{folder}/s.yaml", secret("db", "shop", {"key": "canary"}))
        conflict(repo, f"{folder}/s.yaml")
    repo.write(".gitignore", "ignored/\n")
    assert files_in(check(repo, cwd="a").problems) == {"a/s.yaml", "b/s.yaml"}
    assert files_in(check(repo, ".", "../ignored/s.yaml", cwd="a").problems) == {"a/s.yaml", "ignored/s.yaml"}
    assert repo.run("check", "absent.yaml").code == 2


def test_the_pre_commit_hook_runs_the_check_on_the_staged_files(repo):
    hook, *_ = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    repo.encrypt("s.yaml", secret("db", "shop", {"key": "canary"}))
    conflict(repo, "s.yaml")
    program, *arguments = hook["entry"].split()
    assert program == Path(repo.program[0]).name and repo.run(*arguments, "s.yaml").code == 1


def test_a_covered_secret_is_found_in_a_list_or_a_conflict_but_a_template_is_fine(repo):
    plain = secret("db", "shop", {"key": "canary"})
    repo.write(".sops.yaml", {"creation_rules": [{"age": repo.recipient}]})
    repo.write("list.yaml", {"apiVersion": "v1", "kind": "List", "items": [plain]})
    repo.write("conflict.yaml", plain)
    conflict(repo, "conflict.yaml", "stringData:")
    repo.write("template.yaml", secret("db", "shop", {"url": "pg://${user}:${pass}@db"}))
    repo.write("values.yaml", {"sops": {"enabled": True}, "note": "ENC[AES256_GCM,data:...] is what it looks like"})
    assert files_in(check(repo).problems) == {"list.yaml", "conflict.yaml"}
    repo.write(".sops.yaml", {"creation_rules": "all"})
    assert files_in(check(repo).problems) == {".sops.yaml"}
