"""What `status` says once the controllers have met a scenario's commit B."""

import time

from tests.conformance.reconciling import PATIENCE_SECONDS


def disagreements(stage, events):
    cause = stage.scenario.cause
    status = stage.run("status", "-n", stage.namespace, "-o", "json")
    first = [f"{own['kind']}/{own['name']}" for own in status.report["causes"]][:1]
    if (status.code, first) != ((1, [cause]) if cause and events.not_ready else (0, [])):
        yield f"status: exit {status.code} with {first} first, but not Ready are {events.not_ready}\n{status.stdout}"
    # A wait that does not end by itself has the same exit code at its time-out.
    start = time.monotonic()
    waited = stage.run("status", "-n", stage.namespace, "--revision=HEAD", "--wait", f"--timeout={PATIENCE_SECONDS}s")
    if waited.code != bool(events.not_ready) or time.monotonic() - start > PATIENCE_SECONDS / 2:
        yield f"status: --wait ends late or with {waited.code}, and not Ready are {events.not_ready}\n{waited.output}"
