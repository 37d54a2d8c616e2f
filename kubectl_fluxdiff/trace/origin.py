"""The file and line that define an object, and the patches that alter it."""

from dataclasses import replace

from kubectl_fluxdiff.kinds.kustomization.decryption.objects import has_sops_block
from kubectl_fluxdiff.kinds.kustomization.decryption.stubs import stubbed_file
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.substitute import variables_of
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sops.values import PREFIX
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, leaves
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.history import History
from kubectl_fluxdiff.trace.operations import PATCH_FIELDS, Operation, listed_path
from kubectl_fluxdiff.trace.values import as_stored
from kubectl_fluxdiff.trace.workspace import Workspace


@record
class Definition:
    file: str
    patches: tuple[str, ...]
    encrypted: bool


class OriginFinder:
    """Finds origins in one Kustomization, built with its live spec. If it cannot, a FluxdiffError says why."""

    def __init__(self, workspace: Workspace, kustomization: Kustomization) -> None:
        self._workspace = workspace
        self._kustomization = kustomization

    def find(self, id: ObjectId, *, with_patches: bool = True) -> Definition:
        build = self._workspace.marked_build(self._kustomization, id.kind)
        history = History.of(build, id, variables_of(self._kustomization, self._workspace.inputs, {}))
        patches = _altering_patches(history) if with_patches else []
        names = dict.fromkeys(_name(history, patch) for patch in patches)
        return Definition(str(history.definition), tuple(names), _is_encrypted(history.result))


def _altering_patches(history: History) -> list[Operation]:
    """A patch that selects the object may leave it as it is, so each is emptied in turn."""
    plan = history.build.marked_plan

    def alters(patch: Operation) -> bool:
        document = plan.kustomizations[patch.file]
        emptied = [None if index == patch.index else entry for index, entry in enumerate(document[patch.field])]
        edited = replace(plan, kustomizations={**plan.kustomizations, patch.file: document | {patch.field: emptied}})
        try:
            return history.in_build_of(edited) != history.result
        except ProgramError:
            raise
        except FluxdiffError:
            return True  # A later patch needs what this one adds.

    patches = [operation for operation in history.operations if operation.field in PATCH_FIELDS]
    return [patch for patch, does in zip(patches, parallel_map(alters, patches), strict=True) if does]


def _name(history: History, patch: Operation) -> str:
    entry, plan = history.build.entry(patch), history.build.plan
    if entry.place.field:
        return f"spec.patches of {history.build.kustomization.id}"
    path = listed_path(patch.file, entry.at("path").value or entry.value)
    return plan.tree.origin(path) if path in plan.inputs else str(entry.place)


def _is_encrypted(manifest: Json) -> bool:
    holds_ciphertext = any(isinstance(leaf, str) and PREFIX in leaf for _, leaf in leaves(as_stored(manifest)))
    return holds_ciphertext or has_sops_block(manifest) or stubbed_file(manifest) is not None
