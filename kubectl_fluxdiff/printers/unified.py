"""One object's unified diff."""

from collections.abc import Iterator

from kubectl_fluxdiff.alignment import Alignment
from kubectl_fluxdiff.model.objects import SECRET
from kubectl_fluxdiff.printers.long_lines import around_changes, shortened
from kubectl_fluxdiff.printers.terminal import BOLD, CYAN, GREEN, RED, Line
from kubectl_fluxdiff.printers.yaml_lines import yaml_lines
from kubectl_fluxdiff.report import ObjectReport

_CONTEXT = 3


def has_diff(entry: ObjectReport) -> bool:
    """The headline of a Secret already says all that may be said of its values."""
    if entry.before is None:
        return entry.after is not None
    return any(entry.id.type != SECRET or change.path[0] != "data" for change in entry.changes)


def header(entry: ObjectReport, baseline: str) -> list[Line]:
    name = "/".join(filter(None, (entry.id.namespace, entry.id.kubectl_name)))
    return [Line(f"--- {baseline}/{name}", BOLD), Line(f"+++ merged/{name}", BOLD)]


def hunks(entry: ObjectReport) -> Iterator[Line]:
    old, new = (list(yaml_lines(side or {})) for side in (entry.before, entry.after))
    old_text, new_text = ([text for text, _ in side] for side in (old, new))
    for group in Alignment(old_text, new_text, autojunk=True).get_grouped_opcodes(_CONTEXT):
        _, old_at, old_end, new_at, _ = next(opcode for opcode in group if opcode[0] != "equal")
        field = (old[old_at] if old_end > old_at else new[new_at])[1]
        ranges = f"-{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])}"
        yield Line(f"@@ {ranges} @@ {field}".rstrip(), CYAN)
        for operation, old_start, old_stop, new_start, new_stop in group:
            if operation == "equal":
                yield from (Line(f" {shortened(text)}") for text in old_text[old_start:old_stop])
            else:
                removed, added = around_changes(old_text[old_start:old_stop], new_text[new_start:new_stop])
                yield from (Line(f"-{text}", RED) for text in removed)
                yield from (Line(f"+{text}", GREEN) for text in added)


def _range(start: int, stop: int) -> str:
    return f"{start + 1 if stop > start else start},{stop - start}"
