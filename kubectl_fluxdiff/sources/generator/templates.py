"""The artifacts that an ArtifactGenerator asks for: as listed, or once for each folder that `pathPattern` matches."""

import posixpath
import re
from collections.abc import Callable

from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import Json, mappings_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError

_CAPTURE = re.compile(r"\{([A-Za-z_][A-Za-z0-9_]*)\}")
_LABEL_TEXT = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_OBJECT_NAME = re.compile(r"(?=.{1,253}\Z)[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*")


def may_be_called(template: str, name: str) -> bool:
    """Whether some captures could turn `template` into `name`, going by the text before and after them."""
    first, *rest = _CAPTURE.split(template)
    if not rest:
        return name == template
    return name.startswith(first) and name.endswith(rest[-1])


def expand(spec: Json, open_alias: Callable[[str], Tree]) -> dict[str, list[Json]]:
    """Each artifact's name and copy rules, in the order of building. An error here stops the whole generator."""
    aliases = [f"@{text_at(source, 'alias')}" for source in mappings_at(spec, "sources")]
    if repeated := next((alias for alias in aliases if aliases.count(alias) > 1), None):
        raise FluxdiffError(f"spec.sources has the alias {repeated[1:]} twice; rename one")
    templates = mappings_at(spec, "artifacts")
    for template in templates:
        if (revision := text_at(template, "revision")) and revision not in aliases:
            raise FluxdiffError(f"`revision: {revision}` names no alias of spec.sources")
    requests = [(text_at(template, "name"), mappings_at(template, "copy")) for template in templates]
    if path_pattern := text_at(spec, "pathPattern"):
        matches = _captures(path_pattern.partition("/")[2], open_alias(path_pattern))
        requests = [_request(name, rules, captures) for captures in matches for name, rules in requests]
    artifacts: dict[str, list[Json]] = {}
    for name, rules in requests:
        if not _OBJECT_NAME.fullmatch(name):
            raise FluxdiffError(f"{name!r} cannot name an artifact; use only lower-case letters, digits, `-` and `.`")
        if name in artifacts:
            raise FluxdiffError(f"two artifacts are called {name}; rename one, or the folder that it is named after")
        artifacts[name] = rules
    return artifacts


def _captures(pattern: str, source: Tree) -> list[dict[str, str]]:
    """Return the captured values for each folder that matches. Each becomes a label, so it must be valid as one."""
    names = _names_in(pattern)
    for name in names:
        if names.count(name) > 1 or not _LABEL_TEXT.fullmatch(name):
            raise FluxdiffError(f"{{{name}}} in pathPattern must be unique and a valid label key; rename it")
    found: list[tuple[str, tuple[str, ...]]] = [("", ())]
    for step in pattern.split("/"):
        matcher = re.compile("(.+)".join(map(re.escape, _CAPTURE.split(step)[::2])))
        found = [
            (posixpath.join(folder, name), values + match.groups())
            for folder, values in found
            for name, entry in sorted(source.entries(folder).items())
            if entry is Entry.FOLDER and (match := matcher.fullmatch(name))
        ]
    for folder, values in found:
        if unfit := next((value for value in values if not _LABEL_TEXT.fullmatch(value.lower())), None):
            raise FluxdiffError(
                f"pathPattern matches {source.origin(folder)}, but {unfit!r} is not a valid label value; "
                "rename that folder, or add it to .sourceignore"
            )
    return [dict(zip(names, values, strict=True)) for _, values in found]


def _request(name: str, rules: list[Json], captures: dict[str, str]) -> tuple[str, list[Json]]:
    """The name takes the captures in lower case, `from` and `to` take them as they are, and `exclude` takes none."""
    lowered = {key: value.lower() for key, value in captures.items()}
    filled_name = _filled(name, lowered)
    filled_rules = [
        rule | {field: _filled(text_at(rule, field), captures) for field in ("from", "to")} for rule in rules
    ]
    return filled_name, filled_rules


def _filled(template: str, captures: dict[str, str]) -> str:
    if unknown := next((name for name in _names_in(template) if name not in captures), None):
        raise FluxdiffError(f"{template} uses {{{unknown}}}, which pathPattern does not capture")
    return _CAPTURE.sub(lambda capture: captures[capture[1]], template)


def _names_in(template: str) -> list[str]:
    if {"{", "}"} & set(_CAPTURE.sub("", template)):
        raise FluxdiffError(f"with a pathPattern, each pair of braces in {template} must hold one name, as in {{app}}")
    return _CAPTURE.findall(template)
