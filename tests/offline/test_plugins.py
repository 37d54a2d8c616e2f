"""Kustomize plugins, starting from the overlay in examples/plugins."""

import shutil
from pathlib import Path

import psutil
import pytest

from scripts.testbed.manifests import config_map, manifest, overlay

EXAMPLE = Path(__file__).parents[2] / "examples/plugins"
PLUGIN = "plugin/example.test/v1/secretfetcher/SecretFetcher"
PATCHED = {"password": "password-of-dev", "token": "token-of-dev"}
ENABLE = "--enable-alpha-plugins"
CANARY = "hvs.CAESIJ7x9Qz41"
PRINT_SECRET = (
    f"printf 'apiVersion: v1\\nkind: Secret\\nmetadata: {{name: fetched}}\\nstringData: {{token: {CANARY}}}\\n'"
)


def with_example(repo):
    shutil.copytree(EXAMPLE, repo.root, dirs_exist_ok=True)
    repo.env["KUSTOMIZE_PLUGIN_HOME"] = str(repo.root / "plugin")
    return repo


@pytest.fixture
def example(repo):
    return with_example(repo)


@pytest.fixture
def mended(example):
    example.edit("base/kustomization.yaml", "generators:", "resources:")
    return example


def build(repo, *flags, **options):
    return repo.run("build", "--dry-run", "--path", "overlays/dev", *flags, **options)


def write_script(repo, path, script):
    repo.write(path, f"#!/bin/sh\n{script}\n").chmod(0o755)


def values(result):
    assert result.code == 0, result
    return result.objects["Secret/app-secrets"]["stringData"]


def test_without_the_flag_nothing_runs_and_the_error_says_what_to_pass(example):
    write_script(example, PLUGIN, 'touch "$HOME/ran"')

    result = build(example)

    assert result.code == 2
    assert all(word in result.stderr for word in ("SecretFetcher", "base/kustomization.yaml", ENABLE)), result
    assert not (example.home / "ran").exists()


@pytest.mark.parametrize("program", ["kustomize", "kubectl"])
def test_a_layout_that_kustomize_rejects_is_built_as_it_was_meant(example, program):
    with pytest.raises(RuntimeError, match=r"v1/secret/Secret\.so"):
        example.call("kustomize", "build", ENABLE, "overlays/dev")
    example.keep_on_path(program, "git", "cat")

    result = build(example, ENABLE, "--show-secrets")

    assert values(result) == PATCHED
    assert result.objects["Secret/app-secrets"]["metadata"]["namespace"] == "dev"
    assert "Warning: base/kustomization.yaml: kustomize itself rejects this layout" in result.stderr
    assert "`resources` for `generators`" in result.stderr
    assert result.stderr.count("Flux's controller runs no plugins") == 1


def test_the_base_s_own_arguments_need_not_work(example):
    example.edit(PLUGIN, "shift 2", 'shift 2\n[ "$folder" = dev ]')

    assert values(build(example, ENABLE, "--show-secrets")) == PATCHED


def test_the_mended_layout_needs_no_advice_and_hides_its_values(mended):
    result = build(mended, ENABLE, "-v")

    assert values(result).keys() == PATCHED.keys()
    assert not any(map(result.shows, PATCHED.values()))
    assert "rejects" not in result.stderr


@pytest.mark.parametrize(("variable", "home"), [(None, ".config/kustomize/plugin"), ("xdg", "xdg/kustomize/plugin")])
def test_plugins_are_found_in_kustomize_s_other_homes(mended, variable, home):
    shutil.move(mended.root / "plugin", mended.home / home)
    env = {"KUSTOMIZE_PLUGIN_HOME": None, "XDG_CONFIG_HOME": variable and mended.home / variable}

    assert values(build(mended, ENABLE, "--show-secrets", env=env)) == PATCHED


def test_a_plugin_reads_files_beside_its_listing(mended):
    mended.write("overlays/dev/fetched.txt", config_map("beside"))
    write_script(mended, PLUGIN, "cat fetched.txt")

    assert list(build(mended, ENABLE, env={"KUSTOMIZE_PLUGIN_HOME": "plugin"}).objects) == ["ConfigMap/beside"]


@pytest.fixture
def two_stages(repo):
    """The base's generator prints the configuration of the example's."""
    with_example(repo)
    repo.write("base/kustomization.yaml", overlay(generators=["planner.yaml"]))
    repo.write("base/planner.yaml", manifest("example.test/v1", "Planner", "planner"))
    write_script(repo, "plugin/example.test/v1/planner/Planner", "cat secret-fetcher.yaml")
    return repo


def test_a_generator_of_generator_configurations_is_left_alone(two_stages):
    result = build(two_stages, ENABLE, "--show-secrets")

    assert values(result) == PATCHED
    assert "rejects" not in result.stderr


def test_a_missing_second_stage_is_not_taken_for_a_wrong_layout(two_stages):
    two_stages.remove(PLUGIN)

    result = build(two_stages, ENABLE)

    assert (result.code, result.stdout) == (2, "")
    assert f"expects an executable at {two_stages.root / PLUGIN}" in result.stderr


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "was not found"),
        (lambda file: file.chmod(0o644), "is not executable"),
        (lambda file: file.parent.rename(file.parent.with_name("secret-fetcher")), "secret-fetcher/SecretFetcher"),
    ],
    ids=["missing", "not executable", "misspelled folder"],
)
def test_an_unusable_plugin_gets_the_path_that_was_expected(example, damage, cause):
    damage(example.root / PLUGIN)

    result = build(example, ENABLE)

    assert result.code == 2
    assert str(example.root / PLUGIN) in result.stderr
    assert cause in result.stderr
    assert "Go object code" not in result.stderr


@pytest.mark.parametrize("layout", ["example", "mended"])
def test_a_failing_plugin_gets_its_exit_status_and_its_words_without_its_secrets(request, layout):
    repo = request.getfixturevalue(layout)
    write_script(repo, PLUGIN, f"{PRINT_SECRET}; echo 'permission denied for {CANARY}' >&2; exit 7")

    result = build(repo, ENABLE, "-v")

    assert (result.code, result.stdout) == (2, "")
    assert result.stderr.endswith("a plugin failed with exit status 7: permission denied for ***\n")
    assert not result.shows(CANARY)


@pytest.mark.parametrize(
    "script",
    [
        f"echo {CANARY}",
        f"printf 'apiVersion: v1\\nkind: Secret\\nstringData: {{token: {CANARY}}}\\n'",
    ],
    ids=["no YAML", "no name"],
)
def test_no_error_of_kustomize_quotes_what_a_plugin_printed(mended, script):
    write_script(mended, PLUGIN, script)

    result = build(mended, ENABLE)

    assert result.code == 2
    assert not result.shows(CANARY), result


def test_a_hanging_plugin_times_out_and_is_stopped(example):
    write_script(example, PLUGIN, f'echo $$ > "$HOME/pid"; echo {CANARY} >&2; exec sleep 600')

    result = build(example, ENABLE, "--timeout=4s")

    assert result.code == 2
    assert "timed out" in result.stderr
    assert not result.shows(CANARY)
    pid = int((example.home / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.fixture
def function(repo):
    annotations = {"config.kubernetes.io/function": "exec:\n  path: ./fetch.sh\n"}
    repo.write("overlays/dev/fetch.yaml", manifest("example.test/v1", "Fetch", "fetch", annotations=annotations))
    repo.write("overlays/dev/kustomization.yaml", overlay(generators=["fetch.yaml"]))
    write_script(repo, "overlays/dev/fetch.sh", f'touch "$HOME/ran"; {PRINT_SECRET}')
    return repo


def test_a_krm_function_needs_both_flags(function):
    refused = build(function, ENABLE)
    assert refused.code == 2
    assert f"{ENABLE} --enable-exec" in refused.stderr
    assert not (function.home / "ran").exists()

    built = build(function, ENABLE, "--enable-exec")
    assert list(built.objects) == ["Secret/fetched"], built
    assert not built.shows(CANARY)


def test_what_a_function_logs_is_hidden_when_a_later_step_fails(function):
    write_script(function, "overlays/dev/fetch.sh", f"echo 'logged in as {CANARY}' >&2; {PRINT_SECRET}")
    stray = {"patch": "{apiVersion: v1, kind: Service, metadata: {name: absent}}"}
    function.write("overlays/dev/kustomization.yaml", overlay(generators=["fetch.yaml"], patches=[stray]))

    result = build(function, ENABLE, "--enable-exec")

    assert result.code == 2
    assert not result.shows(CANARY), result


def test_a_krm_function_cannot_run_in_kubectl(function):
    function.keep_on_path("kubectl", "git")

    result = build(function, ENABLE, "--enable-exec")

    assert result.code == 2
    assert "install kustomize" in result.stderr


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda file: file.unlink(), "was not found"), (lambda file: file.write_text("#!/bin/sh\nexit 7"), "status 7")],
    ids=["missing", "failing"],
)
def test_an_unusable_krm_function_gets_the_cause(function, damage, cause):
    damage(function.root / "overlays/dev/fetch.sh")

    result = build(function, ENABLE, "--enable-exec")

    assert result.code == 2
    assert cause in result.stderr, result
