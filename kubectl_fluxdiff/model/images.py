"""The container images that a manifest names."""

from collections.abc import Iterator

from kubectl_fluxdiff.documents import item_name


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
