"""The releases that Flux upgrades at every commit, even one that does not touch them."""

from kubectl_fluxdiff.discover.reach import differs
from kubectl_fluxdiff.discover.snapshot import Snapshot
from kubectl_fluxdiff.documents import text_at
from kubectl_fluxdiff.model.objects import HELM_RELEASE
from kubectl_fluxdiff.model.problems import Problem, counted

_NAMED = 5


def untouched_followers(base: Snapshot, merge: Snapshot) -> tuple[Problem, ...]:
    """A review does not render them, so one warning stands for them all."""
    names = [
        member.owner.shown_id.key
        for member in merge.selected
        if member.id.type == HELM_RELEASE
        and text_at(member.owner.spec, "chart", "spec", "reconcileStrategy") == "Revision"
        and member.recipe
        and member.recipe.outline.paths
        and not (member.owner.is_suspended or differs(base.members.get(member.id), member))
    ]
    listed = ", ".join(names[:_NAMED]) + (", …" if len(names) > _NAMED else "")
    subject = f"{counted(len(names), 'untouched HelmRelease')} with reconcileStrategy: Revision"
    return (Problem.warning(f"any new commit upgrades {subject}, which is not shown: {listed}"),) if names else ()
