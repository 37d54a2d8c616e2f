"""A chart and its subcharts, each with the place where its values lie among those of the release."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import cached_property

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.charts import default_values, name_and_version
from kubectl_fluxdiff.support.documents import Json, mappings_at, text_at
from kubectl_fluxdiff.support.records import record

Keys = tuple[str, ...]


@record
class Subchart:
    scope: Keys
    """This is empty for the release's own chart."""
    files: Mapping[str, bytes]
    """Its own files, without those of its subcharts."""

    @cached_property
    def defaults(self) -> Json:
        return default_values(self.files)

    @cached_property
    def dependencies(self) -> list[Json]:
        listing = self.files.get("requirements.yaml") or self.files.get("Chart.yaml", b"")
        with contextlib.suppress(yamlio.YamlError):
            documents = yamlio.parse(listing, typed=False, unique_keys=False)
            return [entry for document in documents for entry in mappings_at(document.value, "dependencies")]
        return []


def subcharts(files: Mapping[str, bytes], scope: Keys = ()) -> Iterator[Subchart]:
    """The chart comes first. A subchart comes once for each of its aliases, whether or not it is switched on."""
    own: dict[str, bytes] = {}
    inside: dict[str, dict[str, bytes]] = {}
    for path, content in files.items():
        match path.split("/", 2):
            case ["charts", folder, rest]:
                inside.setdefault(folder, {})[rest] = content
            case _:
                own[path] = content
    yield (chart := Subchart(scope, own))
    for inner in inside.values():
        if name := name_and_version(inner)[0]:
            aliases = [text_at(entry, "alias") or name for entry in chart.dependencies if entry.get("name") == name]
            for alias in aliases or [name]:
                yield from subcharts(inner, (*scope, alias))
