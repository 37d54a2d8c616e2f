"""`copyFrom` and `convertKubeConfigFrom`, which fill a generated ConfigMap or Secret."""

from dataclasses import replace
from typing import Any

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.documents import Json, dig, from_base64, mapping_at, same, text_at, to_base64, without
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import SECRET
from kubectl_fluxdiff.model.rendering import RenderedObject, Unknown
from kubectl_fluxdiff.render.resource_set.references import Data, Reference
from kubectl_fluxdiff.sanitizer import HIDDEN


def copied(rendered: RenderedObject, reference: Reference, source: Data) -> RenderedObject:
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


def converted(rendered: RenderedObject, reference: Reference, source: Data, name: str) -> RenderedObject:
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
