"""The fields in which two versions of an object differ."""

from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.model.report import FieldChange
from kubectl_fluxdiff.support.alignment import Alignment
from kubectl_fluxdiff.support.documents import FieldPath, item_name, same


def field_changes(old: Any, new: Any, path: FieldPath = ()) -> Iterator[FieldChange]:
    """The changes come in the order of a JSON patch, so each list position assumes that earlier ones were made."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            if key not in new:
                yield FieldChange("remove", (*path, key), old=old[key])
            elif key not in old:
                yield FieldChange("add", (*path, key), new=new[key])
            else:
                yield from field_changes(old[key], new[key], (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_changes(old, new, path)
    elif not same(old, new):
        yield FieldChange("replace", path, old, new)


def _list_changes(old: list[Any], new: list[Any], path: FieldPath) -> Iterator[FieldChange]:
    old_keys, new_keys = ([item_name(item) or repr(item) for item in side] for side in (old, new))
    for _, old_start, old_end, start, end in Alignment(old_keys, new_keys).get_opcodes():
        paired = min(old_end - old_start, end - start)
        for offset in range(paired):
            yield from field_changes(old[old_start + offset], new[start + offset], (*path, start + offset))
        for item in old[old_start + paired : old_end]:
            yield FieldChange("remove", (*path, start + paired), old=item)
        for index in range(start + paired, end):
            yield FieldChange("add", (*path, index), new=new[index])
