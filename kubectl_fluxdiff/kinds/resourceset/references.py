"""The annotations that take data from a ConfigMap or Secret: `copyFrom`, `convertKubeConfigFrom` and `checksumFrom`."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from typing import Any

from kubectl_fluxdiff.engine.producer import Inputs, Value
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.resourceset.owner import CHECKSUM, CHECKSUM_FROM, CONVERT_KUBECONFIG_FROM, COPY_FROM
from kubectl_fluxdiff.model.objects import CONFIG_MAP, SECRET, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.twins import shown_id
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    clone,
    dig,
    from_base64,
    leaves,
    mapping_at,
    same,
    text_at,
    to_base64,
    to_bytes,
    without,
)
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Cause, Unknown, as_written

_FORMS = {
    COPY_FROM: "namespace/name",
    CONVERT_KUBECONFIG_FROM: "namespace/name or namespace/name:key",
    CHECKSUM_FROM: "a list of ConfigMap/namespace/name or Secret/namespace/name, with commas between",
}


@record
class DataReference:
    """One annotation."""

    path: FieldPath
    targets: tuple[ObjectId, ...] | None
    """These are the objects that the annotation names, or None if its value is unknown."""
    key: str
    """The entry of a kubeconfig's Secret, if it names one."""
    is_secret: bool

    @property
    def annotation(self) -> str:
        return str(self.path[-1])

    def name_of(self, target: ObjectId) -> str:
        return f"a {target.kind} whose name is secret" if self.is_secret else str(target)


@record
class Data:
    """What a ConfigMap or Secret holds."""

    entries: dict[str, str | Unknown] = field(default_factory=dict)
    binary: Json = field(default_factory=dict)
    """A ConfigMap's `binaryData`, in base64."""
    secret: frozenset[str] = frozenset()
    """The keys whose values are secret."""
    type: Any = None
    why_unknown: str | None = None
    is_missing: bool = False


def references_of(rendered: RenderedObject) -> Iterator[DataReference]:
    """Yield the references in the order in which the operator obeys them. A malformed one raises FluxdiffError."""
    keys = {CONFIG_MAP: (COPY_FROM, CONVERT_KUBECONFIG_FROM), SECRET: (COPY_FROM,)}.get(rendered.id.type, ())
    paths: list[FieldPath] = [("metadata", "annotations", key) for key in keys]
    paths += [path for path, _ in leaves(rendered.content) if path[-3:] == ("metadata", "annotations", CHECKSUM_FROM)]
    for path in paths:
        value = dig(rendered.content, *path)
        is_secret = rendered.masked is not None and not same(value, dig(rendered.masked, *path))
        if isinstance(value, Unknown):
            yield DataReference(path, None, "", is_secret)
        elif isinstance(value, str) and value:
            key = ""
            if path[-1] == CONVERT_KUBECONFIG_FROM:
                value, _, key = value.partition(":")
            if targets := tuple(_targets(rendered, str(path[-1]), value)):
                yield DataReference(path, targets, key, is_secret)


def _targets(rendered: RenderedObject, annotation: str, value: str) -> Iterator[ObjectId]:
    if annotation == CHECKSUM_FROM:
        names = [name.strip() for name in value.split(",") if name.strip()]
    else:
        names = [f"{rendered.id.kind if annotation == COPY_FROM else SECRET.name}/{value}"]
    for parts in (name.split("/") for name in names):
        if len(parts) != 3 or not all(parts) or parts[0] not in (CONFIG_MAP.name, SECRET.name):
            raise FluxdiffError(f"{shown_id(rendered)}: {annotation} must be {_FORMS[annotation]}")
        yield ObjectId("", *parts)


def read_data(id: ObjectId, inputs: Inputs) -> Data:
    try:
        values = inputs.data(id)
        declared = inputs.declared(id)
        if values is None:
            if declared:
                return Data(why_unknown="could not be rendered")
            if inputs.cluster is not None:
                return Data(is_missing=True)
            return Data(why_unknown="is not in the checkout, and there is no cluster to ask")
        declared = None if declared and declared.skip_reason else declared
        manifest = declared.content if declared else inputs.live(id)
    except ApiError as error:
        return Data(why_unknown=f"cannot be read: the cluster answers {error.reason}")
    binary = mapping_at(manifest, "binaryData")
    shown = declared.masked if declared and declared.masked else manifest
    secret = {key for key, value in values.items() if value.secret or id.type == SECRET}
    secret |= {key for key, value in binary.items() if not same(value, dig(shown, "binaryData", key))}
    entries = {key: _entry(key, value) for key, value in values.items()}
    return Data(entries, binary, frozenset(secret), dig(manifest, "type"))


def _entry(key: str, value: Value) -> str | Unknown:
    if value.text is not None:
        return value.text
    if value.written:
        # What is known of its size may be that of its base64, so only its identity is kept.
        return Unknown(value.written.cause, value.written.text)
    return Unknown(Cause.VARIABLE, f"<< {key} >>")


def copied(rendered: RenderedObject, reference: DataReference, source: Data) -> RenderedObject:
    def twin(entries: Json) -> Json:
        shown = {key: HIDDEN if key in source.secret else value for key, value in entries.items()}
        return {HIDDEN: HIDDEN} if reference.is_secret else shown

    content, shown = rendered.content, rendered.masked or rendered.content
    if rendered.id.type == SECRET:
        # The operator overwrites `stringData`, which the API server then lays over the template's own `data`.
        data = {key: to_base64(value) if isinstance(value, str) else value for key, value in source.entries.items()}
        added = {} if content.get("type") else {"type": source.type or "Opaque"}
        content = without(content, "stringData") | added | {"data": mapping_at(content, "data") | data}
        shown = without(shown, "stringData") | added | {"data": mapping_at(shown, "data") | twin(data)}
    else:
        fields: dict[str, Json] = {"data": source.entries} | ({"binaryData": source.binary} if source.binary else {})
        content = content | {name: dict(entries) for name, entries in fields.items()}
        shown = shown | {name: twin(entries) for name, entries in fields.items()}
    return with_twin(rendered, content, shown)


def converted(rendered: RenderedObject, reference: DataReference, source: Data, name: str) -> RenderedObject:
    """The address and authority of the kubeconfig's first cluster. Both come from a Secret, so both are hidden."""
    keys = [reference.key] if reference.key else ["kubeconfig", "value"]
    kubeconfig = next((source.entries[key] for key in keys if key in source.entries), None)
    if kubeconfig is None:
        raise FluxdiffError(f"{name} has no entry with the kubeconfig")
    fields: dict[str, Any]
    if isinstance(kubeconfig, Unknown):
        fields = dict.fromkeys(("address", "ca.crt"), kubeconfig)
    else:
        try:
            cluster = dig(yamlio.load(kubeconfig), "clusters", 0, "cluster")
        except yamlio.YamlError:
            raise FluxdiffError(f"the kubeconfig in {name} is not valid YAML") from None
        fields = {"address": text_at(cluster, "server")}
        fields["ca.crt"] = from_base64(text_at(cluster, "certificate-authority-data"))
        if not all(fields.values()):
            raise FluxdiffError(f"the first cluster in {name} needs a server and certificate-authority-data")
    content, shown = rendered.content, rendered.masked or rendered.content
    content = content | {"data": fields | mapping_at(content, "data")}
    return with_twin(rendered, content, shown | {"data": dict.fromkeys(fields, HIDDEN) | mapping_at(shown, "data")})


def with_twin(rendered: RenderedObject, content: Json, shown: Json) -> RenderedObject:
    return replace(rendered, content=content, masked=None if same(content, shown) else shown)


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
    rendered: RenderedObject, reference: DataReference, sources: Sequence[tuple[ObjectId, Data]]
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
