"""slim-sprig's functions for strings, and the operator's `slugify`. Go counts positions in bytes."""

import re
from collections.abc import Callable
from typing import Any

from kubectl_fluxdiff.gocompat.template.budget import check_count, check_size
from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.functions.function import Table, Trait
from kubectl_fluxdiff.gocompat.template.printing import quoted, show
from kubectl_fluxdiff.gocompat.template.values import Slice, StringMap, is_nil_slice, sorted_keys
from kubectl_fluxdiff.support.documents import to_bytes, to_text

TABLE = Table()
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_SLUG_WORDS = str.maketrans(
    {"&": "and", "@": "at"} | dict.fromkeys("\"'\u2019", "") | dict.fromkeys("\u2012\u2013\u2014\u2015", "-")
)
_LONGEST_SLUG = 63


def _recased(text: str, change: Callable[[str], str]) -> str:
    """Go changes one character into one character, so ß stays ß. A byte that is not UTF-8 is replaced."""
    table = {ord(old): new for old in set(text) if len(new := change(old)) == 1}
    return text.translate(table | dict.fromkeys(range(0xDC80, 0xDD00), "\ufffd"))


@TABLE.define("title", "string")
def _title(text: str) -> str:
    # Only ASCII punctuation and spaces divide words.
    initial = rf"(?:^|(?<=[\0-/:-@\[-^`{{-\x7f{_SPACES}]))."
    return re.sub(initial, lambda letter: _recased(letter[0], str.title), _recased(text, str))


@TABLE.define("trunc", "int string")
def _truncate(length: int, text: str) -> str:
    return to_text(to_bytes(text)[length:] if length < 0 else to_bytes(text)[:length])


@TABLE.define("substr", "int int string")
def _substring(start: int, end: int, text: str) -> str:
    data = to_bytes(text)
    if start >= 0 and not 0 <= end <= len(data):
        end = len(data)
    if not max(start, 0) <= end <= len(data):
        raise Refusal("is given a position that is out of range")
    return to_text(data[max(start, 0) : end])


@TABLE.define("repeat", "int string")
def _repeat(count: int, text: str) -> str:
    if count < 0:
        raise Refusal("is given a negative count")
    check_size(count * len(text))
    return text * count


@TABLE.define("replace", "string string string")
def _replace(old: str, new: str, text: str) -> str:
    check_size(text.count(old) * len(new))
    return text.replace(old, new)


@TABLE.define("indent", "int string", Trait.COPIES_TEXT)
def _indent(width: int, text: str) -> str:
    margin = _repeat(width, " ")
    return margin + _replace("\n", f"\n{margin}", text)


@TABLE.define("toStrings", "deep")
def _strings(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    is_nil = is_nil_slice(value) and value.element == "string"
    return Slice((show(item) for item in items if item is not None), "string", nil=is_nil)


@TABLE.define("join", "string deep", Trait.WRITES_MEMBERS)
def _join(separator: str, value: Any) -> str:
    items = _strings(value)
    check_size(len(separator) * len(items))
    return separator.join(items)


@TABLE.define("sortAlpha", "deep", Trait.IGNORES_ORDER)
def _sort(value: Any) -> list[str]:
    items = _strings(value if isinstance(value, list) else show(value))
    items[:] = sorted_keys(items)
    return items


def _split(separator: str, most: int, text: str) -> list[str]:
    check_count(text.count(separator))
    if most == 0:
        return []
    if separator:
        return text.split(separator, max(most - 1, -1))
    return [*text[: most - 1], text[most - 1 :]] if 0 < most < len(text) else list(text)


@TABLE.define("splitn", "string int string")
def _numbered_parts(separator: str, most: int, text: str) -> StringMap:
    return StringMap((f"_{index}", part) for index, part in enumerate(_split(separator, most, text)))


@TABLE.define("slugify", "string")
def _slugify(text: str) -> str:
    text = text.translate(_SLUG_WORDS)
    if not text.isascii():
        from text_unidecode import unidecode  # type: ignore[import-untyped]

        text = unidecode(_recased(text, str))
    slug = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-_")
    if len(slug) <= _LONGEST_SLUG:
        return slug
    return slug[: _LONGEST_SLUG + 1].rpartition("-")[0] or slug[:_LONGEST_SLUG]


def _each(write: Callable[[str], str]) -> Callable[..., str]:
    return lambda *values: " ".join(write(show(value)) for value in values if value is not None)


TABLE.add("quote", "*deep", _each(quoted), Trait.COPIES_TEXT)
TABLE.add("squote", "*deep", _each("'{}'".format), Trait.COPIES_TEXT)
TABLE.add("cat", "*deep", _each(str), Trait.COPIES_TEXT)
TABLE.add("toString", "deep", show, Trait.COPIES_TEXT)
TABLE.add("nindent", "int string", lambda width, text: "\n" + _indent(width, text), Trait.COPIES_TEXT)
TABLE.add("hello", "", lambda: "Hello!")
TABLE.add("upper", "string", lambda text: _recased(text, str.upper))
TABLE.add("lower", "string", lambda text: _recased(text, lambda character: character.lower()[0]))
TABLE.add("trim", "string", lambda text: text.strip(_SPACES))
TABLE.add("trimAll trimall", "string string", lambda characters, text: text.strip("".join(set(characters))))
TABLE.add("trimPrefix", "string string", lambda prefix, text: text.removeprefix(prefix))
TABLE.add("trimSuffix", "string string", lambda suffix, text: text.removesuffix(suffix))
TABLE.add("contains", "string string", lambda part, text: part in text)
TABLE.add("hasPrefix", "string string", lambda prefix, text: text.startswith(prefix))
TABLE.add("hasSuffix", "string string", lambda suffix, text: text.endswith(suffix))
TABLE.add("plural", "string string int", lambda one, many, count: one if count == 1 else many)
TABLE.add("split", "string string", lambda separator, text: _numbered_parts(separator, -1, text))
TABLE.add("splitList", "string string", lambda separator, text: Slice(_split(separator, -1, text), "string"))
