"""The variables of one Kustomization's `postBuild`."""

from collections.abc import Mapping

from kubectl_fluxdiff.documents import dig, mapping_at, same
from kubectl_fluxdiff.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import SECRET
from kubectl_fluxdiff.model.rendering import Unknown
from kubectl_fluxdiff.render.producer import Inputs, Value
from kubectl_fluxdiff.render.substitute import Variables
from kubectl_fluxdiff.sanitizer.credential_names import is_credential
from kubectl_fluxdiff.sanitizer.twins import leaf_text

_INLINE = ("spec", "postBuild", "substitute")


class Uncommitted(str):
    """A variable's value from the command line. Unlike one from the settings file, it is not public in git."""


def variables_of(
    kustomization: Kustomization, inputs: Inputs, given: Mapping[str, str], defaults: Mapping[str, str] | None = None
) -> Variables:
    """Later sources beat earlier ones, inline values beat those, and what the user has `given` beats all."""
    if not isinstance(kustomization.spec.get("postBuild"), dict):
        return Variables()
    entries = {name: Value(text, False) for name, text in (defaults or {}).items()}
    unread = None
    unread_secret = False
    for id, optional in kustomization.variable_sources:
        try:
            data = inputs.data(id)
        except ApiError as error:
            if error.status != 403:
                message = f"cannot read the variables in {id}: {error.message}"
                raise ApiError(error.status, error.reason, message) from None
            unread = f"you may not read {id}"
            unread_secret |= id.type == SECRET
            continue
        if data is None and inputs.cluster is None:
            unread = f"{id} is not in the checkout"
            unread_secret |= id.type == SECRET
        elif data is None and not optional:
            raise FluxdiffError(
                f"postBuild.substituteFrom names {id}, which will not exist; create it or mark it optional"
            )
        entries |= data or {}
    entries |= {name: _inline(kustomization, name) for name in mapping_at(kustomization.manifest, *_INLINE)}
    for name, text in given.items():
        replaces_secret = entries[name].secret if name in entries else unread_secret
        # Even if git has the given value, the live objects still hold the Secret's own.
        entries[name] = Value(str(text), replaces_secret and (isinstance(text, Uncommitted) or bool(inputs.cluster)))
    return Variables(
        values={name: entry.text.replace("\n", "") for name, entry in entries.items() if entry.text is not None},
        secret=frozenset(
            name
            for name, entry in entries.items()
            if entry.text is not None and (entry.secret or is_credential(name, entry.text))
        ),
        unknown={name: entry.why_unknown for name, entry in entries.items() if entry.text is None},
        unread=unread,
    )


def _inline(kustomization: Kustomization, name: str) -> Value:
    value = dig(kustomization.manifest, *_INLINE, name)
    if isinstance(value, Unknown):
        return Value.unknown(value, kustomization.id)
    derived = kustomization.masked is not None and not same(dig(kustomization.masked, *_INLINE, name), value)
    return Value("" if value is None else leaf_text(value), derived)
