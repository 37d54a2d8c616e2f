"""Compare our ResourceSet templates with Flux Operator's on seeded random ones: python -m tests.conformance.templates

$FLUX_CONTROLLERS is a folder that holds `flux-operator-cli`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.support.documents import same
from tests.support.resource_sets import error_of, rendering, resource_set
from tests.support.templates import INPUTS, Generator

BATCH = 100
# What we refuse on purpose, with an error that says so, although the operator writes something.
DECLINED = ("kubectl fluxdiff lacks", "Go's error message", "the limit of")


def real_objects(program, steps):
    """Each object by its name, or the operator's error message."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as file:
        file.write(yamlio.dump(resource_set(inputs=[INPUTS], steps=steps)))
        file.flush()
        done = subprocess.run([program, "build", "rset", "-f", file.name], capture_output=True, timeout=120)
    if done.returncode:
        return done.stderr.decode(errors="replace").strip()
    return {document.value["metadata"]["name"]: document.value for document in yamlio.parse(done.stdout)}


def disagreements(program, cases):
    """One error fails a whole run of the operator, so a batch that fails is halved until its cause stands alone."""
    real = real_objects(program, [step for step, _ in cases])
    if isinstance(real, str) and len(cases) > 1:
        yield from disagreements(program, cases[: len(cases) // 2])
        yield from disagreements(program, cases[len(cases) // 2 :])
        return
    for step, ours in cases:
        theirs = real if isinstance(real, str) else real.get(step["name"])
        if not (isinstance(ours, str) and isinstance(theirs, str)) and not same(ours, theirs):
            yield step, ours, theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    program = Path(os.environ.get("FLUX_CONTROLLERS", ""), "flux-operator-cli").resolve()
    if not program.is_file():
        parser.error("set FLUX_CONTROLLERS to a folder that holds flux-operator-cli")
    rendered, failed, counts = [], [], Counter(disagree=0)
    for seed in range(options.first_seed, options.first_seed + options.count):
        step = Generator(seed).step(f"seed-{seed}")
        result = rendering(inputs=[INPUTS], steps=[step])
        if not result.failed:
            rendered.append((step, result.objects[0].content if result.objects else None))
        elif any(reason in error_of(result) for reason in DECLINED):
            counts["declined"] += 1
        else:
            failed.append((step, error_of(result)))
    batches = [rendered[start : start + BATCH] for start in range(0, len(rendered), BATCH)]
    for batch in [*batches, *([case] for case in failed)]:
        for step, *results in disagreements(program, batch):
            counts["disagree"] += 1
            template = step.get("resourcesTemplate", "").partition("^")[2] or step["resources"][0]["data"]
            ours, theirs = (result.get("data") if isinstance(result, dict) else result for result in results)
            print(f"{step['name']}: {template!r}\n  ours:   {ours!r}\n  theirs: {theirs!r}")
    print(
        f"{len(rendered)} rendered, {len(failed)} failed, {counts['declined']} declined, {counts['disagree']} disagree"
    )
    return bool(counts["disagree"])


if __name__ == "__main__":
    sys.exit(main())
