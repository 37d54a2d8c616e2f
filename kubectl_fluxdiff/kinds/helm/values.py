"""A release's values (fluxcd/pkg chartutil.ChartValuesFromReferences), with the secret and the unknown marked."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    dotted,
    leaves,
    map_leaves,
    mapping_at,
    merge_maps,
    same,
    text_at,
    to_bytes,
)
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import STAND_IN, Cause, Unknown

_STEP = re.compile(r"\[(\d{1,4})\]|\.?((?:\\.|[^.\[\\])+)")
_SET_VALUE = re.compile(r"\{((?:\\.|[^}\\])*)\}|((?:\\.|[^,\\])*)", re.DOTALL)
# An unknown variable passes through YAML as this numbered word, and is put back afterwards.
_PLACEHOLDER = re.compile(r"fluxdiffvariable(\d+)x")
_WORDS = {"true": True, "false": False, "null": None}


@record
class Confidential:
    value: Any


class _Int64(int):
    """An integer under a `targetPath`. Every other number reaches a chart as a float, as Go's JSON makes it."""


class _SecretKey(str):
    """A key that a secret spells, as `b` in `a,b=c` under a `targetPath`."""


@record
class ValuesEntry:
    """What one `valuesFrom` reference holds."""

    reference: Json
    content: str | Unknown
    secret: bool


def compose(release: HelmRelease, entries: Iterable[ValuesEntry]) -> Json:
    def mark_inline(path: FieldPath, leaf: Any) -> Any:
        public = release.masked is None or same(dig(release.masked, "spec", "values", *path), leaf)
        return _marked(leaf, not public)

    inline = map_leaves(mapping_at(release.spec, "values"), mark_inline)
    values: Json = {}
    for entry in entries:
        if path := text_at(entry.reference, "targetPath"):
            # The merge shares the maps that only `inline` has, so the assignment reaches them there too, as in Go.
            values = merge_maps(values, inline)
            _assign(values, path, entry)
        else:
            text = entry.content
            read = _read(text, entry.reference) if isinstance(text, str) else partly_known(text)
            values = merge_maps(values, _marked(read or {}, entry.secret))
    return with_credentials_marked(merge_maps(values, inline))


def with_credentials_marked(values: Json) -> Json:
    """A chart may encode a password, or give it another name. One inside a longer text is found again by its form."""
    twin = hide_credentials(values)

    def mark(path: FieldPath, leaf: Any) -> Any:
        shown = dig(twin, *path)
        return _marked(leaf, shown != leaf and set(str(shown).split()) == {HIDDEN})

    marked: Json = map_leaves(values, mark)
    return marked


def values_key(reference: Json) -> str:
    return text_at(reference, "valuesKey") or "values.yaml"


def partly_known(file: Unknown) -> Json | None:
    """The values of a file with unknown variables in it. None if the variables may decide its keys too."""
    if file.cause is not Cause.VARIABLE or not file.literals:
        return None
    variables = []
    position = len(file.literals[0])
    for literal in file.literals[1:]:
        variable = _variable_at(file.text, position)
        variables.append(variable)
        position += len(variable) + len(literal)
    text = file.literals[0] + "".join(f"fluxdiffvariable{n}x{literal}" for n, literal in enumerate(file.literals[1:]))
    try:
        values = yamlio.load(text)
    except yamlio.YamlError:
        return None
    if not isinstance(values, dict) or any(_PLACEHOLDER.search(dotted(path)) for path, _ in leaves(values)):
        return None

    def restore(_: FieldPath, leaf: Any) -> Any:
        if not (isinstance(leaf, str) and _PLACEHOLDER.search(leaf)):
            return leaf
        written = _PLACEHOLDER.sub(lambda word: dig(variables, int(word[1])) or word[0], leaf)
        return Unknown(Cause.VARIABLE, written, literals=tuple(_PLACEHOLDER.split(leaf)[::2]))

    known: Json = map_leaves(values, restore)
    return known


def _variable_at(text: str, start: int) -> str:
    """The `${...}` that begins at `start`, with any that are nested in it."""
    depth = 0
    for brace in re.compile(r"\$\{|\}").finditer(text, start):
        depth += -1 if brace[0] == "}" else 1
        if depth == 0:
            return text[start : brace.end()]
    return text[start:]


def unmarked(values: Json) -> Json:
    """The values without the marks on secrets. Unknown values stay."""
    result: Json = map_leaves(values, lambda _, leaf: leaf.value if isinstance(leaf, Confidential) else leaf)
    return result


def resolved(values: Json, *, hide: bool = False, vary: bool = False) -> Json:
    """Plain values for helm. `hide` swaps each secret for another value, and `vary` each stand-in for an unknown."""

    def resolve(path: FieldPath, leaf: Any) -> Any:
        if isinstance(leaf, Confidential):
            return resolve(path, _other_than(leaf.value) if hide else leaf.value)
        if isinstance(leaf, _Int64):
            # Helm reads a number as a float, which would round this one. The preamble converts the text back.
            return int(leaf) if abs(leaf) <= 2**53 else str(int(leaf))
        return _stand_in(leaf, vary) if isinstance(leaf, Unknown) else leaf

    result: Json = map_leaves(with_plain_keys(values, hide=hide), resolve)
    return result


def with_plain_keys(value: Any, *, hide: bool) -> Any:
    """`hide` leaves out each secret key, with what is under it."""
    if isinstance(value, list):
        return [with_plain_keys(item, hide=hide) for item in value]
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if not (hide and isinstance(key, _SecretKey)))
    return {str(key): with_plain_keys(value[key], hide=hide) for key in kept}


def integer_paths(values: Json) -> list[FieldPath]:
    """Where the chart must get an int64, and not a float."""
    return [path for path, leaf in leaves(unmarked(values)) if isinstance(leaf, _Int64)]


def secret_texts(values: Json) -> set[str]:
    hidden = (leaf.value for _, leaf in leaves(values) if isinstance(leaf, Confidential))
    return {leaf_text(value) for value in hidden if not isinstance(value, bool | None)}


def _other_than(value: Any) -> Any:
    """Return another value in place of a secret.

    Booleans and empty values stay as they are, since changing them would make the twin another release altogether.
    """
    if isinstance(value, bool) or value in (None, ""):
        return value
    if isinstance(value, str | Unknown):
        return STAND_IN
    # As a float, a very large number is equal to the next one.
    return value + 1 if abs(value) < 2**52 else 1


def _stand_in(unknown: Unknown, vary: bool) -> Any:
    """Derive a value from the unknown's text, so that only the same ciphertext renders the same."""
    if unknown.cause is Cause.VARIABLE:
        return f"{unknown.text}x" if vary else unknown.text
    digest = hashlib.sha256(to_bytes(unknown.text)).hexdigest()
    if unknown.text.endswith(("type:int]", "type:float]")):
        number = 1024 + int(digest[:4], 16) // 2
        return number + 1 if vary else number
    if unknown.text.endswith("type:bool]"):
        return not vary
    return ("b" if vary else "a") + digest[:15]


def _marked(value: Any, secret: bool) -> Any:
    def mark(_: FieldPath, leaf: Any) -> Any:
        is_ciphertext = isinstance(leaf, Unknown) and leaf.cause is Cause.ENCRYPTED
        return leaf if is_ciphertext else Confidential(leaf)

    return map_leaves(value, mark) if secret else value


def _read(text: str, reference: Json) -> Json:
    try:
        values = yamlio.load(text) or {}
    except yamlio.YamlError as error:
        raise FluxdiffError(f"the values in {_name(reference)}, line {error.line}, are {error.message}") from None
    if not isinstance(values, dict):
        raise FluxdiffError(f"the values in {_name(reference)} are not a mapping; did you mean to set targetPath?")
    return values


def _assign(values: Json, path: str, entry: ValuesEntry) -> None:
    """Assign the entry at `path`, as `helm --set` would."""
    text = entry.content
    if isinstance(text, Unknown) or entry.reference.get("literal"):
        _put(values, path, _marked(text, entry.secret))
        return
    quoted = text[:1] in ("'", '"') and text.endswith(text[0])
    rest = text.strip("'\"") if quoted else text
    key_type = str
    while match := _SET_VALUE.match(rest):
        items = re.split(r"(?<!\\),", match[1]) if match[1] is not None else None
        value = _typed(match[2], quoted) if items is None else [_typed(item, quoted) for item in items]
        _put(values, path, _marked(value, entry.secret), key_type)
        key_type = _SecretKey if entry.secret else str
        if not (rest := rest[match.end() + 1 :]):
            return
        path, equals, rest = rest.partition("=")
        if not equals:
            raise FluxdiffError(f"the value in {_name(entry.reference)} has a comma; escape it, or set `literal: true`")


def _typed(written: str, quoted: bool) -> Any:
    text = re.sub(r"\\(.)", r"\1", written, flags=re.DOTALL)
    if quoted:
        return text
    if re.fullmatch(r"0|(?:[-+][0-9]|[1-9])[0-9]{0,30}", text) and -(2**63) <= int(text) < 2**63:
        return _Int64(text)
    return _WORDS.get(text.lower(), text)


def _put(values: Json, path: str, value: Any, key_type: type[str] = str) -> None:
    steps = [int(index) if index else key_type(re.sub(r"\\(.)", r"\1", key)) for index, key in _STEP.findall(path)]
    if not steps or isinstance(steps[0], int):
        raise FluxdiffError("a targetPath must start with a key, as in a.b[0].c")
    node: Any = values
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(step, int):
            node.extend([None] * (step + 1 - len(node)))
        container = list if isinstance(following, int) else dict
        if following is None:
            node[step] = value
        elif not isinstance(dig(node, step), container):
            node[step] = container()
        node = node[step]


def _name(reference: Json) -> str:
    return f"{reference.get('kind')}/{reference.get('name')}"
