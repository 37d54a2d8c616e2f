"""Generated fleets: no planted secret reaches any output, or the disk. tests/canary holds the generator.

CANARY_SEEDS=FIRST-LAST, or one number, chooses other seeds. Forty in a row pair every route with every history.
"""

import os
import random

import pytest

from tests.canary.fleet import Fleet, cases_of
from tests.canary.leaks import DiskWatch, lines_with
from tests.canary.outputs import RENDER, REPORT, outputs_of

_FIRST, _, _LAST = os.environ.get("CANARY_SEEDS", "0-3").partition("-")
SEEDS = range(int(_FIRST), int(_LAST or _FIRST) + 1)
ALL_BUT_SECRETS = ["configmaps", "deployments", "kustomizations", "gitrepositories", "helmreleases", "helmcharts"]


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
    return site.run(*words, cwd="../shallow" if output.shallow else ".", env=env)


def is_admitted(case, output):
    """The exception in docs/secrets.md: an old name, key or image that nothing shows to have come from a secret."""
    return False


def unreached(cases, result):
    """A case that the report does not show as a change would pass without testing anything."""
    changed = {entry["name"].partition("-")[0] for k in result.report["kustomizations"] for entry in k["objects"] if entry["action"] != "unchanged" and entry["kind"] in ("ConfigMap", "Deployment", "Secret")}
    return [str(case) for case in cases if case.old.name not in changed]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_secret_is_printed_or_written(site, seed):
    cases = list(cases_of(seed, site.namespace))
    Fleet(site, cases)
    site.use_key()
    site.grant(["get", "list"], ALL_BUT_SECRETS)
    watch = DiskWatch(site)
    faults = []
    for output in outputs_of(seed, random.Random(seed)):
        result = run(site, cases, watch, output)
        assert result.stdout and "internal error" not in result.stderr, (str(output), result)
        texts = {"prints": result.output, "writes": watch.take()}
        open(f"/tmp/canary-out/{seed}-{len(os.listdir('/tmp/canary-out'))}", "w").write(f"{output}\n" + "\n".join(map(str, cases)) + "\n" + repr(result))  # DEBUG
        for case in cases:
            pieces = case.new_traces | (set() if is_admitted(case, output) else case.old_traces)
            for verb, text in texts.items():
                faults += [f"{case}\n  `{output}` {verb}: {line.strip()[-200:]}" for line in lines_with(pieces, text)[:2]]
        if output.words[: len(REPORT.words)] == REPORT.words:
            faults += [f"{case}\n  is not in the report" for case in unreached(cases, result)]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
