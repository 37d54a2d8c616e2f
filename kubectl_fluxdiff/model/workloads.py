"""The built-in kinds that run pods, and the container images that a manifest names."""

from collections.abc import Iterator

from kubectl_fluxdiff.model.objects import DEPLOYMENT, STATEFUL_SET, Kind
from kubectl_fluxdiff.support.documents import FieldPath, Json, item_name, list_at, mapping_at

ROLLING = (DEPLOYMENT, STATEFUL_SET, Kind("apps", "DaemonSet"))
"""These replace their pods when the template changes."""
POD, JOB, CRON_JOB = Kind("", "Pod"), Kind("batch", "Job"), Kind("batch", "CronJob")
_POD_SPECS: dict[Kind, FieldPath] = {
    **dict.fromkeys((*ROLLING, Kind("apps", "ReplicaSet"), JOB), ("spec", "template", "spec")),
    CRON_JOB: ("spec", "jobTemplate", "spec", "template", "spec"),
    POD: ("spec",),
}


def pod_spec_path(kind: Kind) -> FieldPath:
    """Empty for a kind that has no pods."""
    return _POD_SPECS.get(kind, ())


def containers_of(manifest: Json | None, pod: FieldPath) -> Iterator[tuple[FieldPath, Json]]:
    for field in ("initContainers", "containers"):
        for index, container in enumerate(list_at(manifest, *pod, field)):
            yield (*pod, field, index), mapping_at(container)


def images_in(value: object, place: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield each image with its path. In that path, a list item is given by its name if it has one."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from images_in(item, (*place, item_name(item) or index))
    elif isinstance(value, dict):
        for key, child in value.items():
            names_an_image = key == "image" or (isinstance(child, dict) and {"repository", "tag"} <= child.keys())
            if names_an_image and (image := _image_name(child)):
                yield (*place, key), image
            else:
                yield from images_in(child, (*place, key))


def _image_name(image: object) -> str:
    """Return the whole name of an image. A container gives it as text, but a chart's values usually give parts."""
    if not isinstance(image, dict):
        return image if isinstance(image, str) else ""
    parts = {key: str(part) for key, part in image.items() if part and isinstance(part, str | int | float)}
    name = "/".join(parts[key] for key in ("registry", "repository") if key in parts)
    tagged = ":".join(filter(None, (name, parts.get("tag"))))
    return "@".join(filter(None, (tagged, parts.get("digest"))))
