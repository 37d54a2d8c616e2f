"""The path of a field, as the user writes it and as it applies to each version of an object.

A *selector* may pick a list item by its name. A `FieldPath` is what it comes to in one document, with indexes only.
"""

import re
from typing import Any

from kubectl_fluxdiff.model.field_report import NoValue
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.support.documents import FieldPath, dig, item_name, steps_of
from kubectl_fluxdiff.support.errors import FluxdiffError

Selector = tuple[str | int, ...]

_STEP = re.compile(
    r"""\.?\[(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<bare>[^\]\["']+))\]|(?:^|\.)(?P<key>(?:\\.|[^.\[\]\\])+)"""
)
_FILTER = re.compile(r"""\[\?\(@\.(\w+) *== *(["']?)([^"')]*)\2\)\]""")
_PLAIN_KEY = re.compile(r"[^.\[\]\\]+")
_INDEX = re.compile(r"[0-9]{1,9}")
_VARIABLE = re.compile(r"\$\{[^}]*\}")


def parse(text: str) -> Selector:
    if text.startswith("/"):
        return pointer_steps(text)
    # People copy paths from `kubectl get -o jsonpath`, with its braces and filters.
    path = _FILTER.sub(r"[\1=\3]", re.sub(r"^\{\$?(.*)\}$", r"\1", text))
    steps, position = [], 0
    while step := _STEP.match(path, position):
        steps.append(re.sub(r"\\(.)", r"\1", step["key"]) if step["key"] else step[step.lastgroup or 0])
        position = step.end()
    if position < len(path) or not steps:
        raise FluxdiffError(
            f"--field {text!r} is not a path; write it as in spec.replicas, "
            'spec.template.spec.containers[app].image, data["tls.crt"] or /spec/replicas'
        )
    return tuple(steps)


def pointer_steps(pointer: str) -> tuple[str, ...]:
    return tuple(steps_of(pointer))


def spelled(selector: Selector, document: Any = None) -> str:
    """In the form that `parse` reads. The `document` tells which steps pick an item of a list."""
    text = ""
    for step in selector:
        if isinstance(document, list) or isinstance(step, int):
            text += f"[{step}]"
        else:
            text += f".{step}" if _PLAIN_KEY.fullmatch(step) else f'["{step}"]'
        key = _key(document, step)
        document = None if key is None else document[key]
    return text.removeprefix(".")


def anchored(selector: Selector, document: Any) -> Selector:
    """The same field, with items picked by name, since a patch may reorder them, and with dotted keys made whole."""
    if not selector:
        return ()
    step, rest = selector[0], selector[1:]
    if isinstance(document, dict) and step not in document:
        keys = ((".".join(map(str, selector[:end])), selector[end:]) for end in range(2, len(selector) + 1))
        step, rest = next((pair for pair in keys if pair[0] in document), (step, rest))
    if (key := _key(document, step)) is None:
        return selector
    if isinstance(key, int) and "=" not in str(step):
        name = item_name(document[key])
        step = name if name and _key(document, name) == key else key
    return (step, *anchored(rest, document[key]))


def descend(document: Any, selector: Selector) -> FieldPath:
    """Follow the selector as far as the document allows, and return the path so far."""
    path: list[str | int] = []
    for step in selector:
        if (key := _key(document, step)) is None:
            break
        path.append(key)
        document = document[key]
    return tuple(path)


def resolve(document: Any, selector: Selector) -> FieldPath | None:
    path = descend(document, selector)
    return path if len(path) == len(selector) else None


def value_at(document: Any, selector: Selector) -> Any:
    path = resolve(document, selector)
    return NoValue.UNSET if path is None else dig(document, *path)


def _key(holder: Any, step: str | int) -> str | int | None:
    text = str(step)
    if isinstance(holder, dict):
        return text if text in holder else next((key for key in holder if _may_become(key, text)), None)
    if not isinstance(holder, list):
        return None
    if _INDEX.fullmatch(text):
        return int(text) if int(text) < len(holder) else None
    field, _, wanted = text.partition("=") if "=" in text else ("name", "", text)
    names = {index: leaf_text(item[field]) for index, item in enumerate(holder) if dig(item, field) is not None}
    exact = next((index for index, name in names.items() if name == wanted), None)
    if exact is not None:
        return exact
    return next((index for index, name in names.items() if _may_become(name, wanted)), None)


def _may_become(written: str, text: str) -> bool:
    """Flux substitutes variables last, so the earlier steps know a key or an item by a name with `${…}` in it."""
    first, *rest = _VARIABLE.split(written)
    return bool(rest) and text.startswith(first) and text.endswith(rest[-1]) and all(part in text for part in rest)
