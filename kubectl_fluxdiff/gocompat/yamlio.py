"""YAML as Flux reads it (go-yaml v2, then JSON), within our limits, and written so that Flux reads it back."""

import io
import math
import re
from dataclasses import field
from functools import lru_cache
from typing import Any, cast

import yaml

from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import FieldPath, clone, to_text
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_DOCUMENT_START = re.compile(rb"(?m)^(?=---(?:\s|$))")
_BLOCK_HEADER = re.compile(r"([|>])[-+]?(\d?)[-+]?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_STRING_TAGS = ("!", "tag:yaml.org,2002:str")
# This finds an anchor, or sixteen levels of nesting in brackets or dashes.
_MAY_EXPAND = re.compile(
    rb"&(?<![\w&]&)[^\s&]|\[[^\]}\[{]*(?:[\[{][^\]}\[{]*){16}|\{(?:[^\]}\[{]*[\[{]){16}|(?:- ){16}"
)
_TOO_DEEP = f"YAML nests deeper than the limit of {limits.YAML_DEPTH} levels"
_SLIPS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    ("\u00a0", "replace the no-break space with a plain one"),
    (r"^```", "remove the Markdown fence"),
)
_MERGE_KEY = object()
_MAY_BE_TYPED = frozenset({"", *"+-.0123456789", *(word[:1] for word in _WORDS)})
"""The first characters of the unquoted scalars that may be something other than text."""
_MAY_BE_SPECIAL = _MAY_BE_TYPED | {"<"}
_RESOLVER: Any = yaml.resolver.Resolver()
_MAPPING_START, _MAPPING_END = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE_START, _SEQUENCE_END = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()


class YamlError(FluxdiffError):
    """Invalid YAML. The message never quotes a value, because the text may be secret."""


class YamlLimitError(YamlError):
    pass


@record
class Document:
    value: Any
    line: int
    lines: dict[FieldPath, int] = field(default_factory=dict)
    text_lines: dict[FieldPath, int] = field(default_factory=dict)
    """Where the text of each `|` block starts. No other style keeps the lines of the text as lines of the file."""


@record
class Unquoted:
    """A number or a boolean, with the text that it was written as. A whole float stays a float."""

    value: Any
    text: str
    line: int


def scalar(text: str) -> Any:
    """The value of an unquoted scalar."""
    return through_json(_resolve(text))


def through_json(value: Any) -> Any:
    """JSON has one kind of number, so a whole float comes back from it as an integer."""
    return int(value) if type(value) is float and value.is_integer() and abs(value) < 2**63 else value


def _resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        return math.inf
    digits = text if text[0] == "." else text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match[1] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def parse(
    text: str | bytes,
    file: str | None = None,
    *,
    lines: bool = False,
    typed: bool = True,
    unique_keys: bool = True,
    spellings: bool = False,
) -> list[Document]:
    """Return the documents that are not empty.

    `lines` records where each field is. Without `typed`, every scalar stays text. With `spellings`, each number and
    boolean is an `Unquoted`.
    """
    try:
        return _Reader(text, file, lines, typed, unique_keys, spellings).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = " ".join(filter(None, (error.problem, error.context)))
        if "nesting depth" in cause:
            raise YamlLimitError(_TOO_DEEP, file=file, line=line) from None
        raise YamlError(f"invalid YAML: {cause}{_likely_cause(text, line)}", file=file, line=line) from None
    except (yaml.YAMLError, UnicodeError) as error:
        offset = getattr(error, "position", None)
        line = text.count(b"\n", 0, offset) + 1 if isinstance(text, bytes) and offset is not None else None
        message = "invalid YAML: not UTF-8 text, or it holds a control character"
        raise YamlError(message, file=file, line=line) from None


def _likely_cause(text: str | bytes, line: int | None) -> str:
    """Return advice if the line where the parser gave up, or the one before, has a slip that is easy to miss."""
    lines = (to_text(text) if isinstance(text, bytes) else text).split("\n")
    near = "\n".join(lines[max(0, line - 2) : line]) if line else ""
    return next((f"; {advice}" for pattern, advice in _SLIPS if re.search(pattern, near, re.MULTILINE)), "")


def load(text: str | bytes, file: str | None = None) -> Any:
    """The first document, with a repeated key's last value, as Go programs read their configuration."""
    documents = parse(text, file, unique_keys=False)
    return documents[0].value if documents else None


def document_texts(content: bytes) -> list[bytes]:
    """Cut a file before each `---` line, without parsing it."""
    return _DOCUMENT_START.split(content)


def strip_last_block(text: str) -> str:
    """Turn the header of the last block scalar from `|` into `|-`, so that its value ends with no newline."""
    tokens = yaml.scan(text, yaml.CSafeLoader)
    start = max(token.start_mark.index for token in tokens if getattr(token, "style", None) in ("|", ">"))
    return text[:start] + _BLOCK_HEADER.sub(r"\1-\2", text[start:], count=1)


def enforce_limits(content: bytes, file: str) -> None:
    """Raise if text that another program will parse is past our limits. Only suspicious text is parsed for this."""
    if _may_expand(content):
        try:
            parse(content, file, typed=False, unique_keys=False)
        except YamlLimitError:
            raise
        except YamlError:
            return  # The other program has the last word on syntax.


@lru_cache(maxsize=4096)
def _may_expand(content: bytes) -> bool:
    """Every cluster that shares a file asks this of it."""
    has_signs = b"&" in content or b"- " * 16 in content or content.count(b"[") + content.count(b"{") > 16
    return has_signs and _MAY_EXPAND.search(content) is not None


class _Reader:
    """Builds values from parser events: libyaml's own composer has no bound on depth or aliases."""

    def __init__(
        self, text: str | bytes, file: str | None, lines: bool, typed: bool, unique_keys: bool, spellings: bool
    ) -> None:
        self._next: Any = yaml.CSafeLoader(text).get_event
        self._file = file
        self._record_lines = lines
        self._typed = typed
        self._unique_keys = unique_keys
        self._spellings = spellings
        self._lines: dict[FieldPath, int] = {}
        self._text_lines: dict[FieldPath, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._nodes = 0
        self._aliased_nodes = 0

    def documents(self) -> list[Document]:
        documents = []
        while (event := self._next()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                self._lines, self._text_lines = {}, {}
                first = self._next()
                if (value := self._node(first, ())) not in (None, ""):
                    documents.append(Document(value, first.start_mark.line + 1, self._lines, self._text_lines))
        return documents

    def _node(self, event: Any, path: FieldPath) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, path)
        nodes_before = self._nodes
        self._nodes += 1
        if kind is yaml.ScalarEvent:
            value = event.value
            if self._record_lines and event.style == "|":
                self._text_lines[path] = event.start_mark.line + 2
            may_be_typed = self._typed and value[:1] in _MAY_BE_TYPED
            if may_be_typed and (event.tag not in _STRING_TAGS if event.tag else not event.style):
                value = scalar(value)
                if value is math.inf:
                    raise self._error("an infinite number has no JSON form; quote it", event)
                if self._spellings and isinstance(value, int | float):
                    value = Unquoted(_resolve(event.value), event.value, event.start_mark.line + 1)
        elif len(path) >= limits.YAML_DEPTH:
            raise self._refusal(_TOO_DEEP, event)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(path)
        else:
            value = self._sequence(path)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._nodes - nodes_before)
        return value

    def _alias(self, event: Any, path: FieldPath) -> Any:
        if event.anchor not in self._anchors:
            raise self._error("an alias (*) has no anchor; quote a value that starts with *", event)
        value, nodes = self._anchors[event.anchor]
        # Long text counts by its length, or a few aliases of it would fill the memory when written out.
        nodes += len(value) // 64 if isinstance(value, str) else 0
        self._nodes += nodes
        self._aliased_nodes += nodes
        if self._aliased_nodes > limits.YAML_ALIASED_NODES:
            raise self._refusal(f"YAML aliases expand past the limit of {limits.YAML_ALIASED_NODES:,} values", event)
        if len(path) + _depth(value) > limits.YAML_DEPTH:
            raise self._refusal(_TOO_DEEP, event)
        return clone(value)

    def _sequence(self, path: FieldPath) -> list[Any]:
        items: list[Any] = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            item_path = (*path, len(items))
            if self._record_lines:
                self._lines[item_path] = event.start_mark.line + 1
            items.append(self._node(event, item_path))
        return items

    def _mapping(self, path: FieldPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            # Most keys are plain words, and this shortcut saves two calls for each of them.
            if type(event) is yaml.ScalarEvent and not event.anchor and event.value[:1] not in _MAY_BE_SPECIAL:
                self._nodes += 1
                key = event.value
            elif (key := self._key(event, path)) is _MERGE_KEY:
                inherited = self._merged(self._node(self._next(), (*path, "<<")), event) | inherited
                continue
            if self._unique_keys and key in mapping:
                raise self._error(f'duplicate key "{key}"', event)
            child_path = (*path, key)
            if self._record_lines:
                self._lines[child_path] = event.start_mark.line + 1
            mapping[key] = self._node(self._next(), child_path)
        return inherited | mapping if inherited else mapping

    def _key(self, event: Any, path: FieldPath) -> Any:
        key = self._node(event, path if type(event) is yaml.ScalarEvent else (*path, ""))
        if type(key) is str:
            return _MERGE_KEY if key == "<<" and not getattr(event, "style", None) else key
        if key is None or isinstance(key, dict | list):
            raise self._error("a key must be text; is this a template?", event)
        return str(through_json(key.value) if isinstance(key, Unquoted) else key).lower()

    def _merged(self, sources: Any, event: Any) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                raise self._error("<< takes a mapping or a list of mappings", event)
            merged = source | merged
        return merged

    def _error(self, cause: str, event: Any) -> YamlError:
        return YamlError(f"invalid YAML: {cause}", file=self._file, line=event.start_mark.line + 1)

    def _refusal(self, cause: str, event: Any) -> YamlError:
        return YamlLimitError(cause, file=self._file, line=event.start_mark.line + 1)


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    children = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, children), default=0)


def dump(value: Any, *, sort_keys: bool = True) -> str:
    """Write YAML by sending events straight to libyaml's emitter, which is four times as fast as `yaml.dump`."""
    stream = io.StringIO()
    emit = yaml.CSafeDumper(stream, allow_unicode=True, width=-1).emit

    def write(item: Any) -> None:
        if isinstance(item, dict):
            emit(_MAPPING_START)
            for key in sorted(item) if sort_keys else item:
                emit(_scalar_event(key))
                write(item[key])
            emit(_MAPPING_END)
        elif isinstance(item, list | tuple):
            emit(_SEQUENCE_START)
            for child in item:
                write(child)
            emit(_SEQUENCE_END)
        else:
            emit(_scalar_event(item))

    emit(yaml.StreamStartEvent())
    emit(yaml.DocumentStartEvent())
    write(value)
    emit(yaml.DocumentEndEvent())
    emit(yaml.StreamEndEvent())
    return stream.getvalue()


@lru_cache(maxsize=8192, typed=True)
def _scalar_event(value: Any) -> yaml.ScalarEvent:
    if type(value) is str:
        style = None
        if "\n" in value:
            style = "|"
        elif not isinstance(scalar(value), str):
            style = '"'  # Without quotes, Flux would read it as a number, a boolean or null.
        node = yaml.ScalarNode(_STRING_TAGS[1], value.encode(errors="replace").decode(), style=style)
    else:
        node = cast(yaml.ScalarNode, yaml.representer.SafeRepresenter().represent_data(value))
    untagged = _RESOLVER.resolve(yaml.ScalarNode, node.value, (True, False)) == node.tag, node.tag == _STRING_TAGS[1]
    return yaml.ScalarEvent(None, node.tag, untagged, node.value, style=node.style)
