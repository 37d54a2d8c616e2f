"""What a CustomResourceDefinition says about its objects."""

import re
from collections.abc import Callable
from typing import Any

from kubectl_fluxdiff.forecast.api_server.refusal import has_unknown
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import CRD, Kind
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at

_API_SERVICE = Kind("apiregistration.k8s.io", "APIService")
_TYPES = ("object", "array", "string", "integer", "number", "boolean")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_FLAGS = {
    "nullable": "nullable",
    "exclusiveMinimum": "exclusiveMinimum",
    "exclusiveMaximum": "exclusiveMaximum",
    "x-kubernetes-preserve-unknown-fields": "open",
    "x-kubernetes-embedded-resource": "embedded",
}
_UNCHANGED = re.compile(r"self((?:\.\w+)*)==oldSelf\1|oldSelf((?:\.\w+)*)==self\2")


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


# The keywords that are kept as they are, each with a test of whether its value can be used.
_KEYWORDS: dict[str, Callable[[Any], bool]] = {
    "type": lambda value: value in _TYPES,
    "required": _are_names,
    "enum": lambda value: isinstance(value, list) and bool(value) and not has_unknown(value),
    "default": lambda value: value is not None,
    "multipleOf": lambda value: type(value) is int and value > 0,
    **dict.fromkeys(("pattern", "format"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("minimum", "maximum"), lambda value: type(value) in (int, float)),
    **dict.fromkeys(_COUNTS, lambda value: type(value) is int),
}


def is_custom(kind: Kind) -> bool:
    """Whether only a CRD can define it. Flux's kinds count."""
    return "." in kind.group and not builtin_versions(kind) and kind not in (CRD, _API_SERVICE)


def schema_in(crd: Json, version: str) -> Json | None:
    entry = next((entry for entry in mappings_at(crd, "spec", "versions") if entry.get("name") == version), None)
    if not (written := mapping_at(entry, "schema", "openAPIV3Schema")):
        return None
    schema = reduced(written)
    if dig(crd, "spec", "preserveUnknownFields"):
        schema["open"] = True
    if dig(entry, "subresources", "status") is not None:
        schema["statusApart"] = True
    return schema


def reduced(written: Any) -> Json:
    """The facts of an OpenAPI schema, in a shape that can be relied on whatever the checkout holds.

    Beside JSON Schema's keywords, the result may have:

    - `open`: undeclared fields are kept. `embedded`: it is an object with an apiVersion and a kind.
    - `keys`: the list's items must differ in these fields, or as a whole if there are none.
    - `fixed`: the paths below it that a rule forbids to change. `ruled`: the fields that its CEL rules read.
    - `partial`: something was left out, because it was malformed or unknown.
    """
    if not isinstance(written, dict):
        return {"open": True, "partial": True}
    schema = {key: value for key, value in written.items() if key in _KEYWORDS and _KEYWORDS[key](value)}
    if any(key in _KEYWORDS and key not in schema for key in written):
        schema["partial"] = True
    schema |= {short: True for key, short in _FLAGS.items() if written.get(key)}
    if written.get("x-kubernetes-int-or-string"):
        schema["type"] = ["integer", "string"]
    if properties := mapping_at(written, "properties"):
        schema["properties"] = {name: reduced(child) for name, child in properties.items()}
    for key in ("items", "additionalProperties", "not"):
        if written.get(key) not in (None, False):
            schema[key] = reduced(written[key])
    for key in ("allOf", "anyOf", "oneOf"):
        if isinstance(options := written.get(key), list) and options:
            schema[key] = [reduced(option) for option in options]
    list_type, keys = written.get("x-kubernetes-list-type"), written.get("x-kubernetes-list-map-keys")
    if list_type == "set" or (list_type == "map" and keys and _are_names(keys)):
        schema["keys"] = keys if list_type == "map" else []
    return schema | _rule_facts(mappings_at(written, "x-kubernetes-validations"))


def _rule_facts(rules: list[Json]) -> Json:
    texts = [text_at(rule, "rule") for rule in rules]
    matches = (_UNCHANGED.fullmatch("".join(text.split())) for text in texts)
    facts = {
        "fixed": [(match[1] or match[2] or "").split(".")[1:] for match in matches if match],
        "ruled": sorted({name for text in texts for name in re.findall(r"\bself\.(\w+)", text)}),
    }
    return {key: value for key, value in facts.items() if value}
