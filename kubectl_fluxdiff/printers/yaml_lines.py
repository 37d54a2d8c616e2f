"""An object as lines of YAML to read, each with its field. Text is always a block, so that it is diffed by line."""

import json
from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.documents import item_name
from kubectl_fluxdiff.regexes import regex

_PLAIN = regex(r"""(?:[^\s\-?:,\[\]{}#&*!|>'"%@`]|[-?:]\S|\*{3})(?:[^\s:#]|:\S|(?<! )#| +(?=[^\s#]))*""")


def yaml_lines(value: Any, field: str = "", indent: str = "") -> Iterator[tuple[str, str]]:
    """Each line, and the field that holds it."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _entry(f"{_scalar(key)}:", value[key], field, f"{field}.{key}" if field else key, indent)
        return
    for index, item in enumerate(value):
        place = f"{field}[{item_name(item) or index}]"
        if isinstance(item, dict | list) and item:
            (first, _), *rest = yaml_lines(item, place, indent + "  ")
            yield f"{indent}- {first.removeprefix(indent + '  ')}", place
            yield from rest
        else:
            yield from _entry("-", item, field, place, indent)


def _entry(lead: str, value: Any, parent: str, field: str, indent: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list) and value:
        yield f"{indent}{lead}", parent
        # As in kubectl's output, a list is not indented below its key.
        yield from yaml_lines(value, field, indent + "  " if isinstance(value, dict) else indent)
    elif isinstance(value, str) and "\n" in value:
        yield f"{indent}{lead} |{'' if value.endswith(chr(10)) else '-'}", parent
        yield from ((f"{indent}  {line}", field) for line in value.removesuffix("\n").split("\n"))
    else:
        yield f"{indent}{lead} {_scalar(value)}", parent


def _scalar(value: Any) -> str:
    plain = (
        isinstance(value, str)
        and not value.endswith(":")
        and _PLAIN.fullmatch(value)
        and isinstance(yamlio.scalar(value), str)
    )
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
