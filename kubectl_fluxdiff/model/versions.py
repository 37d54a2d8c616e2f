"""The chart and image versions that a manifest names, and which moves between two of them are major."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kubectl_fluxdiff.model.objects import HELM_CHART, SOURCE_GROUP, Kind, ObjectId, source_id
from kubectl_fluxdiff.model.workloads import images_in
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at

# A first number of four digits or more is a year, a date or a build, and so is no major version.
_VERSION = re.compile(r"[vV]?(\d{1,3}(?:\.\d{1,12}){0,3})([-+_][\w.+-]*)?", re.ASCII)
_PRERELEASE = re.compile(r"-(?:alpha|beta|rc)(?![a-z])", re.IGNORECASE)
_HIGHEST_LONE_MAJOR = 99
_TAGGED_BY_MAJOR = ("postgres", "postgresql", "mysql", "mariadb", "mongo", "redis", "valkey", "rabbitmq", "node")
CHART_HOLDERS = (HELM_CHART, Kind(SOURCE_GROUP, "OCIRepository"))


class Versioned(NamedTuple):
    """A chart or an image."""

    name: str = ""
    version: str = ""
    """A version, a range, a tag or a digest, as it is written. It is empty if the manifests do not say."""

    @property
    def short_name(self) -> str:
        """What stays the same when it moves to another registry or folder."""
        return self.name.rstrip("/").rpartition("/")[2]


def chart_holder(release: Json) -> ObjectId | None:
    """The OCIRepository or HelmChart that names a HelmRelease's chart in its place."""
    reference = mapping_at(release, "spec", "chartRef")
    return source_id(reference, ObjectId.of(release).namespace) if reference else None


def chart_of(release: Json | None, find: Callable[[ObjectId], Json | None]) -> Versioned:
    """The chart that a HelmRelease asks for. `find` gives the object that its `chartRef` points at."""
    if not (holder := release and chart_holder(release)):
        return _chart_in(mapping_at(release, "spec", "chart", "spec"))
    spec = mapping_at(find(holder), "spec")
    if holder.type == HELM_CHART or not spec:
        return _chart_in(spec)
    tag, semver, digest = (str(mapping_at(spec, "ref").get(field) or "") for field in ("tag", "semver", "digest"))
    # A digest decides, but a tag that is kept beside it says which version that is.
    version = f"{tag}@{digest}".removeprefix("@") if digest else semver or tag or "latest"
    return Versioned(Versioned(text_at(spec, "url")).short_name, version)


def _chart_in(spec: Json) -> Versioned:
    """Flux ignores the version of a chart that comes from a GitRepository or a Bucket."""
    has_versions = text_at(spec, "sourceRef", "kind") == "HelmRepository"
    return Versioned(text_at(spec, "chart"), str(spec.get("version") or "*") if has_versions else "")


def changed_images(before: Json | None, after: Json | None) -> Iterator[tuple[Versioned, Versioned]]:
    """Each pair of images that differ, and that stand in the same place in the two manifests."""
    old = dict(images_in(before))
    for place, image in images_in(after):
        if old.get(place, image) != image:
            yield _image(old[place]), _image(image)


def _image(text: str) -> Versioned:
    reference, at, digest = text.partition("@")
    name, colon, tag = reference.rpartition(":")
    # A chart's values may give a tag alone, and a colon may also stand before a registry's port.
    if "/" in tag or not (colon or _VERSION.fullmatch(tag)):
        name, tag = reference, ""
    return Versioned(name, f"{tag}{at}{digest}".removeprefix("@"))


def major_move(old: Versioned, new: Versioned) -> str | None:
    """Say how a chart or an image moves, if it is to another major version or backwards."""
    first, second = _parsed(old.version), _parsed(new.version)
    if not (first and second) or old.short_name != new.short_name:
        return None
    (was, old_suffix), (now, new_suffix) = first, second
    # A lone number is as often a build, as in `7` or `41-3f9c2ab`, unless a variant or the image says otherwise.
    is_major = old_suffix == new_suffix and (new_suffix or new.short_name in _TAGGED_BY_MAJOR)
    if len(was) == len(now) == 1 and (max(was + now) > _HIGHEST_LONE_MAJOR or not is_major):
        return None
    # The tag `1.2` follows the newest `1.2.x`, so only the numbers that both have can be compared.
    shared = min(len(was), len(now))
    span = f"from {old.version.partition('@')[0]} to {new.version.partition('@')[0]}"
    if now[:shared] < was[:shared] or (now == was and not old_suffix and _PRERELEASE.match(new_suffix)):
        return f"goes back {span}"
    return f"moves to another major version, {span}" if now[0] != was[0] else None


def _parsed(version: str) -> tuple[list[int], str] | None:
    if not (match := _VERSION.fullmatch(version.partition("@")[0])):
        return None
    numbers = match[1].split(".")
    is_date = any(number != str(int(number)) for number in numbers)
    return None if is_date else (list(map(int, numbers)), match[2] or "")
