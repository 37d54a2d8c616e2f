"""Warning of the values that a change adds in vain, and of those that a new version of the chart stops reading."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.charts import Chart
from kubectl_fluxdiff.kinds.helm.decision import Decision, ReleaseAction
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.subcharts import Keys, subcharts
from kubectl_fluxdiff.kinds.helm.value_places import at_value, has, is_public
from kubectl_fluxdiff.kinds.helm.values import resolved
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.support.documents import Json, dig, dotted, mapping_at, to_bytes

if TYPE_CHECKING:
    from kubectl_fluxdiff.kinds.helm.reads import Reads

Files = Mapping[str, bytes]

_MOST_SINGLE_PROOFS = 8
_VERSION_LINE = re.compile(rb"(?m)^(?:appV|v)ersion:.*")


class _Chart:
    """What is known of a chart's keys. Each answer costs a parse, so none is worked out before it is needed."""

    def __init__(self, files: Files, values: Json) -> None:
        self.files = files
        self._values = values
        self._charts = list(subcharts(files))

    @cached_property
    def reads(self) -> "Reads":
        from kubectl_fluxdiff.kinds.helm.reads import reads_of

        return reads_of(self._charts, resolved(self._values))

    def has_default(self, path: Keys) -> bool:
        owners = (chart for chart in self._charts if path[: len(chart.scope)] == chart.scope)
        return any(path == chart.scope or has(chart.defaults, path[len(chart.scope) :]) for chart in owners)

    def surely_reads(self, path: Keys) -> bool:
        """A chart that hands on all its values may read any key, which says nothing about this one."""
        reads = self.reads
        return reads.names(path) or (reads.may_read(path) and (() not in reads.whole or self.has_default(path)))

    def advice(self, path: Keys, values: Json) -> str:
        """Name a key beside this one that is spelt much like it, or else the same key at another depth."""
        parent, key = path[:-1], path[-1]
        siblings = self.reads.keys_under(parent)
        for chart in self._charts:
            if parent[: len(chart.scope)] == chart.scope:
                siblings |= mapping_at(chart.defaults, *parent[len(chart.scope) :]).keys()
        # A template among the values may be secret, and so may the keys that it reads.
        spelled = {name.lower(): name for name in siblings if self._spells(name)}
        near = (parent[:end] for end in reversed(range(len(parent))))
        below = ((*parent, name) for name in sorted(spelled.values()))
        places = [(*place, key) for place in (*near, *below)]
        moved = [dotted(place) for place in places if key in self.reads.keys_under(place[:-1])]
        unset = (lower for lower, name in spelled.items() if not has(values, (*parent, name)))
        alike = [spelled[lower] for lower in difflib.get_close_matches(key.lower(), list(unset), 1, cutoff=0.7)]
        best = moved if len(moved) == 1 and key.lower() not in spelled else alike
        return f"; did you mean {best[0]}?" if best else ""

    def _spells(self, key: str) -> bool:
        return any(to_bytes(key) in content for content in self.files.values())


def unread_values(
    inputs: ReleaseInputs,
    decision: Decision,
    files: Files,
    read: Callable[[Chart], Files],
    changes_nothing: Callable[[Iterable[Keys]], bool],
) -> list[Problem]:
    """`changes_nothing` renders the release without some keys. No key is named without that proof."""
    previous = decision.previous
    # An upgrade with nothing before it is the base's, and the base is not under review.
    if decision.action is ReleaseAction.NOTHING or (decision.upgrades and previous is None) or not inputs.values:
        return []
    old_values = previous.values if previous else {}
    new = _Chart(files, inputs.values)
    old_files = _files_of(previous, read) if previous else files
    old = None if _is_same_chart(old_files, files, previous) else _Chart(old_files, old_values)

    def suspects(values: Json, parent: Keys) -> Iterator[Keys]:
        for key, value in values.items():
            path = (*parent, key)
            is_old = has(old_values, path)
            if key == "global" or "${" in key or (is_old and not old and dig(old_values, *path) == value):
                continue
            if new.has_default(path) or new.reads.may_read(path):
                yield from suspects(mapping_at(value), path)
            elif is_public(inputs, path) and (not is_old or (old and old.surely_reads(path))):
                yield path

    found = list(suspects(inputs.values, ()))
    if found and not changes_nothing(found):
        found = [path for path in found[:_MOST_SINGLE_PROOFS] if len(found) > 1 and changes_nothing([path])]

    def warning(path: Keys) -> Problem:
        fault = "no longer reads" if has(old_values, path) else "never reads"
        message = f"{inputs.release.id}: the chart {fault} the value {dotted(path)}{new.advice(path, inputs.values)}"
        return at_value(Problem.warning(message), inputs, path)

    return list(map(warning, found))


def without_keys(values: Json, paths: Iterable[Keys]) -> Json:
    gone = set(paths)

    def kept(mapping: Json, parent: Keys) -> Json:
        rest = ((key, value) for key, value in mapping.items() if (*parent, key) not in gone)
        return {key: kept(value, (*parent, key)) if isinstance(value, dict) else value for key, value in rest}

    return kept(values, ())


def _files_of(previous: DeployedRelease | ReleaseInputs, read: Callable[[Chart], Files]) -> Files:
    if isinstance(previous, ReleaseInputs):
        return read(previous.chart)
    stored = {**previous.files, **previous.templates, "values.yaml": yamlio.dump(previous.default_values)}
    return {path: to_bytes(text) for path, text in stored.items()}


def _is_same_chart(old: Files, new: Files, previous: DeployedRelease | ReleaseInputs | None) -> bool:
    """Whether the two read the same values. Helm stores only a part of a chart, so only its templates are compared."""

    def reading(files: Files) -> Files:
        if isinstance(previous, DeployedRelease):
            return {path: content for path, content in files.items() if path.startswith("templates/")}
        return {**files, "Chart.yaml": _VERSION_LINE.sub(b"", files.get("Chart.yaml", b""))}

    return reading(old) == reading(new)
