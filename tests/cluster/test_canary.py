"""Generated fleets: no planted secret reaches any output, or the disk. tests/canary holds the generator.

CANARY_SEEDS=FIRST-LAST, or one number, chooses other seeds. Each takes about ten seconds of CPU.
"""

import os
import random

import pytest

from tests.canary.fleet import QUICK_SEEDS, Fleet, cases_of
from tests.canary.leaks import DiskWatch, lines_with
from tests.canary.outputs import RENDER, outputs_of

_FIRST, _, _LAST = os.environ.get("CANARY_SEEDS", "").partition("-")
SEEDS = range(int(_FIRST), int(_LAST or _FIRST) + 1) if _FIRST else QUICK_SEEDS
ALL_BUT_SECRETS = ["configmaps", "deployments", "kustomizations", "gitrepositories", "helmreleases", "helmcharts"]


@pytest.fixture
def cases(site, seed):
    found = list(cases_of(seed, site.namespace))
    fleet = Fleet(site, found)
    site.use_key()
    site.grant(["get", "list"], ALL_BUT_SECRETS)
    yield found
    fleet.remove_owners()


def run(site, cases, watch, output):
    words, env = output.words, {}
    if words[0] == "trace":
        # A trace repeats the name that the user types, so it is given no secret one.
        objects = [case.old.holder("public") for case in cases]
        words += tuple(f"{obj['kind']}/{obj['metadata']['name']}" for obj in objects if site.cluster.exists(obj))
    else:
        words += ("-n", site.namespace)
    if output.external_diff:
        env["KUBECTL_EXTERNAL_DIFF"] = site.wrap("viewer", f'{watch.look}\nexec diff -ruN "$@"')
    result = site.run(*words, cwd="../shallow" if output.shallow else ".", env=env)
    assert result.stdout and "internal error" not in result.stderr, (str(output), result)
    return result


def may_show_old_secret(case, output):
    """The exception that docs/secrets.md admits: a name, key or image in the cluster that no rendering explains."""
    if not case.old.place.identifies or "--base" in output.words:
        return False
    if output.words[0] != "diff" or "viewer" in output.words:
        return True
    if case.history in ("edit_nearby", "refusal"):
        return False
    is_rendered_again = case.history in ("rotation", "literal_after_rotation") and not case.story.second.releases
    return output.shallow or not is_rendered_again


def leaks(cases, output, printed, written):
    for case in cases:
        pieces = case.new_traces | (set() if may_show_old_secret(case, output) else case.old_traces)
        for verb, text in (("prints", printed), ("writes", written)):
            yield from (f"{case}\n  `{output}` {verb}: {line.strip()[:300]}" for line in lines_with(pieces, text)[:1])


def unreported(cases, report):
    """A case whose object the diff does not reach would pass without testing anything."""
    reached = {
        section["name"].partition("-")[0]
        for section in report["kustomizations"]
        for entry in section["objects"]
        if entry["action"] != "unchanged" and entry["kind"] in ("ConfigMap", "Deployment", "Secret")
    }
    return [f"{case}\n  is not in the report" for case in cases if case.old.name not in reached]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_secret_is_printed_or_written(site, seed, cases):
    watch, faults = DiskWatch(site), []
    for number, output in enumerate(outputs_of(seed, random.Random(seed))):
        result = run(site, cases, watch, output)
        faults += leaks(cases, output, result.output, watch.take())
        faults += unreported(cases, result.report) if number == 0 else []
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("seed", [0])
def test_the_search_finds_the_secrets_that_are_asked_for(site, seed, cases):
    """This also shows that each route carries its secret, and that the transforms here agree with the product's."""
    shown = site.run("build", *RENDER, "-n", site.namespace, "--decrypt", "--show-secrets").stdout
    carried = [case for case in cases if case.history in ("rotation", "first_use")]
    assert carried and all(case.new.text in shown and lines_with(case.new_traces, shown) for case in carried)


def test_the_watch_sees_a_file_that_exists_only_while_a_program_runs(repo):
    watch = DiskWatch(repo)
    repo.write("apps/kustomization.yaml", "configMapGenerator: [{name: briefly-on-disk}]\n")
    repo.run("build", "--dry-run", "--path", "apps")
    assert "briefly-on-disk" in watch.take()
    assert "briefly-on-disk" not in watch.take()
