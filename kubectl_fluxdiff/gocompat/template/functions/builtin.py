"""text/template's own functions, and slim-sprig's for defaults and types."""

import re
from typing import Any
from urllib.parse import quote_plus

from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.functions.function import Read, Table, Trait
from kubectl_fluxdiff.gocompat.template.printf import sprintf
from kubectl_fluxdiff.gocompat.template.printing import joined, show
from kubectl_fluxdiff.gocompat.template.values import Byte, StringMap, identity, is_integer, kind_of, type_of
from kubectl_fluxdiff.support.documents import to_bytes

TABLE = Table()
_HTML = str.maketrans({"\0": "\ufffd", '"': "&#34;", "'": "&#39;", "&": "&amp;", "<": "&lt;", ">": "&gt;"})


def _family(value: Any) -> str:
    return "integer" if is_integer(value) else kind_of(value)


def _equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        other = right if left is None else left
        return other is None or getattr(other, "nil", False)
    if _family(left) != _family(right) or isinstance(left, list | dict):
        raise Refusal(f"cannot compare {type_of(left)} with {type_of(right)}")
    return bool(left == right)


@TABLE.define("eq", "top top *top")
def _equal_to_any(value: Any, *others: Any) -> bool:
    return any(_equal(value, other) for other in others)


@TABLE.define("lt", "top top")
def _less(left: Any, right: Any) -> bool:
    if _family(left) != _family(right) or _family(left) not in ("integer", "float64", "string"):
        raise Refusal(f"cannot compare {type_of(left)} with {type_of(right)}")
    return to_bytes(left) < to_bytes(right) if isinstance(left, str) else bool(left < right)


TABLE.add("ne", "top top", lambda left, right: not _equal(left, right))
TABLE.add("le", "top top", lambda left, right: _less(left, right) or left == right)
TABLE.add("gt", "top top", lambda left, right: not (_less(left, right) or left == right))
TABLE.add("ge", "top top", lambda left, right: not _less(left, right))
TABLE.add("not empty", "top", lambda value: not value, Trait.IGNORES_ORDER)


@TABLE.define("len", "top", Trait.IGNORES_ORDER)
def _length(value: Any) -> int:
    if not isinstance(value, str | list | dict):
        raise Refusal(f"cannot measure {type_of(value)}")
    return len(to_bytes(value) if isinstance(value, str) else value)


@TABLE.define("index", "top *top", Trait.READS)
def _index(read: Read, value: Any, *keys: Any) -> Any:
    if value is None:
        raise Refusal("cannot look into nil")
    for key in keys:
        value = read(value)
        if isinstance(value, dict) and isinstance(key, str):
            value = value.get(key, "" if isinstance(value, StringMap) else None)
        elif not (isinstance(value, list | str) and is_integer(key)):
            raise Refusal(f"cannot look up {type_of(key)} in {type_of(value)}")
        elif not 0 <= key < _length(value):
            raise Refusal("is given a position that is out of range")
        else:
            value = Byte(to_bytes(value)[key]) if isinstance(value, str) else value[key]
    return value


@TABLE.define("call", "carried *carried")
def _call(*_: Any) -> None:
    raise Refusal("needs a function, and no value is one")


@TABLE.define("fail", "string")
def _fail(_: str) -> None:
    raise Refusal("stops the template")


def _text_of(values: tuple[Any, ...]) -> str:
    return joined(["<no value>" if value is None else value for value in values])


@TABLE.define("js", "*deep")
def _javascript(*values: Any) -> str:
    def escaped(match: re.Match[str]) -> str:
        character = match[0]
        if character in "\\'\"":
            return f"\\{character}"
        if not character.isascii() and (character.isprintable() or len(to_bytes(character)) == 1):
            return character
        return f"\\u{ord(character):04X}"

    return re.sub(r"""[\\'"<>&=]|[^ -\x7f]""", escaped, _text_of(values))


TABLE.add("html", "*deep", lambda *values: _text_of(values).translate(_HTML))
TABLE.add("urlquery", "*deep", lambda *values: quote_plus(to_bytes(_text_of(values))))
TABLE.add("print", "*deep", lambda *values: joined(values), Trait.COPIES_TEXT)
TABLE.add("println", "*deep", lambda *values: " ".join(map(show, values)) + "\n", Trait.COPIES_TEXT)
TABLE.add("printf", "string *deep", lambda template, *values: sprintf(template, values), Trait.COPIES_TEXT)


@TABLE.define("default", "carried *carried", Trait.READS)
def _default(read: Read, fallback: Any, *given: Any) -> Any:
    return given[0] if given and read(given[0]) else fallback


TABLE.add("coalesce", "*carried", lambda read, *values: next(filter(read, values), None), Trait.READS)
TABLE.add("all", "*top", lambda *values: all(values), Trait.IGNORES_ORDER)
TABLE.add("any", "*top", lambda *values: any(values), Trait.IGNORES_ORDER)
TABLE.add("ternary", "carried carried bool", lambda yes, no, condition: yes if condition else no)
TABLE.add("typeOf", "top", type_of, Trait.IGNORES_ORDER)
TABLE.add("typeIs typeIsLike", "string top", lambda name, value: name == type_of(value), Trait.IGNORES_ORDER)
TABLE.add("kindOf", "top", kind_of, Trait.IGNORES_ORDER)
TABLE.add("kindIs", "string top", lambda name, value: name == kind_of(value), Trait.IGNORES_ORDER)
TABLE.add("deepEqual", "deep deep", lambda left, right: identity(left) == identity(right))
