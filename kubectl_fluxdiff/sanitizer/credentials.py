"""What is plainly a credential, although nothing marks it as secret: found by its name, its form or its place.

Hiding keeps the shape of a document and the lines of a text, so that the two sides of a diff still align.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import yaml

from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credential_names import Naming, is_credential, is_reference, naming_of
from kubectl_fluxdiff.support.documents import FieldPath, dig, from_base64, leaves, map_leaves

Span = tuple[int, int]

_SHORTEST_TEXT = 8
_DEEPEST_EMBEDDING = 60
_HINT = re.compile(
    r"pass|pwd|token|secret|stringdata|[a-z][ _-]?key|credential|auth|psk|bindpw|bearer |sig=|@|hook|ls0tls1crudjt"
    r"|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|k_live_|eyj"
)
_STRUCTURE_HINT = re.compile(r"pass(?:w|phrase|\b)|token|secret|stringdata|(?:api|access|private)[_-]?key|/data")
_FORMS = re.compile(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?P<pem>(?s:.*?))(?:-----END |\Z)"
    r"|\b(?P<token>gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w.-]{20,}|xox[abeprs]-[\w-]{10,}|[sr]k_live_\w{16,}"
    r"|AGE-SECRET-KEY-1\w{20,}|(?<!-)eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
    r"|(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/webhookb2)/(?P<hook>[^\s\"'\\]+)"
    r"|[?&]sig=(?P<signature>[^\s\"'&\\]+)"
    r"|\b(?:Bearer|Basic) (?P<header>(?![A-Za-z][a-z-]*\b)[\w.~+/-]{8,}=*)"
    r"|\b(?P<encoded>LS0tLS1CRUdJTi[A-Za-z0-9+/=]+)"
)
_LOGIN = re.compile(
    r"(?:(?<=http)|(?<=https)|(?=://[^/@\s]*:))://"
    # A password that was pasted without escaping may hold a slash. A port or a variable before a path is no password.
    r"((?![\w.-]+:\d+[?#,])[^/\s\"\\]+|[\w.-]+:(?!\d*/|[$<{*(%])[^@\s\"\\]{1,200})@(?=[\w\[$<{*(])"
)
_NAME_END = re.compile(
    r"(?i)(?:pass(?:words?|wd|phrase)?|pwd|token|secret|keys?|key_base|credentials?|auth|psk|bindpw)"
    r"""(?P<sign>\\?["']?[ \t]*(?:=>|:=|[:=](?![=:]))[ \t]*(?:Invalid value: )?|>| +)"""
)
_NAME_START = re.compile(r"[\w.-]*\Z")
_LINE_START = re.compile(r"""[ \t]*(?:- |export |set )?["']?""")
_QUOTED = re.compile(r"""\\"(.*?)\\"|"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)\'""")
_BARE = re.compile(r"""(?:\$?\{[^{}\n]*\}|\{\{[^{}\n]*\}|<<[^<>\n]*>>|[^\s"'`,;&<})\]\\])+""")
_REST_OF_LINE = re.compile(r"[^\n]*[^\s,;\\]")
_PROSE = re.compile(r"[A-Za-z][a-z]*(?:['-][a-z]+)*[.:!?]*|[A-Z]{2,5}:?|\d{3}:?|[a-z]+(?:\.[a-zA-Z]+)+:")
_TEMPLATE_LINE = re.compile(r"(?m)^[ \t]*(?:(?:<<(?!:).*>>|\{\{.*\}\})[ \t]*)$")
_TEMPLATE_ACTION = re.compile(r"<<(?![:<]).{0,500}?>>|\{\{(?!\{).{0,500}?\}\}")
_PATH_INTO_VALUES = re.compile(r"/(?:data|stringData)(?:/|$)")
_HOLDS_REFERENCES = re.compile(r"(?i)^existing|(?:ref|keys|keymapping|selector|labels)$|^encryptedData$|^sops$")
_BESIDE_A_KEY_NAME = frozenset({"remoteRef", "secretName", "existingSecret", "secretPath", "name"})
_CONTENT_OF_LINE = re.compile(r"\S(?:.*\S)?")


def hide_credentials(document: Any) -> Any:
    """Return the document itself if it holds none."""
    found = dict(_in_document(document))
    if not found:
        return document
    return map_leaves(document, lambda path, leaf: _blanked(str(leaf), found[path]) if path in found else leaf)


def holds_credentials(document: Any) -> bool:
    return any(_in_document(document))


def may_hold_credentials(text: str) -> bool:
    """A quick test of a document's text, which spares most documents the search."""
    return _HINT.search(text.lower()) is not None


def hide_credentials_in_message(text: str) -> str:
    return _blanked(text, _in_words(text, is_file=False)) if may_hold_credentials(text) else text


def _in_document(document: Any) -> Iterator[tuple[FieldPath, list[Span]]]:
    # A CRD describes fields, and holds none of their values.
    if dig(document, "kind") != "CustomResourceDefinition":
        yield from _search(document, (), "")


def _search(
    value: Any, path: FieldPath, name: str, *, of_secret: bool = False
) -> Iterator[tuple[FieldPath, list[Span]]]:
    """`name` is what the value is called. `of_secret` says that it is a patch of a Secret, or a part of one."""
    if isinstance(value, dict):
        yield from _search_map(value, path, name, of_secret=of_secret)
    elif isinstance(value, list):
        option = ""
        for index, item in enumerate(value):
            is_word = isinstance(item, str) and not item.startswith("-")
            own = (option or name) if is_word else ""
            yield from _search(item, (*path, index), own, of_secret=of_secret)
            option = item if isinstance(item, str) and item.startswith("--") and "=" not in item else ""
    elif isinstance(value, str):
        if name and is_credential(name, value):
            yield path, [(0, len(value))]
        elif len(value) >= _SHORTEST_TEXT and (spans := _in_text(str(value), of_secret)):
            yield path, spans
    elif type(value) is int and value > 999 and naming_of(name) is Naming.CREDENTIAL:
        yield path, [(0, len(str(value)))]


def _search_map(
    mapping: dict[str, Any], path: FieldPath, name: str, *, of_secret: bool
) -> Iterator[tuple[FieldPath, list[Span]]]:
    is_secret = of_secret or mapping.get("kind") == "Secret"
    patches_secret = "target" in mapping and dig(mapping, "target", "kind") == "Secret"
    holds_references = bool(name) and not naming_of(name) and _holds_references(name)
    for key, child in mapping.items():
        own = key
        if key == "value":
            # A variable, a parameter and a JSON patch give the name in a field beside the value.
            own = str(mapping.get("name") or mapping.get("key") or mapping.get("path") or name)
        elif holds_references or (key == "secretKey" and not _BESIDE_A_KEY_NAME.isdisjoint(mapping)):
            own = ""
        sets_values = key == "value" and (own.startswith("/stringData") or (is_secret and _PATH_INTO_VALUES.match(own)))
        if key == "stringData" or (is_secret and key == "data") or sets_values:
            for place, leaf in leaves(child, (*path, key)):
                if isinstance(leaf, str | int | float) and not _is_template(str(leaf)):
                    yield place, [(0, len(str(leaf)))]
        else:
            yield from _search(child, (*path, key), own, of_secret=patches_secret and key == "patch")


@lru_cache(maxsize=4096)
def _holds_references(name: str) -> bool:
    return _HOLDS_REFERENCES.search(name) is not None


def _is_template(value: str) -> bool:
    """One variable does not make the rest of a Secret's file public, nor is an address in a Secret a reference."""
    return "\n" not in value.strip() and "://" not in value and is_reference(value)


@lru_cache(maxsize=8192)
def _in_text(text: str, of_secret: bool) -> list[Span]:
    lowered = text.lower()
    if not (of_secret or _HINT.search(lowered)):
        return []
    is_file = "\n" in text
    may_be_yaml = (is_file or text.startswith(("{", "["))) and (of_secret or _STRUCTURE_HINT.search(lowered))
    documents = _embedded_documents(text) if may_be_yaml else None
    if documents is None:
        return [(0, len(text))] if of_secret else list(_in_words(text, is_file=is_file))
    # Comments are no part of the documents, so they are searched as words.
    spans = [*_by_form(text)]
    for comment in re.finditer(r"(?m)(?:^|(?<= ))#.*", text):
        spans += [(comment.start() + a, comment.start() + b) for a, b in _in_words(comment[0], is_file=False)]
    for document in documents:
        for path, found in _search(document, (), "", of_secret=of_secret):
            spans += dig(document, *path).in_source(found, text)
    return spans


class _Scalar(str):
    """A value of an embedded YAML or JSON file, with its place in that file."""

    span: Span

    def in_source(self, spans: list[Span], source: str) -> Iterator[Span]:
        """Find each hidden line in the source. If escapes or folding spell one otherwise, hide the whole value."""
        if spans == [(0, len(self))]:
            yield self.span
            return
        start, end = self.span
        for line in (line for span in spans for line in _CONTENT_OF_LINE.findall(self, *span)):
            found = [(start + m.start(), start + m.end()) for m in re.finditer(re.escape(line), source[start:end])]
            yield from found or [self.span]


def _embedded_documents(text: str) -> list[Any] | None:
    """Read a text as YAML, whose templates are first made plain words. None if it is not made of maps and lists."""
    plain = _TEMPLATE_LINE.sub(lambda line: " " * len(line[0]), text)
    plain = _TEMPLATE_ACTION.sub(lambda action: "$(".ljust(len(action[0]), "_"), plain)
    stack: list[list[Any]] = [[]]
    try:
        # The parser does not count a byte order mark, which would shift every place.
        for event in yaml.parse(plain.replace("\ufeff", " "), getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append([])
                if len(stack) > _DEEPEST_EMBEDDING:
                    return None
            elif isinstance(event, yaml.SequenceEndEvent):
                stack[-2].append(stack.pop())
            elif isinstance(event, yaml.MappingEndEvent):
                items = stack.pop()
                mapping = dict(zip(map(str, items[::2]), items[1::2], strict=True))
                # A repeated key, or one that is a whole statement, shows that this is some other format.
                if 2 * len(mapping) < len(items) or any("=" in key for key in mapping):
                    return None
                stack[-1].append(mapping)
            elif isinstance(event, yaml.NodeEvent):
                stack[-1].append(_scalar(event))
    except (yaml.YAMLError, UnicodeError):
        return None
    return stack[0] if all(isinstance(document, dict | list | None) for document in stack[0]) else None


def _scalar(event: Any) -> _Scalar | None:
    """An alias, and a tag such as `!secret`, stand for a value that is elsewhere."""
    if not isinstance(event, yaml.ScalarEvent) or not event.value or (event.tag or "").startswith("!"):
        return None
    assert event.start_mark and event.end_mark
    scalar, quote = _Scalar(event.value), int(event.style in ("'", '"'))
    scalar.span = (event.start_mark.index + quote, event.end_mark.index - quote)
    return scalar


def _in_words(text: str, *, is_file: bool) -> Iterator[Span]:
    yield from _by_form(text)
    for end in _NAME_END.finditer(text):
        if span := _assigned(text, end, is_file=is_file):
            yield span
    if is_file:
        yield from _in_broken_yaml(text)


def _by_form(text: str) -> Iterator[Span]:
    for login in _LOGIN.finditer(text) if "@" in text else ():
        if not is_reference(login[1].split(":", 1)[-1]):
            yield login.span(1)
    for form in _FORMS.finditer(text):
        kind = form.lastgroup or ""
        if kind == "encoded":
            is_secret = "PRIVATE KEY" in (from_base64(form[kind]) or "")
        else:
            is_secret = (
                re.search(r"[\w+/]{16}", form[kind]) is not None if kind == "pem" else not is_reference(form[kind])
            )
        if is_secret:
            yield form.span(kind)


def _assigned(text: str, end: re.Match[str], *, is_file: bool) -> Span | None:
    """The value that follows a name, if it is a credential. `end` is the name's last word and the sign after it."""
    found = _NAME_START.search(text, max(0, end.start() - 80), end.start("sign"))
    assert found is not None
    name, sign, before = found[0], end["sign"], text[max(0, found.start() - 200) : found.start()]
    naming = naming_of(name)
    # A name after a slash is that of an object or a file, and one in `${...}` is only read.
    if naming is None or before.endswith(("/", "$", "${")) or (sign == ">" and not before.endswith("<")):
        return None
    is_setting = is_file and _LINE_START.fullmatch(before.rpartition("\n")[2]) is not None
    is_option = name.startswith("--") and not text.startswith("-", end.end())
    if quoted := _QUOTED.match(text, end.end()):
        span = quoted.span(quoted.lastindex or 0)
        is_value = sign.strip() or is_option or (naming is Naming.CREDENTIAL and (is_setting or "pass" in name.lower()))
    elif bare := (_REST_OF_LINE if is_setting and sign.strip() else _BARE).match(text, end.end()):
        span = bare.span()
        if not sign.strip():
            is_alone = is_setting and text[bare.end() : bare.end() + 1] in ("", "\n", ";")
            is_value = is_option or (is_alone and naming is Naming.CREDENTIAL)
        elif is_setting or not sign.endswith(": "):
            is_value = not bare[0].startswith(("{", "[", "|", ">")) or is_reference(bare[0])
        else:
            # In "cannot get token: connection refused", the colon only joins two clauses.
            ends_clause = name.lower().endswith("password") and not text.startswith(" ", bare.end())
            is_value = naming is Naming.CREDENTIAL and (ends_clause or not _PROSE.fullmatch(bare[0]))
    else:
        return None
    return span if is_value and is_credential(name, text[slice(*span)]) else None


def _in_broken_yaml(text: str) -> Iterator[Span]:
    """A template's branches may keep it from parsing. Then indentation tells a Secret's values and a variable's."""
    for document in re.finditer(r"(?ms)(?:(?!^---).)+", text) if "Secret" in text else ():
        if re.search(r"kind: [\"']?Secret\b", document[0]):
            blocks = re.compile(r"(?m)^( *)(?:data|stringData):.*\n((?:\1 .*\n?|\s*(?:<<|\{\{).*\n|\n)*)")
            for block in blocks.finditer(text, *document.span()):
                lines = re.compile(r"(?m)^ +(?:[\w.-]+: +)?(\S.*)").finditer(text, *block.span(2))
                yield from (line.span(1) for line in lines if not is_reference(line[1]))
    for variable in re.finditer(r"""name: ["']?([\w.-]+)["']?\s+value: ["']?(.*[^"'\s])""", text):
        if is_credential(variable[1], variable[2]):
            yield variable.span(2)


def _blanked(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > position:
            hidden = _CONTENT_OF_LINE.sub(HIDDEN, text[max(start, position) : end])
            pieces += [text[position:start], hidden]
            position = end
    return "".join(pieces) + text[position:]
