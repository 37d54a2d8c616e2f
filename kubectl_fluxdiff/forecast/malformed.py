"""Files in a ConfigMap that the API server takes, and that the program which reads them cannot parse."""

import itertools
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

import yaml

from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.model.objects import CONFIG_MAP, unhashed
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.report import Action, Risk
from kubectl_fluxdiff.support.documents import dig, mapping_at
from kubectl_fluxdiff.support.unknown import Cause, Unknown

_TEMPLATE = re.compile(r"\{\{|\{%|\{#|<%")
_ACTION = r"\{\{.{0,500}?\}\}|\{%.{0,500}?%\}|\{#.{0,500}?#\}|<%.{0,500}?%>"
# Flux, a start-up script or the program itself may fill these in before the text is parsed.
_VARIABLE = r"\$+\{[^{}\n]*\}|\$\(\w+\)|\$\w+|\{\$\w+\}|%\w+%|@+\w+@+|\b__\w+__\b"
_JSON_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_JSON_COMMENT = re.compile(rf"{_JSON_STRING}|(?://|#).*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"{_JSON_STRING}|,(?=\s*[\]}}])")
_SPACE = re.compile(r"\s*")


def with_malformed(outcome: Outcome, others: Iterable[Outcome]) -> Outcome:
    """`others` are the outcomes in the same cluster, among which a generated ConfigMap has its predecessor."""
    if outcome.id.type != CONFIG_MAP or outcome.rendered is None or outcome.after is None:
        return outcome
    faults = {}
    for key, value in mapping_at(outcome.rendered.content, "data").items():
        format, text = _FORMATS.get(key.rpartition(".")[2].lower() if "." in key else ""), _text(value)
        if format is None or text is None or text == dig(outcome.before, "data", key):
            continue
        name, bad_line = format
        if (line := bad_line(text)) and _is_newly_broken(text, _earlier(outcome, others, key, text), bad_line):
            # A parser's own message may quote the text, which can hold a secret.
            faults[key] = f"{key} is not valid {name} at line {bad_line(_filled(text, _VARIABLE)) or line}"
    return (
        outcome.marked(Risk.MALFORMED, listed(faults.values(), 3), ("data", next(iter(faults)))) if faults else outcome
    )


def _text(value: Any) -> str | None:
    if isinstance(value, Unknown) and value.cause is Cause.VARIABLE:
        value = value.text
    return value.removeprefix("\ufeff") if isinstance(value, str) else None


def _earlier(outcome: Outcome, others: Iterable[Outcome], key: str, text: str) -> Any:
    """The file before the change: in this ConfigMap, under its last hashed name, or as it is in one that goes."""
    if outcome.action is not Action.CREATED:
        return dig(outcome.current or outcome.before, "data", key)
    gone = (other for other in others if other.id.type == CONFIG_MAP and other.rendered is None)
    files = [(other, dig(other.current or other.before, "data", key)) for other in gone]
    if any(_text(old) == text for _, old in files):
        return text
    return next((old for other, old in files if unhashed(other.id) == unhashed(outcome.id)), None)


def _is_newly_broken(text: str, earlier: Any, bad_line: Callable[[str], int | None]) -> bool:
    if not bad_line(_filled(text, _VARIABLE)) or not bad_line(_filled(text, f"{_ACTION}|{_VARIABLE}")):
        return False
    if earlier is None:
        return not _TEMPLATE.search(text)
    old = _text(earlier)
    if old is None or (bad_line(old) and bad_line(_filled(old, _VARIABLE))):
        return False
    # A file that parsed with braces in it, as alerting rules do, has them only inside its strings.
    return bool(_TEMPLATE.search(old) or not _TEMPLATE.search(text))


def _filled(text: str, placeholder: str) -> str:
    """Put a number for each placeholder, since that fits anywhere in all three formats. One alone on its line goes."""
    numbers = itertools.count(1)
    text = re.sub(rf"(?m)^[ \t]*(?:(?>{placeholder})[ \t\r]*)+$", "", text)
    return re.sub(placeholder, lambda _: str(next(numbers)), text)


def _bad_yaml_line(text: str) -> int | None:
    """Only the syntax is judged. What tags, aliases and repeated keys mean is up to the program."""
    try:
        for _ in yaml.parse(text, yaml.CSafeLoader):
            pass
    except yaml.MarkedYAMLError as error:
        mark = None if "nesting depth" in str(error.problem) else error.problem_mark
        return min(mark.line + 1, len(text.splitlines())) if mark else None
    except (yaml.YAMLError, UnicodeError):
        return None
    return None


def _bad_json_line(text: str) -> int | None:
    """A file may hold a value on each line. A program that takes comments mostly takes trailing commas too."""
    bare = _JSON_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    if bare != text:
        bare = _TRAILING_COMMA.sub(lambda found: found[1] or "", bare)
    decoder, end = json.JSONDecoder(parse_int=str), 0
    try:
        while (space := _SPACE.match(bare, end)) and space.end() < len(bare):
            _, end = decoder.raw_decode(bare, space.end())
    except json.JSONDecodeError as error:
        return min(error.lineno, len(text.splitlines()))
    except RecursionError:
        return None
    return None


def _bad_toml_line(text: str) -> int | None:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        lines = text.split("\n")
        line = int(found[1]) if (found := re.search(r"at line (\d+), column \d+\)$", str(error))) else len(lines)
        # TOML 1.1 lets an inline table span lines, which tomllib refuses.
        return None if re.search(r"=\s*\{[^}]*$", lines[line - 1]) else min(line, len(text.splitlines()))
    except (RecursionError, ValueError):
        return None
    return None


_FORMATS = {
    "yaml": ("YAML", _bad_yaml_line),
    "yml": ("YAML", _bad_yaml_line),
    "json": ("JSON", _bad_json_line),
    "toml": ("TOML", _bad_toml_line),
}
