"""What a SOPS file that cannot be used does to its Kustomization."""

from dataclasses import replace
from enum import StrEnum

from kubectl_fluxdiff.kinds.kustomization.decryption.inputs import OpenedInputs
from kubectl_fluxdiff.model.problems import Condition, Problem, counted
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.support.documents import Json, dig
from kubectl_fluxdiff.support.errors import FluxdiffError


class FailurePolicy(StrEnum):
    FAIL = "fail"
    SKIP = "skip"


def policy_of(spec: Json) -> FailurePolicy:
    written = dig(spec, "decryption", "failurePolicy") or FailurePolicy.FAIL
    try:
        return FailurePolicy(str(written).lower())
    except ValueError:
        raise FluxdiffError(f"spec.decryption.failurePolicy must be fail or skip, not {written!r}") from None


def enforce(policy: FailurePolicy, rendering: Rendering, inputs: OpenedInputs, applied_objects: int) -> Rendering:
    errors = [problem for problem in inputs.problems if problem.is_error]
    warnings = [problem for problem in inputs.problems if not problem.is_error]
    if not errors:
        return replace(rendering, problems=(*warnings, *rendering.problems))
    files = {problem.file or problem.message for problem in errors}
    if damaged := files - inputs.keyless_files:
        held_up = counted(len(rendering.objects) or applied_objects, "object")
        files_are = "the file is" if len(damaged) == 1 else "these files are"
        warnings.append(
            Problem.warning(
                f"Flux applies nothing from this Kustomization until {files_are} "
                f"mended, which holds up {held_up}. A Kustomization per application limits the damage: "
                "`kubectl fluxdiff split` writes them"
            )
        )
    if policy is FailurePolicy.FAIL or rendering.failed:
        return Rendering.failure(*errors, *warnings, *(problem for problem in rendering.problems if problem.is_error))
    skipped = [replace(problem, severity="warning") for problem in errors]
    message = f"{counted(len(files), 'file')} could not be decrypted: {', '.join(sorted(files))}"
    return replace(
        rendering,
        problems=(*skipped, *warnings, *rendering.problems),
        conditions=(Condition("DecryptionDegraded", "True", message),),
        gap=rendering.gap or inputs.gap,
    )
