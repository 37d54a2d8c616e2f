"""The summary line, which every format shares."""

from collections import Counter
from collections.abc import Callable

from kubectl_fluxdiff.model.problems import counted, listed
from kubectl_fluxdiff.model.report import CHANGES, Caveat, ComparisonReport, DiffReport, Risk, ValidationReport
from kubectl_fluxdiff.printers.problems import problems_of

_ORIGINS = {"assumed": " (assumed)"}


def summary(report: DiffReport) -> str:
    counts = ", ".join(f"{count} {report.word_for(action)}" for action, count in report.summary().items())
    verdict = counts or _without_counts(report)
    across = f" in {len(report.clusters)} clusters" if len(report.clusters) > 1 else ""
    return "; ".join(filter(None, (verdict and verdict + across, tally(report), *limits_of(report), basis(report))))


def tally(report: DiffReport) -> str:
    """How many errors there are. The warnings are counted too where they are a part of the result."""
    problems = problems_of(report)
    errors = sum(problem.is_error for problem in problems)
    if isinstance(report, ValidationReport):
        return f"{counted(errors, 'error')}, {counted(len(problems) - errors, 'warning')}"
    return counted(errors, "error") if errors else ""


def all_clear(report: DiffReport) -> str:
    """What a reviewer is told of a change that has no error, and no risk but a restart."""
    if isinstance(report, ComparisonReport):
        return ""
    if report.has_errors or report.risks() - {Risk.RESTART} or CHANGES.isdisjoint(report.summary()):
        return ""
    return "No risk was found" + " in what was judged" * report.is_partly_judged


def basis(report: DiffReport, quote: Callable[[str], str] = str) -> str:
    """What judged the objects, and for which Flux. A review that changes nothing needed neither."""
    judge = report.judge
    if judge.name != "cluster" and not (report.summary() or report.has_errors):
        return ""
    releases = (
        f"{flux.earlier and f'{flux.earlier} to '}{flux.version}{_ORIGINS.get(flux.origin, '')}" for flux in report.flux
    )
    flux = f"Flux {' and '.join(sorted(set(releases)))}" if report.flux else ""
    if judge.name == "cluster":
        return ", ".join(filter(None, (judge.context and f"context {quote(judge.context)}", flux)))
    other = f" (not {' or '.join(judge.wanted)})" if judge.wanted else ""
    by = f"a scratch API server {judge.kube_version}{other}" if judge.kube_version else "the built-in checks"
    return f"judged by {by}{flux and f', for {flux}'}"


def _without_counts(report: DiffReport) -> str:
    if report.has_errors and report.unaffected:
        return f"{counted(report.unaffected, 'other Kustomization')} unaffected"
    if report.has_errors or report.is_all_skipped:
        return "nothing was compared"
    return "" if report.is_partly_judged else "no changes"


def limits_of(report: DiffReport, quote: Callable[[str], str] = str) -> list[str]:
    """What the counts leave out. `quote` is for text that comes from the checkout."""
    failed = Counter(section.id.kind for section in report.kustomizations if section.failed)
    skipped = Counter(section.id.kind for section in report.kustomizations if section.skip_reason)
    caveats = report.caveats()
    limits = []
    changed = "" if isinstance(report, ValidationReport) else "changed "
    unjudged = {f"{changed}file": list(report.unjudged)}
    for id in report.unjudged_owners:
        unjudged.setdefault(f"{changed}{id.kind}", []).append(id.key)
    # A validation is asked about every owner, so those that it has left out are all counted as not judged.
    if not changed:
        skipped = Counter({kind: count for kind, count in skipped.items() if kind not in unjudged})
    unrendered = {entry.id for entry in report.objects() if Caveat.HELM_FAILED in entry.caveats}
    if not changed or unrendered <= set(report.unjudged_owners):
        caveats = {caveat: count for caveat, count in caveats.items() if caveat is not Caveat.HELM_FAILED}
    for noun, names in unjudged.items():
        if names:
            were = "was" if len(names) == 1 else "were"
            limits.append(f"{counted(len(names), noun)} {were} not judged ({quote(listed(names, 3))})")
    limits += (f"{counted(count, kind)} failed" for kind, count in failed.items())
    limits += (f"{counted(count, kind)} skipped" for kind, count in skipped.items())
    variables = listed((f"${{{name}}}" for name, _ in report.unknown_variables), 3)
    for caveat, count in caveats.items():
        is_named = variables and caveat is Caveat.UNKNOWN_VARIABLE
        limits.append(
            caveat.sentence(count).replace("changed ", changed, 1)
            + (f" ({quote(variables)}: see --substitute)" if is_named else "")
        )
    if report.left_out:
        limits.append(f"--cause leaves out {counted(report.left_out, 'change')}")
    return limits
