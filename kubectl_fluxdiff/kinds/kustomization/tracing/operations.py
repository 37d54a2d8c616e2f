"""A build as a sequence of operations, in kustomize's order (KustTarget.accumulateTarget)."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.kustomize.kustomization_file import NAMES
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.support.documents import Json, list_at
from kubectl_fluxdiff.support.records import record

GENERATOR_FIELDS = {"ConfigMap": "configMapGenerator", "Secret": "secretGenerator"}
PATCH_FIELDS = ("patchesStrategicMerge", "patches", "patchesJson6902")
_ORDER = (
    *("resources", "configMapGenerator", "secretGenerator", "generators", "components"),
    *("patchesStrategicMerge", "patches", "namespace", "namePrefix", "nameSuffix"),
    *("labels", "commonLabels", "commonAnnotations", "patchesJson6902", "replicas", "images", "imageTags"),
    *("replacements", "transformers", "validators", "vars"),
)
_TAKEN_WHOLE = ("resources", "vars")


@record
class BuildOperation:
    """One entry of a kustomization file, or a whole field of it."""

    file: str
    field: str
    index: int | None = None
    within: "BuildOperation | None" = None
    """For an operation of a component, the entry of `components` that leads to it."""


def top_file(plan: Plan) -> str:
    return next(iter(plan.kustomizations))


def listed_path(file: str, entry: object) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), str(entry)))


def resources_of(document: Json) -> list[object]:
    return [*list_at(document, "resources"), *list_at(document, "bases")]


def operations_of(plan: Plan, holds_object: Callable[[str], bool]) -> list[BuildOperation]:
    """The operations of each kustomization file that the object passes through, from the innermost base outwards."""

    def passed(file: str, entry: object) -> str | None:
        paths = (posixpath.normpath(posixpath.join(listed_path(file, entry), name)) for name in NAMES)
        return next((path for path in paths if path in plan.kustomizations and holds_object(path)), None)

    def walk(file: str, within: BuildOperation | None) -> Iterator[BuildOperation]:
        document = plan.kustomizations[file]
        bases = filter(None, (passed(file, entry) for entry in resources_of(document)))
        # A file may list a base and also an overlay of that base. An object that passed both came by the overlay.
        yield from max((list(walk(base, None)) for base in bases), key=len, default=[])
        for field in _ORDER:
            entries = resources_of(document) if field == "resources" else document.get(field)
            if field == "components":
                for index, entry in enumerate(list_at(entries)):
                    operation, component = BuildOperation(file, field, index, within), passed(file, entry)
                    yield from walk(component, operation) if component else [operation]
            elif isinstance(entries, list) and field not in _TAKEN_WHOLE:
                yield from (BuildOperation(file, field, index, within) for index in range(len(entries)))
            elif entries:
                yield BuildOperation(file, field, None, within)

    return list(walk(top_file(plan), None))


def stopped_after(plan: Plan, last: BuildOperation) -> Plan:
    """The plan of a build that ends with this operation. It builds only the folder that the operation belongs to."""
    document = dict(plan.kustomizations[last.file])
    for field in _ORDER[_ORDER.index(last.field) + 1 :]:
        document.pop(field, None)
    if last.index is not None:
        document[last.field] = document[last.field][: last.index + 1]
    stopped = replace(
        plan, kustomizations={**plan.kustomizations, last.file: document}, folder=posixpath.dirname(last.file)
    )
    return stopped_after(stopped, last.within) if last.within else stopped
