"""Regular expressions that a checkout supplies, written for Go."""

import re
from functools import lru_cache

from kubectl_fluxdiff.errors import FluxdiffError

_SECONDS = 1.0
# Most patterns are as simple as ^(data|stringData)$, and need not wait for `regex` to load.
_ALTERNATIVES = re.compile(r"[\w^$|./-]*(?:\((?:\?:)?[\w|./-]*\))?[\w$./-]*")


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
