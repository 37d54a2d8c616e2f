"""What a report says once for many objects or releases, such as the labels that carry a chart's version."""

from dataclasses import replace

from kubectl_fluxdiff.engine.outcome import Explained
from kubectl_fluxdiff.engine.snapshot import Snapshot, differs
from kubectl_fluxdiff.model.objects import HELM_RELEASE
from kubectl_fluxdiff.model.problems import Problem, counted, listed
from kubectl_fluxdiff.sanitizer.content import place_of
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import twin_pair
from kubectl_fluxdiff.support.documents import FieldPath, dig, leaves, map_leaves, same, text_at

_PLACES = {("metadata", "labels", key) for key in ("helm.sh/chart", "chart", "app.kubernetes.io/version")}
_PODS = ("spec", "template")


def with_chart_labels_folded(explained: Explained, known: KnownSecrets) -> Explained:
    outcome = explained.outcome
    before, after = outcome.before, outcome.after
    if before is None or after is None:
        return explained
    twins = [twin_pair(rendered) for rendered in (outcome.rendered, *explained.old_side.renderings) if rendered]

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
        return explained
    relabelled = map_leaves(before, lambda path, leaf: changed[path][1] if path in changed else leaf)
    labels = ", ".join(sorted({f"{path[-1]} {old} → {new}" for path, (old, new) in changed.items()}))
    notes = ("the chart's labels change on its pods too",) if any(path[:2] == _PODS for path in changed) else ()
    outcome = replace(outcome, notes=(*outcome.notes, *notes))
    shown = (
        replace(outcome, before=None, after=None) if same(relabelled, after) else replace(outcome, before=relabelled)
    )
    return replace(explained, outcome=shown, chart_labels=labels)


def untouched_followers(base: Snapshot, merge: Snapshot) -> tuple[Problem, ...]:
    """A review does not render them, so one warning stands for them all."""
    names = [
        evaluation.owner.shown_id.key
        for evaluation in merge.selected
        if evaluation.id.type == HELM_RELEASE
        and text_at(evaluation.owner.spec, "chart", "spec", "reconcileStrategy") == "Revision"
        and evaluation.recipe
        and evaluation.recipe.input_text.paths
        and not (evaluation.owner.is_suspended or differs(base.evaluations.get(evaluation.id), evaluation))
    ]
    subject = f"{counted(len(names), 'untouched HelmRelease')} with reconcileStrategy: Revision"
    message = f"any new commit upgrades {subject}, which is not shown: {listed(names)}"
    return (Problem.warning(message),) if names else ()
