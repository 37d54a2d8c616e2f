"""SOPS files that the cluster's key probably cannot open. The key is not at hand, but the untouched files show it."""

import contextlib
from collections.abc import Hashable, Iterator

from kubectl_fluxdiff.engine.on_demand import Edits
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.kinds.kustomization.decryption.inputs import encrypted_inputs
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.producer import KustomizationRecipe
from kubectl_fluxdiff.model.problems import Problem, listed
from kubectl_fluxdiff.sops.files import format_by_marker, read_documents
from kubectl_fluxdiff.sops.metadata import recipients
from kubectl_fluxdiff.sources.trees import content_of
from kubectl_fluxdiff.support.documents import text_at
from kubectl_fluxdiff.support.errors import FluxdiffError


def foreign_recipients(merge: Snapshot, edits: Edits) -> Iterator[Problem]:
    """Warn of each edited file that shares no recipient with the untouched files which the same keys decrypt."""
    for evaluation in merge.selected:
        for file, content in _encrypted_files(evaluation).items():
            own = _recipients(content) if file in edits.paths else set()
            if not own or own & _recipients(content_of(edits.then, file) or b""):
                continue
            peers = (e for e in merge.evaluations.values() if _keys(e) == _keys(evaluation))
            others = {f: text for e in peers for f, text in _encrypted_files(e).items() if f not in edits.paths}
            used = {recipient for text in others.values() for recipient in _recipients(text)}
            if used and own.isdisjoint(used):
                message = (
                    f"it is encrypted to none of the recipients of {listed(sorted(others), 2)}, so Flux may lack its "
                    "key; check .sops.yaml, and run `sops updatekeys`"
                )
                yield Problem("warning", message, file, kustomization=evaluation.owner.shown_id.key)


def _keys(evaluation: Evaluation) -> Hashable:
    """Kustomizations for which this is equal decrypt with the same keys."""
    owner = evaluation.owner
    if not isinstance(owner, Kustomization):
        return None
    account = text_at(owner.spec, "decryption", "serviceAccountName")
    return owner.key_secret, account and (owner.id.namespace, account)


def _encrypted_files(evaluation: Evaluation) -> dict[str, bytes]:
    owner, recipe = evaluation.owner, evaluation.recipe
    decrypts = isinstance(owner, Kustomization) and owner.decrypts and not evaluation.removed
    plan = recipe.plan if decrypts and isinstance(recipe, KustomizationRecipe) else None
    return {plan.tree.origin(path): plan.inputs[path] for path in encrypted_inputs(plan)} if plan else {}


def _recipients(content: bytes) -> set[str]:
    with contextlib.suppress(FluxdiffError):
        if format := format_by_marker(content):
            return {key for document in read_documents(content, format) for key in recipients(document.metadata or {})}
    return set()
