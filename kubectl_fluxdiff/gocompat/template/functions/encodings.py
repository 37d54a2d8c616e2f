"""The functions for checksums, base64, JSON and YAML."""

import base64
import hashlib
import json
import math
import re
import zlib
from collections.abc import Callable
from typing import Any

from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.functions.function import Table, Trait
from kubectl_fluxdiff.gocompat.template.marks import unquote_unknowns
from kubectl_fluxdiff.gocompat.template.marshal import to_json, to_yaml
from kubectl_fluxdiff.support.documents import to_base64, to_bytes, to_text

TABLE = Table()
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@TABLE.define("adler32sum", "string")
def adler32(text: str) -> str:
    return str(zlib.adler32(to_bytes(text)))


def _decoded(decode: Callable[[str], bytes], text: str) -> str:
    try:
        return to_text(decode(text.replace("\n", "").replace("\r", "")))
    except ValueError:
        raise Refusal("cannot decode its text; the operator would write Go's error message in its place") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def _valid_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {_valid_text(key): _valid_text(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_valid_text, value))
    return _LONE_SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


@TABLE.define("mustFromJson", "string")
def _from_json(text: str) -> Any:
    try:
        return _valid_text(json.loads(text, parse_int=_finite, parse_float=_finite, parse_constant=_finite))
    except ValueError:
        raise Refusal("is given text that is not JSON") from None


def _or_else(fallback: Any, body: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def lenient(value: Any) -> Any:
        try:
            return body(value)
        except Refusal:
            return fallback

    return lenient


def _json(indent: str = "", *, escape_html: bool = True) -> Callable[[Any], str]:
    return lambda value: unquote_unknowns(to_json(value, indent=indent, escape_html=escape_html))


TABLE.add("sha1sum", "string", lambda text: hashlib.sha1(to_bytes(text), usedforsecurity=False).hexdigest())
TABLE.add("sha256sum", "string", lambda text: hashlib.sha256(to_bytes(text)).hexdigest())
TABLE.add("b64enc", "string", to_base64)
TABLE.add("b64dec", "string", lambda text: _decoded(lambda data: base64.b64decode(data, validate=True), text))
TABLE.add("b32enc", "string", lambda text: base64.b32encode(to_bytes(text)).decode())
TABLE.add("b32dec", "string", lambda text: _decoded(base64.b32decode, text))
TABLE.add("fromJson", "string", _or_else(None, _from_json))
TABLE.add("toJson", "deep", _or_else("", _json()), Trait.WRITES_MEMBERS)
TABLE.add("mustToJson", "deep", _json(), Trait.WRITES_MEMBERS)
TABLE.add("toPrettyJson", "deep", _or_else("", _json("  ")), Trait.WRITES_MEMBERS)
TABLE.add("mustToPrettyJson", "deep", _json("  "), Trait.WRITES_MEMBERS)
TABLE.add("toRawJson mustToRawJson", "deep", _json(escape_html=False), Trait.WRITES_MEMBERS)
TABLE.add("toYaml", "deep", _or_else("", to_yaml), Trait.WRITES_MEMBERS)
TABLE.add("mustToYaml", "deep", to_yaml, Trait.WRITES_MEMBERS)
