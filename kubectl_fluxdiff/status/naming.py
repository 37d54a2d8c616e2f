"""What it takes to name Flux's objects and revisions in a report."""

import re
from collections.abc import Iterable

from kubectl_fluxdiff.model.objects import ObjectId, labelled_owners
from kubectl_fluxdiff.model.owner import commit_of
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.support.graphs import needs_first
from kubectl_fluxdiff.trace.chain import ChainEntry, ChainReader
from kubectl_fluxdiff.trace.messages import learn_inputs
from kubectl_fluxdiff.trace.workspace import Workspace


def ancestors_of(ids: Iterable[ObjectId], chains: ChainReader) -> list[ChainEntry]:
    """The objects and all that made them, since a parent may have put its secrets into their names and specs."""
    found = needs_first(ids, lambda id: labelled_owners(chains.read(id).manifest or {}))
    return list(map(chains.read, found))


def gate_for(ids: Iterable[ObjectId], workspace: Workspace) -> Gate:
    """A gate that knows the secrets with which the objects' parents may have made their names and specs."""
    chains = workspace.chains
    return gate_knowing({parent for id in ids for parent in labelled_owners(chains.read(id).manifest or {})}, workspace)


def gate_knowing(owners: Iterable[ObjectId], workspace: Workspace) -> Gate:
    """A gate that knows the secrets which these owners, and all that made them, have read."""
    chains = workspace.chains
    links = ancestors_of(owners, chains)
    learn_inputs([chains.tracer_of(own.id).owner(own.manifest) for own in links if own.manifest], workspace)
    return Gate(workspace.secrets)


def subjects_of(revisions: Iterable[str], checkout: Checkout) -> dict[str, str]:
    """The subject of each revision's commit, as far as the clone has it."""
    commits = {revision: commit for revision in revisions if (commit := commit_of(revision))}
    found = checkout.git.offline().subjects(set(commits.values())) if checkout.is_git else {}
    return {revision: found[commit] for revision, commit in commits.items() if commit in found}


def short(revision: str) -> str:
    return re.sub(r"(sha\d+:[0-9a-f]{12})[0-9a-f]+", r"\1", revision)
