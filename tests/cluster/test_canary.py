"""Generated fleets: no planted secret reaches any output, or the disk. tests/canary holds the generator.

CANARY_SEEDS=FIRST-LAST, or one number, chooses other seeds. Each takes about ten seconds of CPU.
"""

import os
import random
import re

import pytest

from tests.canary.fleet import QUICK_SEEDS, Fleet, cases_of, chosen_cases
from tests.canary.leaks import DiskWatch, lines_with
from tests.canary.outputs import DRY_RUN, EVERY_FIELD, RENDER, WHOLE_OBJECTS, Output, outputs_of
from tests.canary.plants import OWNERS_NAME
from tests.canary.routes import ROUTES

_FIRST, _, _LAST = os.environ.get("CANARY_SEEDS", "").partition("-")
SEEDS = range(int(_FIRST), int(_LAST or _FIRST) + 1) if _FIRST else QUICK_SEEDS
ALL_BUT_SECRETS = ["configmaps", "deployments", "kustomizations", "gitrepositories", "helmreleases", "helmcharts"]


HARD_CASES = [
    ("sops_patch", "rotation"),
    ("plugin_and_replacement", "literal_after_rotation"),
    ("sops_patch", "take_over_that_ignores_the_field"),
    ("parents_variable_in_childs_name", "edit_nearby"),
    ("parents_variable_in_childs_name", "rotation"),
    ("variable_of_parent_elsewhere", "rotation"),
    ("sops_patch_of_parent_elsewhere", "edit_nearby"),
    ("values_from_secret", "edit_after_take_over"),
]
"""Each tests a defence that few other cases need, so they run whatever the seeds."""
INPUT_ROUTES = {
    "values": ("values_from_sops_secret_through_post_renderer", "sops_value_in_release"),
    "vars": ("variable_from_config_map_that_a_parent_fills", "sops_value_in_childs_spec"),
}


@pytest.fixture
def plant(site):
    fleets = []
    site.use_key()
    site.grant(["get", "list"], ALL_BUT_SECRETS)

    def build(cases):
        fleets.append(Fleet(site, cases := list(cases)))
        return cases

    yield build
    for fleet in fleets:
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
    is_in_use = case.history in ("edit_nearby", "refusal")
    if "viewer" in output.words:
        return not (is_in_use and case.old.place is OWNERS_NAME)
    if output.words[0] != "diff":
        return not (is_in_use and case.old.text == case.old.secret and len(case.old.text) > 5)
    if is_in_use:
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
    sections = re.findall(r"^(?:kustomization|resourceset) \S+/(p\d+).*\n((?:.+\n)*)", report, re.MULTILINE)
    reached = {name for name, lines in sections if re.search(r"^(configmap|deployment|secret)\b", lines, re.MULTILINE)}
    return [f"{case}\n  is not in the report" for case in cases if case.old.name not in reached]


def assert_no_leak(site, cases, outputs):
    """The first output must be a diff in the text format."""
    watch, faults = DiskWatch(site), []
    for number, output in enumerate(outputs):
        result = run(site, cases, watch, output)
        faults += leaks(cases, output, result.output, watch.take())
        faults += unreported(cases, result.stdout) if number == 0 else []
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_secret_is_printed_or_written(site, plant, seed):
    assert_no_leak(site, plant(cases_of(seed, site.namespace)), outputs_of(seed, random.Random(seed)))


def test_nor_is_one_in_the_hard_cases(site, plant):
    outputs = [
        Output((*WHOLE_OBJECTS.words, "--decrypt"), external_diff=True),
        Output(WHOLE_OBJECTS.words, shallow=True, external_diff=True),
        Output((*WHOLE_OBJECTS.words, "--context", "viewer")),
        Output(("trace",)),
        Output(("trace", "--field", "data")),
        Output(("trace", *RENDER, *DRY_RUN, *EVERY_FIELD)),
    ]
    assert_no_leak(site, plant(chosen_cases(HARD_CASES, site.namespace)), outputs)


def test_nor_is_one_among_values_and_variables(site, plant):
    asked = [(what, route) for what, routes in INPUT_ROUTES.items() for route in routes]
    cases = plant(chosen_cases([(route, "rotation") for _, route in asked], site.namespace))
    outputs = [Output(("trace", *RENDER, *DRY_RUN, *EVERY_FIELD, "-o", "json"))]
    for (what, _), case in zip(asked, cases, strict=True):
        # The last Kustomization is the one whose spec or ConfigMap holds the secret.
        name = case.old.owner if what == "values" else case.story.merge.applied[-1][0]["metadata"]["name"]
        outputs += [Output(("get", what, name)), Output(("get", what, name, *DRY_RUN, "-o", "json"))]
    watch = DiskWatch(site)
    for output in outputs:
        result = run(site, cases, watch, output)
        # With no cluster, a variable from a Secret that only the cluster has is unknown.
        assert "***" in result.stdout or (DRY_RUN[0] in output.words and "unknown" in result.stderr), (
            str(output),
            result,
        )
        assert list(leaks(cases, output, result.output, watch.take())) == []


@pytest.mark.parametrize("history", ["edit_nearby", "source_dropped"])
def test_nor_is_one_that_a_plugin_made_when_plugins_are_off(site, plant, history):
    cases = plant(chosen_cases([("plugin_and_replacement", history)], site.namespace))
    watch, outputs = DiskWatch(site), [Output(("trace", "--field", "data.dsn")), Output(("diff",))]
    assert [leak for o in outputs for leak in leaks(cases, o, run(site, cases, watch, o).output, watch.take())] == []


def test_every_route_carries_a_secret_that_the_search_finds_when_it_is_asked_for(site, plant):
    cases = plant(chosen_cases([(route.name, "edit_nearby") for route in ROUTES], site.namespace))
    shown = site.run("build", *RENDER, "-n", site.namespace, "--decrypt", "--show-secrets").stdout
    assert [str(case) for case in cases if not lines_with(case.old_traces, shown)] == []


def test_the_watch_sees_a_file_that_exists_only_while_a_program_runs(repo):
    watch = DiskWatch(repo)
    repo.write("apps/kustomization.yaml", "configMapGenerator: [{name: briefly-on-disk}]\n")
    repo.run("build", "--dry-run", "--path", "apps", "--no-cache")
    assert "briefly-on-disk" in watch.take()
    assert "briefly-on-disk" not in watch.take()
