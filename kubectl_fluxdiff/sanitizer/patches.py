"""The twin of a patch whose origin is unknown."""

import re
from collections.abc import Collection
from itertools import pairwise

import yaml

from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.content import SELDOM_SECRET

_SHOWN_KEYS = ("apiVersion", "kind", "name", "namespace", "op", "path", "from", "$patch", *SELDOM_SECRET)
_NOT_TEXT = re.compile(r"[\d.]*|true|false|null")


def hide_patch_values(patch: str, names: Collection[str] = ()) -> str:
    """Hides the text that a patch sets, except what is part of one of the `names` of the objects that it may patch.

    A hidden value is hidden in every field, so hiding what a patch selects would make its objects nameless.
    """
    try:
        tokens = list(yaml.scan(patch, yaml.SafeLoader))
    except yaml.YAMLError:
        return HIDDEN
    key, pieces, position = "", [], 0
    for previous, token in pairwise(tokens):
        if not isinstance(token, yaml.ScalarToken):
            continue
        if isinstance(previous, yaml.KeyToken):
            key = token.value
            continue
        is_shown = isinstance(previous, yaml.ValueToken) and key in _SHOWN_KEYS
        if not (is_shown or _NOT_TEXT.fullmatch(token.value) or any(token.value in name for name in names)):
            quote = int(token.style in ("'", '"'))
            pieces += [patch[position : token.start_mark.index + quote], HIDDEN]
            position = token.end_mark.index - quote
    return "".join(pieces) + patch[position:]
