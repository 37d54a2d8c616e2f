"""Two renderings of one object, and where they are sure to differ."""

from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.forecast.api_server.refusal import has_variable
from kubectl_fluxdiff.support.documents import FieldPath, dig, same
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown


def differences(old: Any, new: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """An unknown value never counts as a difference, even where the other side lacks the field."""
    if isinstance(old, Unknown) or isinstance(new, Unknown):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [*{**old, **new}]
        if any(map(has_variable, keys)):
            # A key with a variable may turn out to be any key of the other side.
            keys = [key for key in keys if key in old and key in new]
        for key in keys:
            yield from differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, (*path, index))
    elif not same(old, new):
        yield path


def differ(old: Any, new: Any) -> bool:
    return any(True for _ in differences(old, new))


def path_of(text: str) -> FieldPath:
    return tuple(int(step) if step.isdecimal() else step for step in text.split("."))


@record
class Pair:
    """Each method takes paths such as `spec.ports.0`."""

    old: Any
    new: Any

    def at(self, path: str) -> tuple[Any, Any]:
        return _known_at(self.old, path_of(path)), _known_at(self.new, path_of(path))

    def changed(self, *paths: str) -> Iterator[FieldPath]:
        return (path_of(path) for path in paths if differ(*self.at(path)))

    def changed_once_set(self, *paths: str) -> Iterator[FieldPath]:
        """Like `changed`, but only where the old side has the field.

        Such a field may be set once, or the cluster may have given it the very value that is now written.
        """
        return self.changed(*(path for path in paths if self.at(path)[0] is not None))

    def replaced(self, *paths: str) -> Iterator[FieldPath]:
        """Like `changed`, but only where both sides have the field. The server keeps such a field if it is dropped."""
        return self.changed(*(path for path in paths if None not in self.at(path)))

    def within(self, path: str) -> Iterator[FieldPath]:
        return differences(*self.at(path), path_of(path))

    def both(self, path: str, *values: Any) -> bool:
        return all(value in values for value in self.at(path))


def _known_at(value: Any, path: FieldPath) -> Any:
    for step in path:
        if not isinstance(value, Unknown):
            value = dig(value, step)
    return value
