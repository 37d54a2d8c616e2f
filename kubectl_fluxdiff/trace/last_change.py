"""The commit that last changed the line which sets a field, and whether Flux has applied that file as it is here."""

from collections.abc import Iterator

from kubectl_fluxdiff.adapters.git_history import blame
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.field_report import Commit
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.trees import content_of
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.trace.account import Account
from kubectl_fluxdiff.trace.chain import Chain


def last_change(account: Account, chain: Chain, checkout: Checkout) -> Commit | None:
    """Any doubt about the answer is added to the notes of the `account`."""
    winner = account.winner
    if not (winner and winner.file and winner.line):
        return None
    try:
        if not (checkout.root / winner.file).exists():
            raise FluxdiffError(f"{winner.file} is not in this checkout")
        found = blame(checkout.git.runtime, checkout.root / winner.file, winner.line)
        if found is None:
            return Commit(winner.file, winner.line)
        account.notes += _unlike_applied(winner.file, chain, checkout)
    except FluxdiffError as error:
        account.notes.append(f"the commit is unknown: {error}")
        return None
    if found.may_be_older:
        account.notes.append("the line may be older than this commit, as the clone is shallow (git fetch --unshallow)")
    return Commit(winner.file, winner.line, found.commit, found.author, found.time, found.subject)


def _unlike_applied(file: str, chain: Chain, checkout: Checkout) -> Iterator[str]:
    """On another branch, or in a clone that lags, git names a commit that has nothing to do with the cluster."""
    root = checkout.root_of((path := (checkout.root / file).resolve()).parent)
    owners = (Kustomization(link.manifest) for link in chain.links if link.manifest and link.id.type == KUSTOMIZATION)
    commits = [commit for owner in owners if (commit := owner.applied_commit)]
    for commit in commits:
        if applied := checkout.files_at(commit, root, as_checked_out=True):
            inside = path.relative_to(root).as_posix()
            if content_of(applied, inside) != content_of(checkout.files(root), inside):
                yield f"Flux applied {commit[:12]}, where {file} differs; check that commit out to trace what is live"
            return
    if commits:
        yield f"Flux applied {commits[0][:12]}, which this clone lacks, so its files may be out of date (git fetch)"
