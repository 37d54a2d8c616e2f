"""The rows of `get`, as kubectl's tables or as a tree."""

import re
from collections.abc import Iterator, Sequence

from kubectl_fluxdiff.model.field_report import NoValue
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import counted, listed
from kubectl_fluxdiff.model.report import Row
from kubectl_fluxdiff.printers.terminal import BOLD, Line, printable
from kubectl_fluxdiff.printers.trace import brief
from kubectl_fluxdiff.support.documents import Json

_WIDEST_VALUE = 48


def table_lines(rows: Sequence[Row]) -> Iterator[Line]:
    columns = list(dict.fromkeys(column for row in rows for column in row.cells))
    if len({row.cells.get("cluster") for row in rows}) == 1 and "cluster" in columns:
        columns.remove("cluster")
    headings = [re.sub("(?=[A-Z])", "-", column).upper() for column in columns]
    table = [headings, *([_text(row.cells.get(c)) for c in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    if "value" in columns:
        # A long value pushes only its own row aside.
        widths[columns.index("value")] = min(widths[columns.index("value")], _WIDEST_VALUE)
    yield from (Line("   ".join(map(str.ljust, line, widths)).rstrip()) for line in table if rows)


def input_lines(rows: Sequence[Row]) -> Iterator[Line]:
    def cells(own: Json) -> Json:
        # A variable's key is its name.
        key = f" ({own['key']})" if own["key"] not in (None, own["name"]) else ""
        file = f"{own['file']}:{own['line']}" if own["line"] else own["file"]
        value = brief(own.get("value", NoValue.UNKNOWN))
        return {"name": own["name"], "value": value, "from": own["from"] + key, "file": file}

    return table_lines([Row(row.name, cells(row.cells)) for row in rows])


def tree_lines(rows: Sequence[Row]) -> Iterator[Line]:
    for cluster in dict.fromkeys(row.cells["cluster"] for row in rows):
        own = [row for row in rows if row.cells["cluster"] == cluster]
        children: dict[ObjectId | None, list[Row]] = {}
        ids = {row.id for row in own}
        for row in own:
            children.setdefault(row.parent if row.parent in ids else None, []).append(row)
        yield Line(cluster, BOLD)
        yield from _branches(children.pop(None, []), children, "")
        # Owners that make each other have no root.
        while children:
            yield from _branches(children.popitem()[1], children, "")


def _branches(rows: list[Row], children: dict[ObjectId | None, list[Row]], indent: str) -> Iterator[Line]:
    for row in rows:
        last, count, status = row is rows[-1], row.cells.get("objects"), row.cells.get("status")
        facts = [row.cells.get(c) for c in ("path", "chart", "version")]
        facts += [
            row.cells.get("ready") == "False" and "not Ready",
            count is not None and counted(count, "object"),
            status not in ("rendered", "live") and status,
        ]
        said = ", ".join(filter(None, facts))
        yield Line(f"{indent}{'└── ' if last else '├── '}{row.id}" + (f" ({said})" if said else ""))
        yield from _branches(children.pop(row.id, []), children, indent + ("    " if last else "│   "))


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return printable(listed(cell, 3))
    return printable("<none>" if cell in (None, "") else str(cell))
