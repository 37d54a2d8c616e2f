"""Values as Go writes them in JSON, and in YAML by way of JSON (sigs.k8s.io/yaml)."""

import json
import math
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import yaml

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.printing import shortest, show
from kubectl_fluxdiff.gocompat.template.values import is_nil_slice, sorted_keys

_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_UNREADABLE = re.compile("[\x7f-\x84\x86-\x9f\ufffe\uffff]")
_INDENTED_QUOTE = re.compile("(?<=[\u2028\u2029]) +(?='\n)")
_ALWAYS_ESCAPED = {0x2028: "\\u2028", 0x2029: "\\u2029"}
_HTML_ESCAPED = _ALWAYS_ESCAPED | {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}
_SEXAGESIMAL = re.compile(r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?")
_TIME = r"[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}(?:[.,][0-9]+)?"
_TIMESTAMP = re.compile(rf"([0-9]{{4}})-([0-9]{{1,2}})-([0-9]{{1,2}})(?:[Tt]{_TIME}(?:Z|[-+]\d\d:\d\d)| {_TIME})?")
_LINE_WIDTH = 80


def to_json(value: Any, *, indent: str = "", escape_html: bool = True) -> str:
    return _json(value, indent, "\n" if indent else "").translate(_HTML_ESCAPED if escape_html else _ALWAYS_ESCAPED)


def _json(value: Any, indent: str, margin: str) -> str:
    if value is None or is_nil_slice(value):
        return "null"
    if isinstance(value, str):
        return _NOT_UTF8.sub(r"\\ufffd", json.dumps(value, ensure_ascii=False))
    if isinstance(value, float):
        return _json_number(value)
    if not isinstance(value, list | dict):
        return show(value)
    inner = margin + indent
    if isinstance(value, list):
        brackets, items = "[]", [_json(item, indent, inner) for item in value]
    else:
        colon = ": " if indent else ":"
        brackets = "{}"
        items = [_json(key, "", "") + colon + _json(value[key], indent, inner) for key in sorted_keys(value)]
    return brackets[0] + inner + f",{inner}".join(items) + margin + brackets[1] if items else brackets


def _json_number(number: float) -> str:
    if not math.isfinite(number):
        raise Refusal("cannot write a number that is not finite")
    return shortest(number, range(-6, 21)).replace("e-0", "e-")


def to_yaml(value: Any) -> str:
    """go-yaml's emitter is a port of libyaml, so libyaml quotes and folds the same events in the same way."""
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *_events(value), yaml.DocumentEndEvent()]
    text = yaml.emit([*events, yaml.StreamEndEvent()], Dumper=yaml.CSafeDumper, allow_unicode=True, width=_LINE_WIDTH)
    # Only libyaml indents a closing quote, and marks the end of a document whose last text keeps its line breaks.
    text = _INDENTED_QUOTE.sub("", text)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key in sorted(value, key=_natural_order):
            yield from _events(key)
            yield from _events(value[key])
        yield yaml.MappingEndEvent()
    elif isinstance(value, list) and not is_nil_slice(value):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        if _UNREADABLE.search(value):
            raise Refusal("cannot write a control character that JSON leaves as it is")
        yield yaml.ScalarEvent(None, None, (True, True), _NOT_UTF8.sub("\ufffd", value), style=_style(value))
    else:
        text = to_json(value)
        is_float = isinstance(value, float) and not (value.is_integer() and -(2**63) <= value < 2**64)
        if is_float:
            text = show(value)
        elif text == "-0":
            text = "0"
        yield yaml.ScalarEvent(None, None, (True, True), text)


def _style(text: str) -> str | None:
    if "\n" in text:
        return "|"
    return None if _reads_back_as_text(text) else '"'


def _reads_back_as_text(text: str) -> bool:
    if timestamp := _TIMESTAMP.fullmatch(text):
        try:
            date(*map(int, timestamp.groups()))
        except ValueError:
            return True
        return False
    return isinstance(yamlio.scalar(text), str) and not _SEXAGESIMAL.fullmatch(text)


def _natural_order(key: str) -> list[tuple[int, int, int]]:
    """go-yaml sorts punctuation first, then runs of digits by their value, then letters."""
    return [
        (1, int(part), len(part)) if "0" <= part[0] <= "9" else (2 if part.isalpha() else 0, ord(part), 0)
        for part in re.findall(r"[0-9]{1,18}|.", key, re.DOTALL)
    ]
