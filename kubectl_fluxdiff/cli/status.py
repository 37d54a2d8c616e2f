"""`kubectl fluxdiff status`"""

import time
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from kubectl_fluxdiff.cli.options import GeneralOptions, flag
from kubectl_fluxdiff.model.problems import counted
from kubectl_fluxdiff.model.status_report import StatusReport

if TYPE_CHECKING:
    from kubectl_fluxdiff.cli.session import Session

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 5.0
_SECONDS_FOR_THE_REPORT = 3.0


def status(
    general: GeneralOptions,
    output: Annotated[Literal["text", "json", "yaml"], flag("-o --output", "The output format.")] = "text",
    wait: Annotated[bool, flag("--wait", "Watch until all is well, Flux is stuck for good, or --timeout.")] = False,
    all_namespaces: Annotated[bool, flag("-A --all-namespaces", "Disregard -n. With no -n, all are read.")] = False,
) -> int:
    """Say why Flux is stuck or, with --revision, whether a commit has landed.

    \b
    Examples:
      kubectl fluxdiff status
      kubectl fluxdiff status -n shop -o json
      kubectl fluxdiff status --revision HEAD --wait --timeout 10m    # after a merge

    \b
    Exit codes:
      0  all is well, or the commit is applied and Ready
      1  it is not
      2  an error
    """
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.printers.status import status_document, status_lines
    from kubectl_fluxdiff.printers.structured import serialise

    # The commit is what is awaited here, and does not stand in for the working tree.
    session = Session(replace(general, revision=None))
    namespace = "" if all_namespaces else general.namespace or ""
    report = session.supervise(lambda: _watched(session, namespace, general.revision, waits=wait))
    session.console.problems(report.problems)
    session.console.result(status_lines(report) if output == "text" else serialise(status_document(report), output))
    return 0 if report.is_well else 1


def _watched(session: "Session", namespace: str, revision: str | None, *, waits: bool) -> StatusReport:
    from kubectl_fluxdiff.status.objects import FluxObjects
    from kubectl_fluxdiff.support.concurrency import warm_up

    cluster = session.cluster
    # The rest loads while the first requests are under way.
    warm_up(partial(FluxObjects.read, cluster, namespace))
    from kubectl_fluxdiff.cli.workspaces import cluster_workspace
    from kubectl_fluxdiff.printers.terminal import Line
    from kubectl_fluxdiff.status.diagnosis import Diagnosis
    from kubectl_fluxdiff.status.landing import Commit, Followers
    from kubectl_fluxdiff.status.reporting import status_report

    commit = None if revision is None else Commit(revision, session.checkout)
    pause, was_stuck, said = _FIRST_PAUSE, False, ""
    while True:
        start = time.monotonic()
        diagnosis = Diagnosis(FluxObjects.read(cluster, namespace), cluster_workspace(session, cluster))
        followers = Followers(commit, diagnosis) if commit else None
        watched = followers or diagnosis
        # One look may fall between two steps of Flux, so it must be stuck twice in a row.
        is_stuck = waits and watched.is_stuck()
        is_done = not watched.pending and bool(followers is None or followers.sources)
        spare = session.runtime.remaining() - 2 * (time.monotonic() - start) - _SECONDS_FOR_THE_REPORT
        if not waits or is_done:
            return status_report(diagnosis, namespace, followers)
        if spare <= 0 or (is_stuck and was_stuck):
            why = "--timeout is running out" if spare <= 0 else "Flux will not get past this by itself"
            session.console.remark([Line(f"stopped waiting, since {why}")])
            return status_report(diagnosis, namespace, followers)
        kinds = Counter(id.kind for id in watched.pending)
        progress = f"waiting for {', '.join(map(counted, kinds.values(), kinds)) or 'a source that has the commit'}"
        if progress != said:
            session.console.remark([Line(said := progress)])
        time.sleep(min(pause, spare))
        cluster, pause, was_stuck = cluster.afresh(), min(pause * 1.3, _LONGEST_PAUSE), is_stuck
