"""Encrypted content under a Kustomization that has no `spec.decryption`."""

from dataclasses import replace

from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.round_trip import round_trip
from kubectl_fluxdiff.render.decryption.inputs import encrypted_inputs
from kubectl_fluxdiff.render.decryption.objects import has_sops_block, opted_out
from kubectl_fluxdiff.render.plan import Plan
from kubectl_fluxdiff.render.references import Role
from kubectl_fluxdiff.sanitizer.placeholders import is_secret

_FIX = "the Kustomization has no spec.decryption; add it with `provider: sops`"


def left_encrypted(rendered: RenderedObject) -> tuple[RenderedObject, str | None]:
    """Return the object, marked if Flux will refuse it, and a warning if it holds ciphertext."""
    if not has_sops_block(rendered.content) or opted_out(rendered.content):
        return rendered, None
    # The controller converts a Secret to Go's type, which drops the sops block, before it looks for that block. So it
    # notices the block only if encrypted `data` makes the conversion fail.
    if is_secret(rendered.content) and round_trip(rendered.content).result is None:
        refusal = f"it is SOPS-encrypted, but {_FIX}"
        return replace(rendered, refusal=refusal), refusal
    return rendered, f"Flux will apply its ciphertext as it is, since {_FIX}"


def undecrypted_inputs(plan: Plan) -> list[Problem]:
    return [
        Problem.warning(f"Flux will use this file's ciphertext as it is, since {_FIX}", plan.tree.origin(path))
        for path, use in encrypted_inputs(plan).items()
        if use.role is not Role.RESOURCE
    ]
