"""The ConfigMaps and Secrets that a generated object's annotations refer to."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any

from kubectl_fluxdiff.documents import FieldPath, Json, dig, leaves, mapping_at, same
from kubectl_fluxdiff.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.model.objects import CONFIG_MAP, SECRET, ObjectId
from kubectl_fluxdiff.model.rendering import Cause, RenderedObject, Unknown
from kubectl_fluxdiff.model.resource_set import CHECKSUM_FROM, CONVERT_KUBECONFIG_FROM, COPY_FROM
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.render.producer import Inputs, Value
from kubectl_fluxdiff.sanitizer.twins import shown_id

_FORMS = {
    COPY_FROM: "namespace/name",
    CONVERT_KUBECONFIG_FROM: "namespace/name or namespace/name:key",
    CHECKSUM_FROM: "a list of ConfigMap/namespace/name or Secret/namespace/name, with commas between",
}


@record
class Reference:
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


def references_of(rendered: RenderedObject) -> Iterator[Reference]:
    """Yield the references in the order in which the operator obeys them. A malformed one raises FluxdiffError."""
    keys = {CONFIG_MAP: (COPY_FROM, CONVERT_KUBECONFIG_FROM), SECRET: (COPY_FROM,)}.get(rendered.id.type, ())
    paths: list[FieldPath] = [("metadata", "annotations", key) for key in keys]
    paths += [path for path, _ in leaves(rendered.content) if path[-3:] == ("metadata", "annotations", CHECKSUM_FROM)]
    for path in paths:
        value = dig(rendered.content, *path)
        is_secret = rendered.masked is not None and not same(value, dig(rendered.masked, *path))
        if isinstance(value, Unknown):
            yield Reference(path, None, "", is_secret)
        elif isinstance(value, str) and value:
            key = ""
            if path[-1] == CONVERT_KUBECONFIG_FROM:
                value, _, key = value.partition(":")
            if targets := tuple(_targets(rendered, str(path[-1]), value)):
                yield Reference(path, targets, key, is_secret)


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
