"""Behaving as a kubectl plugin should: help, flags, logs, completion, pipes and terminals."""

import contextlib
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from kubectl_fluxdiff import __version__
from kubectl_fluxdiff.cli.app import command_line
from kubectl_fluxdiff.cli.arguments import normalised, options_of, seconds
from scripts.testbed.manifests import config_map, secret
from tests.support.repo import INSTALLED_PROGRAM

COMPLETER = Path(INSTALLED_PROGRAM).with_name("kubectl_complete-fluxdiff")
CANARY = "Zx9-canary-41"
ERASE_LINE = "\r\x1b[2K"
COLOUR = re.compile(r"\x1b\[\d+m")


@pytest.fixture
def changed(site):
    site.deploy(config_map("settings", site.namespace), secret("db", site.namespace, {"password": f"old-{CANARY}"}))
    site.edit("apps/configmap-settings.yaml", "blue", "green")
    site.edit("apps/secret-db.yaml", "old-", "new-")
    return site


def on_terminal(repo, *arguments, **env):
    """All that a run writes to the terminal that its three streams are on."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    written = b""
    with subprocess.Popen([*repo.program, *arguments], cwd=repo.root, env=repo.env | env, **streams):
        os.close(theirs)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with EIO.
            while piece := os.read(ours, 65536):
                written += piece
    os.close(ours)
    return written.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("words", [[], ["diff", "ks", "-h"], ["help", "build"], ["trace", "--help"]])
def test_help_has_examples_and_exit_codes_and_loads_no_client(repo, words):
    repo.program = ["kubectl", "fluxdiff"]
    repo.wrap("kubectl-fluxdiff", f'exec "{INSTALLED_PROGRAM}" "$@"')

    result = repo.run(*words, env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert result.code == 0, result
    assert result.stdout.startswith("Usage: kubectl fluxdiff")
    assert "Examples:" in result.stdout
    assert "Exit codes:" in result.stdout
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "typer" in imported
    assert not imported & {"kubernetes", "urllib3"}


@pytest.mark.parametrize("command", ["diff kustomization", "build kustomization", "trace"])
def test_every_flag_of_flux_is_known(repo, command):
    theirs = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", repo.call("flux", *command.split(), "--help"), re.MULTILINE)
    ours = options_of(command_line().commands[command.split()[0]])

    assert len(theirs) > 20
    assert {name for names in theirs for name in names} - {*ours, "", "-h", "--help"} == set()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-n shop --context=dev diff ks apps", "diff -n shop --context dev ks apps"),
        ("-n diff build", "build -n diff"),
        ("diff -rAn shop -ojson -lapp=web apps", "diff -r -A -n shop -o json -l app=web apps"),
        ("diff --recursive=false --decrypt=True --progress-bar=0", "diff --decrypt --no-progress-bar"),
        ("diff -v6 -v=0 --v 2 --verbose=false apps", "diff -v -v apps"),
        ("diff --color apps", "diff --color always apps"),
        ("check -- -odd.yaml", "check -- -odd.yaml"),
        ("--version", "version"),
    ],
)
def test_go_s_spellings(typed, meant):
    assert normalised(typed.split(), command_line()) == meant.split()


@pytest.mark.parametrize(("duration", "expected"), [("90s", 90), ("1m30s", 90), ("1.5h", 5400), ("250ms", 0.25)])
def test_go_s_durations(duration, expected):
    assert seconds("--timeout", duration) == expected


def test_command_lines_written_for_flux_work(changed):
    site = changed
    site.write("apps/junk.yaml", "not: [a manifest")
    site.write("apps.yaml", site.kustomization())
    common = [
        *("kustomization", "apps", "--path=./apps", "--kustomization-file", "apps.yaml", f"-n{site.namespace}"),
        *("--ignore-paths", "junk.yaml,/docs/**", f"--local-sources=GitRepository/{site.namespace}/fleet=."),
        *("--strict-substitute=true", "--in-memory-build", "-r", "--timeout=1m30s", "--kube-api-qps=50"),
    ]

    diff = site.run("diff", *common, "--progress-bar=false", "--ignore-not-found", "-o", "name")
    build = site.run("build", *common, "--dry-run", env={"KUBECONFIG": None})

    assert (diff.code, sorted(diff.stdout.split())) == (1, ["configmap/settings", "secret/db"]), diff
    assert (build.code, sorted(build.objects)) == (0, ["ConfigMap/settings", "Secret/db"]), build


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["dif"], "Did you mean 'diff'"),
        (["-n", "shop"], "Missing command"),
        (["diff", "--base"], "--base needs a value"),
        (["diff", "--timeout=soon"], "--timeout takes a duration"),
        (["diff", f"--tokn={CANARY}"], "No such option: --tokn"),
    ],
)
def test_a_usage_error_exits_2(repo, words, cause):
    result = repo.run(*words)

    assert (result.code, result.stdout) == (2, "")
    assert result.stderr.startswith("error: ")
    assert cause in result.stderr
    assert not result.shows(CANARY)


def test_version_shows_ours_and_the_programs_found(repo):
    repo.keep_on_path("kubectl", "git")
    repo.wrap("sops", "kill -9 $$")

    result = repo.run("version")

    assert result.code == 0
    assert f"kubectl-fluxdiff: {__version__}\n" in result.stdout
    assert re.search(r"^kubectl: 1\.\d+\.\d+ \(/", result.stdout, re.MULTILINE)
    assert "kustomize: not found" in result.stdout
    assert "sops: sops was killed" in result.stdout


def test_verbose_logs_requests_and_commands_without_secrets(site, cluster):
    site.cluster.apply(secret("variables", site.namespace, {"tenant": "canary-tenant"}))
    site.encrypt("apps/db.yaml", secret("db", site.namespace, {"password": CANARY}))
    site.write("apps/named.yaml", config_map("for-${tenant}", site.namespace))
    variables = {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}
    site.applied(by=site.kustomization(decryption={"provider": "sops"}, postBuild=variables))
    site.use_key()

    result = site.run("diff", "apps", "--decrypt", "-v=6", "--token", cluster.tokens["operator"])

    assert result.code == 1, result
    for logged in ("GET /apis/kustomize.toolkit.fluxcd.io/v1/", "PATCH /api/v1/", "run kustomize build", "run sops"):
        assert logged in result.stderr
    assert not any(map(result.shows, (CANARY, "canary-tenant", cluster.tokens["operator"]))), result


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ([""], ["build", "check", "compare", "diff", "get", "split", "status", "trace", "validate", "version", ":4"]),
        (["--cont"], ["--context", ":4"]),
        (["diff", "-o", "m"], ["markdown", ":4"]),
        (["build", "--output="], ["json", "yaml", ":4"]),
        (["diff", "--path", ""], [":0"]),
        (["diff", "ks", ""], [":4"]),
    ],
)
def test_completion_with_no_cluster(repo, words, offered):
    repo.program = [COMPLETER]

    result = repo.run(*words)

    assert (result.code, result.stdout.split(), result.stderr) == (0, offered, "")


def test_kubectl_completes_kustomizations_and_namespaces(site):
    site.applied()
    site.wrap("kubectl-fluxdiff", f'exec "{INSTALLED_PROGRAM}" "$@"')
    site.wrap("kubectl_complete-fluxdiff", f'exec "{COMPLETER}" "$@"')
    site.program = ["kubectl", "__complete", "fluxdiff"]

    assert site.run("diff", "ks", "a").stdout.split() == ["apps", ":4"]
    assert site.run("-n", "default", "build", "a").stdout.split() == [":4"]
    assert site.run("-n", site.namespace[:-1]).stdout.split() == [site.namespace, ":4"]


def test_the_external_diff_gets_sanitized_files(changed):
    changed.write("apps/new.yaml", config_map("new", changed.namespace))

    result = changed.run("diff", "apps", env={"KUBECTL_EXTERNAL_DIFF": "diff -U 100 -N"})

    assert result.code == 1
    assert f"/live/v1.ConfigMap.{changed.namespace}.settings" in result.stdout
    assert result.stdout.count("+  colour: green") == 1
    assert "@@ -0,0 " in result.stdout
    assert not result.shows(CANARY)
    assert not any(result.shows(f"{age}-{CANARY}") for age in ("old", "new"))


@pytest.mark.parametrize(
    ("command", "cause"),
    [("no-such-differ", "was not found"), ("diff --nonsense", "exit status 2"), ("diff '", "no closing quotation")],
)
def test_a_broken_external_diff_is_an_error(changed, command, cause):
    result = changed.run("diff", "apps", env={"KUBECTL_EXTERNAL_DIFF": command})

    assert result.code == 2
    assert cause in result.stderr


def test_the_external_diff_has_the_terminal(changed):
    changed.wrap("viewer", "[ -t 0 ] && [ -t 1 ] && echo interactive")

    assert f"{ERASE_LINE}interactive\n" in on_terminal(changed, "diff", "apps", KUBECTL_EXTERNAL_DIFF="viewer")


@pytest.mark.parametrize("words", [["build", "--dry-run", "--path=apps"], ["--help"]])
def test_a_closed_pipe_ends_quietly(repo, words):
    repo.write("apps/settings.yaml", config_map("settings"))
    reader, writer = os.pipe()
    os.close(reader)

    done = subprocess.run([*repo.program, *words], cwd=repo.root, env=repo.env, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)

    assert (done.returncode, done.stderr) == (0, b"")
    assert not list(repo.tmp.iterdir())


def test_a_terminal_gets_colour_and_progress_that_leaves_no_trace(changed):
    written, piped = on_terminal(changed, "diff", "apps"), changed.run("diff", "apps")

    progress, _, screen = written.rpartition(ERASE_LINE)
    assert "reading the cluster" in progress
    assert "\n" not in progress
    assert "\x1b[32m+  colour: green" in screen
    assert COLOUR.sub("", screen) == piped.stdout
    assert "\x1b" not in piped.output


def test_colour_and_progress_can_be_overridden(changed):
    assert "\x1b" not in on_terminal(changed, "diff", "apps", "--progress-bar=false", NO_COLOR="1")
    assert not COLOUR.search(on_terminal(changed, "diff", "absent", "--color=never"))
    assert COLOUR.search(changed.run("diff", "apps", "--color=always", env={"NO_COLOR": "1"}).stdout)
