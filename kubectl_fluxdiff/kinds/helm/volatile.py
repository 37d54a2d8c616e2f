"""Template functions whose result differs from one render to the next.

We find what they generate by rendering twice. Two renders can fall in the same second, or draw the same small
number, so the calls are rewritten to make sure that they differ.
"""

import re
from collections.abc import Iterable, Mapping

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
_TOKEN = re.compile(_STRING_OR_COMMENT + rb"|%b|[()|]|\s-\}\}|\}\}" % (_CALL % rb"keys"), re.DOTALL)
# 400 days and a little more, so that every field of a date differs. Backquotes need no escaping in YAML or JSON.
_LATER = b"(dateModify `9606h30m30s` now)"


def is_volatile(texts: Iterable[bytes]) -> bool:
    """Whether a second render could differ. Values and files count too, since `tpl` runs them as templates."""
    return _calls(_VOLATILE, texts)


def calls_lookup(texts: Iterable[bytes]) -> bool:
    return _calls(_LOOKUP, texts)


def pinned(files: Mapping[str, bytes], *, later: bool) -> dict[str, bytes]:
    """The chart with each `randInt` at its lowest number and `keys` in order.

    `later` gives the highest number and the reverse order, and puts the clock ahead.
    """
    order = b" | sortAlpha | reverse " if later else b" | sortAlpha "

    def pin(call: re.Match[bytes]) -> bytes:
        if call[1] is None or int(call[1]) >= int(call[2]):
            return call[0]
        number = int(call[2]) - 1 if later else int(call[1])
        return b"randInt %d %d" % (number, number + 1)

    def rewrite(path: str, text: bytes) -> bytes:
        if b"randInt" in text and "templates/" in path:
            text = _ACTION.sub(lambda action: _RANDOM_INTEGER.sub(pin, action[0]), text)
        if b"keys" in text and "templates/" in path:
            text = _ACTION.sub(lambda action: _after_keys(action[0], order), text)
        # A file in crds/ is recognised by its digest.
        return _clock_ahead(text) if later and "crds/" not in path else text

    return {path: rewrite(path, text) for path, text in files.items()}


def _after_keys(action: bytes, pipe: bytes) -> bytes:
    """Put `pipe` at the end of each command that calls `keys`."""
    # For each open parenthesis, whether its present command is such a call.
    calls = [False]

    def rewrite(token: re.Match[bytes]) -> bytes:
        text = token[0]
        if text == b"(":
            calls.append(False)
        elif text == b"keys":
            calls[-1] = True
        elif text in (b"|", b")") or (text.endswith(b"}}") and token.end() == len(action)):
            ends, calls[-1] = calls[-1], False
            if text == b")" and len(calls) > 1:
                calls.pop()
            return pipe + text if ends else text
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
