"""Finding the Helm values that a field was made from.

Helm records no such thing, and a template may do anything with a value. So this goes by signs: the field holds the
value's text, and a template's line or a likeness of names connects the two.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.support.documents import FieldPath, Json, keys_of, leaves, same
from kubectl_fluxdiff.trace.field_path import Selector

_DISTINCTIVE = 6
"""A text of this length is unlikely to be in a field by chance."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_MOST_MATCHES = 3
_PARTS_OF_AN_IMAGE = {"registry", "repository", "tag", "digest"}


def likely_values(values: Json, selector: Selector, field: Any, name: str, templates: Iterable[str]) -> list[FieldPath]:
    """The paths in `values` that most likely went into a scalar `field` of the object called `name`."""
    keys = keys_of(selector)
    # An environment variable is better known by its name than as `value`.
    own_words = _words(keys[-2:] if keys[-1] == "value" else keys[-1:])
    if keys[-1] == "image":
        own_words |= _PARTS_OF_AN_IMAGE
    context = _words((*keys, name))
    lines = [line for template in templates for line in template.split("\n") if f"{keys[-1]}:" in line]
    by_text: dict[str, list[tuple[tuple[bool, int, int], FieldPath]]] = {}
    for path, value in _contained(values, field):
        words, text = _words(keys_of(path)), leaf_text(value)
        reference = re.compile(rf"\.Values\.{re.escape('.'.join(keys_of(path)))}(?![\w.])")
        in_template = any(map(reference.search, lines))
        # `redis.replicas` is not about the Deployment `web`, although both may say 1.
        is_related = bool(words & own_words and _words(keys_of(path)[:1]) & context)
        if in_template or is_related or (isinstance(value, str) and len(text) >= _DISTINCTIVE and text != name):
            score = (in_template, len(words & context), -len(words - context))
            by_text.setdefault(text, []).append((score, path))
    found = []
    for text, scored in by_text.items():
        if not any(text != other and text in other for other in by_text):
            best = max(score for score, _ in scored)
            found += [path for score, path in scored if score == best][:_MOST_MATCHES]
    return found


def _contained(values: Json, field: Any) -> Iterator[tuple[FieldPath, Any]]:
    whole = leaf_text(field)
    for path, value in leaves(values):
        if value in (None, "") or (text := leaf_text(value)) not in whole:
            continue
        if same(value, field) or re.search(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)", whole):
            yield path, value


def _words(keys: Iterable[str]) -> set[str]:
    return {word.lower().removesuffix("s") for key in keys for word in _WORD.findall(key)}
