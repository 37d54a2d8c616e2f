"""The labels that carry a chart's version. They change on every object alike, so they are said once."""

from dataclasses import replace

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import Origin
from kubectl_fluxdiff.documents import FieldPath, dig, leaves, map_leaves, same
from kubectl_fluxdiff.sanitizer.content import place_of
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import twin_pair

_PLACES = {("metadata", "labels", key) for key in ("helm.sh/chart", "chart", "app.kubernetes.io/version")}
_PODS = ("spec", "template")


def with_chart_labels_folded(outcome: Outcome, origin: Origin, known: KnownSecrets) -> Outcome:
    before, after = outcome.before, outcome.after
    if before is None or after is None:
        return outcome
    twins = [twin_pair(rendered) for rendered in (outcome.rendered, *origin.renderings) if rendered]

    def is_public(path: FieldPath, old: str) -> bool:
        """A folded label is not masked as a diff is, so only one that is known to be public may be folded."""
        secret = place_of(before, path) in outcome.secret_places or known.hide_copy(old) != old
        return not secret and all(same(dig(real, *path), dig(twin, *path)) for real, twin in twins)

    changed = {
        path: (old, new)
        for path, old in leaves(before)
        if path[-3:] in _PLACES and isinstance(new := dig(after, *path), str) and old != new and is_public(path, old)
    }
    if not changed:
        return outcome
    relabelled = map_leaves(before, lambda path, leaf: changed[path][1] if path in changed else leaf)
    labels = ", ".join(sorted({f"{path[-1]} {old} → {new}" for path, (old, new) in changed.items()}))
    notes = ("the chart's labels change on its pods too",) if any(path[:2] == _PODS for path in changed) else ()
    outcome = replace(outcome, chart_labels=labels, notes=(*outcome.notes, *notes))
    return replace(outcome, before=None, after=None) if same(relabelled, after) else replace(outcome, before=relabelled)
