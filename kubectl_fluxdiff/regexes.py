"""Regular expressions that are compiled when first used. A run needs few of them, and each takes time at start-up."""

import re
import sys
from collections.abc import Container
from typing import Any, AnyStr, cast


class _Lazy:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return found


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """For a private constant: it has the methods of a pattern, but the functions of `re` do not take it."""
    return cast("re.Pattern[AnyStr]", _Lazy(pattern, flags))


def compile_lazily_in(modules: Container[str]) -> None:
    """Make `re.compile` act as `regex` for these modules of libraries, which must use only a pattern's methods."""
    compile_now = re.compile

    def compile(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return regex(pattern, flags) if caller in modules else compile_now(pattern, flags)

    vars(re)["compile"] = compile
