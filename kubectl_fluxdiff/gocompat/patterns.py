"""Regular expressions and globs that a checkout supplies, written for Go."""

import re
from functools import lru_cache

from kubectl_fluxdiff.support.errors import FluxdiffError

_SECONDS = 1.0
# Most patterns are as simple as ^(data|stringData)$, and need not wait for `regex` to load.
_ALTERNATIVES = re.compile(r"[\w^$|./-]*(?:\((?:\?:)?[\w|./-]*\))?[\w$./-]*")
_CLASS_MEMBER = r"(?:\\.|[^-\]\\])"
_GLOB_TOKEN = re.compile(
    rf"(\*+)|(\?)|\[(\^?+)((?:{_CLASS_MEMBER}(?:-{_CLASS_MEMBER})?)+)\]|\\(.)|([^\[\\])", re.DOTALL
)


@lru_cache(maxsize=4096)
def search(pattern: str, text: str) -> bool:
    if _ALTERNATIVES.fullmatch(pattern):
        return re.search(pattern, text) is not None
    # `regex` knows Go's \z, \pL and [[:alpha:]], and can give up on a pattern that only Go runs in linear time.
    import regex

    try:
        return regex.search(pattern, text, timeout=_SECONDS) is not None
    except (regex.error, RecursionError, OverflowError):
        raise FluxdiffError(f"{pattern!r} is not a regular expression") from None
    except TimeoutError:
        raise FluxdiffError(f"the regular expression {pattern!r} takes too long; simplify it") from None


def fullmatch(pattern: str, text: str) -> bool:
    return search(f"^(?:{pattern})$", text)


def glob_expression(pattern: str, *, crosses_slashes: bool = False) -> str | None:
    """A regular expression for a pattern of Go's path.Match, or None if the pattern is malformed."""
    anything, guard = ("(?s:.)", "") if crosses_slashes else ("[^/]", "(?!/)")
    chunks, position = [""], 0
    while position < len(pattern):
        token = _GLOB_TOKEN.match(pattern, position)
        if not token:
            return None
        position = token.end()
        stars, question_mark, negation, members, escaped, plain = token.groups()
        if stars:
            chunks.append("")
        elif members:
            chunks[-1] += guard + _character_class(members, negated=bool(negation))
        else:
            chunks[-1] += anything if question_mark else re.escape(escaped or plain)
    # Atomic groups commit to each chunk's first match, which keeps a pattern of many stars from running for ever.
    middle = "".join(f"(?>{anything}*?{chunk})" for chunk in chunks[1:-1])
    return chunks[0] + middle + (f"{anything}*{chunks[-1]}" if len(chunks) > 1 else "")


def _character_class(members: str, *, negated: bool) -> str:
    pairs = re.findall(f"({_CLASS_MEMBER})(?:-({_CLASS_MEMBER}))?", members, re.DOTALL)
    bounds = [(low[-1], (high or low)[-1]) for low, high in pairs]
    ranges = "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in bounds if low <= high)
    if not ranges:
        return "(?s:.)" if negated else "(?!)"
    return f"[^{ranges}]" if negated else f"[{ranges}]"
