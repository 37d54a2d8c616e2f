"""One object's unified diff."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.objects import SECRET
from kubectl_fluxdiff.model.report import ObjectReport
from kubectl_fluxdiff.printers.terminal import BOLD, CYAN, GREEN, RED, Line
from kubectl_fluxdiff.support.alignment import Alignment
from kubectl_fluxdiff.support.documents import item_name

_PLAIN = re.compile(r"""(?:[^\s\-?:,\[\]{}#&*!|>'"%@`]|[-?:]\S|\*{3})(?:[^\s:#]|:\S|(?<! )#| +(?=[^\s#]))*""")
_LONG = 2000
_AROUND = 60
_WORD = re.compile(r"[^,\s]{1,64}[,\s]?|[,\s]")


def has_diff(entry: ObjectReport) -> bool:
    """The headline of a Secret already says all that may be said of its values."""
    if entry.before is None:
        return entry.after is not None
    return any(entry.id.type != SECRET or change.path[0] != "data" for change in entry.changes)


def header(entry: ObjectReport, sides: tuple[str, str]) -> list[Line]:
    name = "/".join(filter(None, (entry.id.namespace, entry.id.kubectl_name)))
    return [Line(f"--- {sides[0]}/{name}", BOLD), Line(f"+++ {sides[1]}/{name}", BOLD)]


def hunks(entry: ObjectReport, context: int, *, whole_lines: bool = False) -> Iterator[Line]:
    old, new = (list(yaml_lines(side or {})) for side in (entry.before, entry.after))
    old_text, new_text = ([text for text, _ in side] for side in (old, new))
    for group in Alignment(old_text, new_text, autojunk=True).get_grouped_opcodes(context):
        _, old_at, old_end, new_at, _ = next(opcode for opcode in group if opcode[0] != "equal")
        field = (old[old_at] if old_end > old_at else new[new_at])[1]
        ranges = f"-{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])}"
        yield Line(f"@@ {ranges} @@ {field}".rstrip(), CYAN)
        for operation, old_start, old_stop, new_start, new_stop in group:
            if operation == "equal":
                yield from (
                    Line(f" {text if whole_lines else shortened(text)}") for text in old_text[old_start:old_stop]
                )
            else:
                sides = old_text[old_start:old_stop], new_text[new_start:new_stop]
                removed, added = sides if whole_lines else around_changes(*sides)
                yield from (Line(f"-{text}", RED) for text in removed)
                yield from (Line(f"+{text}", GREEN) for text in added)


def _range(start: int, stop: int) -> str:
    return f"{start + 1 if stop > start else start},{stop - start}"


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


def shortened(text: str) -> str:
    """Cut the middle out of an unchanged line, if it is long."""
    return _ends_of(text) if len(text) > _LONG else text


def around_changes(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Shorten long lines to the text around their changes. The long lines of the two sides are paired in order."""
    old, new = list(old), list(new)
    long_old, long_new = ([at for at, text in enumerate(side) if len(text) > _LONG] for side in (old, new))
    for old_at, new_at in zip(long_old, long_new, strict=False):
        old_words, new_words = _WORD.findall(old[old_at]), _WORD.findall(new[new_at])
        before, after = [], []
        for operation, old_start, old_stop, new_start, new_stop in Alignment(old_words, new_words).get_opcodes():
            shown = _ends_of if operation == "equal" else str
            before.append(shown("".join(old_words[old_start:old_stop])))
            after.append(shown("".join(new_words[new_start:new_stop])))
        old[old_at], new[new_at] = "".join(before), "".join(after)
    return old, new


def _ends_of(text: str) -> str:
    if len(text) <= 3 * _AROUND:
        return text
    return f"{text[:_AROUND]}[… {len(text) - 2 * _AROUND:,} unchanged characters …]{text[-_AROUND:]}"
