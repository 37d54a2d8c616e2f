"""`checksumFrom`, which puts a digest of ConfigMaps and Secrets beside itself."""

import hashlib
from collections.abc import Sequence

from kubectl_fluxdiff.documents import clone, dig, from_base64, mapping_at, same, to_bytes
from kubectl_fluxdiff.model.objects import SECRET, ObjectId
from kubectl_fluxdiff.model.rendering import Cause, RenderedObject, Unknown, as_written
from kubectl_fluxdiff.model.resource_set import CHECKSUM
from kubectl_fluxdiff.render.resource_set.copies import with_twin
from kubectl_fluxdiff.render.resource_set.references import Data, Reference
from kubectl_fluxdiff.sanitizer import HIDDEN


def data_of(rendered: RenderedObject) -> Data:
    """What a ConfigMap or Secret of the same ResourceSet is about to hold."""
    content, shown = rendered.content, rendered.masked or rendered.content
    fields = ("data", "stringData", "binaryData")
    if rendered.skip_reason or any(isinstance(content.get(name), Unknown) for name in fields):
        return Data(why_unknown="could not be rendered")
    written = mapping_at(content, "data")
    is_secret = rendered.id.type == SECRET
    if is_secret:
        decoded = {key: from_base64(value) or value for key, value in written.items()}
        written = decoded | mapping_at(content, "stringData")
    entries = {key: value if isinstance(value, Unknown) else str(value or "") for key, value in written.items()}
    binary = mapping_at(content, "binaryData")
    hides_some = not all(same(content.get(name), shown.get(name)) for name in fields)
    return Data(entries, binary, frozenset(entries | binary if is_secret or hides_some else ()))


def with_checksum(
    rendered: RenderedObject, reference: Reference, sources: Sequence[tuple[ObjectId, Data]]
) -> RenderedObject:
    """A digest of a secret is hidden, since a guess at the secret could be checked against it."""
    parts: list[str | Unknown] = [] if reference.targets else [dig(rendered.content, *reference.path)]
    for id, data in sources:
        parts.append(Unknown(Cause.VARIABLE, str(id)) if data.why_unknown else str(id))
        entries = data.entries | {key: from_base64(value) or value or "" for key, value in data.binary.items()}
        parts += [part for key in sorted(entries) for part in (key, entries[key])]
    digest = hashlib.sha256(to_bytes("".join(f"{part}\0" for part in as_written(parts)))).hexdigest()
    checksum: str | Unknown = f"sha256:{digest}"
    if causes := {part.cause for part in parts if isinstance(part, Unknown)}:
        cause = Cause.ENCRYPTED if Cause.ENCRYPTED in causes else Cause.VARIABLE
        checksum = Unknown(cause, f"sha256:<< checksum {digest[:12]} >>")
    is_secret = reference.is_secret or any(data.secret for _, data in sources)
    content, shown = clone(rendered.content), clone(rendered.masked or rendered.content)
    mapping_at(content, *reference.path[:-1])[CHECKSUM] = checksum
    mapping_at(shown, *reference.path[:-1])[CHECKSUM] = HIDDEN if is_secret else checksum
    return with_twin(rendered, content, shown)
