"""Template functions whose result differs from one render to the next.

We find what they generate by rendering twice. Two renders can fall in the same second, or draw the same small
number, so the calls are rewritten to make sure that they differ.
"""

import re
from collections.abc import Iterable, Mapping

from kubectl_fluxdiff.kinds.helm import preamble
from kubectl_fluxdiff.kinds.helm.charts import is_template
from kubectl_fluxdiff.support.documents import Json, map_leaves, to_bytes, to_text

_STRING_OR_COMMENT = rb'"(?:\\.|[^"\\\n])*+"|`[^`]*+`|/\*.*?(?:\*/|\Z)'
_ACTION = re.compile(rb"\{\{(?:%b|[^}]|\}(?!\}))*+(?:\}\}|\Z)" % _STRING_OR_COMMENT, re.DOTALL)
_CALL = rb"(?<![\w.$])(?:%b)(?!\w)"
_CLOCKS = rb"now|ago|date\w*|htmlDate\w*|durationRound"
# `keys` and `values` give a map's entries in a random order.
_RANDOM = rb"rand[A-Z]\w*|uuid\w*|shuffle|gen[A-Z]\w*|bcrypt|htpasswd|encryptAES|keys|values"
_VOLATILE = re.compile(_CALL % (_CLOCKS + b"|" + _RANDOM))
_LOOKUP = re.compile(_CALL % rb"lookup")
_NOW = re.compile(_STRING_OR_COMMENT + rb"|(%b)" % (_CALL % rb"now"), re.DOTALL)
_RANDOM_INTEGER = re.compile(_STRING_OR_COMMENT + rb"|%b +(\d{1,18}) +(\d{1,18})" % (_CALL % rb"randInt"), re.DOTALL)
_TOKEN = re.compile(_STRING_OR_COMMENT + rb"|%b|[()|]|\s-\}\}|\}\}" % (_CALL % rb"keys|values"), re.DOTALL)
# 400 days and a little more, so that every field of a date differs. Backquotes need no escaping in YAML or JSON.
_LATER = b"(dateModify `9606h30m30s` now)"


def is_volatile(texts: Iterable[bytes]) -> bool:
    """Whether a second render could differ. Values and files count too, since `tpl` runs them as templates."""
    return _calls(_VOLATILE, texts)


def calls_lookup(texts: Iterable[bytes]) -> bool:
    return _calls(_LOOKUP, texts)


def pinned(files: Mapping[str, bytes], *, later: bool, reverses: bool) -> dict[str, bytes]:
    """The chart with each `randInt` at its lowest number and with `keys` and `values` in order.

    `later` gives the highest number, and puts the clock ahead. `reverses` gives the reverse order.
    """
    reverse = b" | reverse " if reverses else b" "

    def pin(call: re.Match[bytes]) -> bytes:
        if call[1] is None or int(call[1]) >= int(call[2]):
            return call[0]
        number = int(call[2]) - 1 if later else int(call[1])
        return b"randInt %d %d" % (number, number + 1)

    def rewrite(path: str, text: bytes) -> bytes:
        if b"randInt" in text and is_template(path):
            text = _ACTION.sub(lambda action: _RANDOM_INTEGER.sub(pin, action[0]), text)
        if (b"keys" in text or b"values" in text) and is_template(path):
            text = _ACTION.sub(lambda action: _in_order(action[0], reverse), text)
        # A file in crds/ is recognised by its digest.
        return _clock_ahead(text) if later and "crds/" not in path else text

    return {path: rewrite(path, text) for path, text in files.items()}


def _in_order(action: bytes, then: bytes) -> bytes:
    """Sort the result of each command that calls `keys` or `values`, and put `then` after that."""
    # For each open parenthesis, what its present command must be followed by.
    endings = [b""]

    def rewrite(token: re.Match[bytes]) -> bytes:
        text = token[0]
        if text == b"(":
            endings.append(b"")
        elif text == b"keys":
            endings[-1] = b" | sortAlpha" + then
        elif text == b"values":
            # A template returns only text, so the list comes back in a map of its own.
            holder = b"$fluxdiff%d" % token.start()
            endings[-1] = b" | include `%b` | get %b%b" % (preamble.SORTED_VALUES.encode(), holder, then)
            return b"set (%b := dict) `map`" % holder
        elif text in (b"|", b")") or (text.endswith(b"}}") and token.end() == len(action)):
            ending, endings[-1] = endings[-1], b""
            if text == b")" and len(endings) > 1:
                endings.pop()
            return ending + text
        return text

    return _TOKEN.sub(rewrite, action)


def values_ahead(values: Json) -> Json:
    result: Json = map_leaves(values, lambda _, v: to_text(_clock_ahead(to_bytes(v))) if isinstance(v, str) else v)
    return result


def restored(output: bytes) -> bytes:
    """Undo the rewriting in text that the chart only copied, such as another program's template."""
    return output.replace(_LATER, b"now")


def _clock_ahead(text: bytes) -> bytes:
    if b"now" not in text:
        return text
    return _ACTION.sub(lambda action: _NOW.sub(lambda call: _LATER if call[1] else call[0], action[0]), text)


def _calls(function: re.Pattern[bytes], texts: Iterable[bytes]) -> bool:
    return any(function.search(action[0]) for text in texts for action in _ACTION.finditer(text))
