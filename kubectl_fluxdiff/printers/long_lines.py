"""Lines too long to read, such as a JSON file on one line. Only text that is the same on both sides is left out."""

from kubectl_fluxdiff.alignment import Alignment
from kubectl_fluxdiff.regexes import regex

_LONG = 2000
_CONTEXT = 60
_WORD = regex(r"[^,\s]{1,64}[,\s]?|[,\s]")


def shortened(text: str) -> str:
    """Cut the middle out of an unchanged line, if it is long."""
    return _ends_of(text) if len(text) > _LONG else text


def around_changes(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Shorten long lines to the text around their changes. The long lines of the two sides are paired in order."""
    old, new = list(old), list(new)
    long_old, long_new = ([at for at, text in enumerate(side) if len(text) > _LONG] for side in (old, new))
    for old_at, new_at in zip(long_old, long_new, strict=False):
        old_words, new_words = _WORD.findall(old[old_at]), _WORD.findall(new[new_at])
        before, after = [], []
        for operation, old_start, old_stop, new_start, new_stop in Alignment(old_words, new_words).get_opcodes():
            shown = _ends_of if operation == "equal" else str
            before.append(shown("".join(old_words[old_start:old_stop])))
            after.append(shown("".join(new_words[new_start:new_stop])))
        old[old_at], new[new_at] = "".join(before), "".join(after)
    return old, new


def _ends_of(text: str) -> str:
    if len(text) <= 3 * _CONTEXT:
        return text
    return f"{text[:_CONTEXT]}[… {len(text) - 2 * _CONTEXT:,} unchanged characters …]{text[-_CONTEXT:]}"
