"""Secrets that a build's files hold in the clear, where nothing in its output marks them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.sops.history import NOT_ENCRYPTED, FileHistory
from kubectl_fluxdiff.support.documents import FieldPath, Json, keys_of, map_leaves, mapping_at, to_text, without
from kubectl_fluxdiff.support.records import record

_VALUE_OF_SEVERAL_LINES = re.compile(
    r"""(?ms)-----BEGIN [^\n]*\n(.*?-----END [^\n]*)|^[^\n=#]+=(["'])(?:(?!\2)[^\n])*\n(.*?\2)[ \t\r]*$"""
)
_ASSIGNMENT = re.compile(r"[^=]+=(?!=?$).*|(?:[A-Z0-9_]+|[a-z0-9_.-]+|[a-z]+(?:[A-Z][a-z]+)+)=|[A-Z_]+\d?")
_KEY = re.compile(r"(?:export +)?[\w.-]+ *")


@record
class Exposed:
    files: tuple[str, ...] = ()
    """The inputs that were decrypted in place, as for editing."""
    values: frozenset[tuple[FieldPath, str]] = frozenset()
    """What those hold: the keys that lead to each value, and its text. A generator's input has no keys."""
    keys: frozenset[str] = frozenset()
    """The lines of an env file that assign nothing, such as those of a PEM key. Kustomize makes a key of each."""
    warnings: tuple[Problem, ...] = ()

    @property
    def texts(self) -> set[str]:
        return {text for _, text in self.values}

    def hide_in(self, manifest: Json) -> Json:
        def hide(path: FieldPath, leaf: Any) -> Any:
            places = (keys_of(path), ()) if path[0] == "data" else (keys_of(path),)
            is_exposed = any((place, leaf_text(leaf)) in self.values for place in places)
            return HIDDEN if is_exposed and path not in (("apiVersion",), ("kind",)) else leaf

        twin: Json = map_leaves(manifest, hide) if self.values else manifest
        if not self.keys.isdisjoint(data := mapping_at(twin, "data")):
            twin = twin | {"data": without(data, *self.keys) | {HIDDEN: HIDDEN}}
        return twin


def exposed_in(plan: Plan, history: FileHistory | None, opened: Mapping[str, bytes] | None = None) -> Exposed:
    """`opened` are the files as kustomize gets them, where some are decrypted first."""
    files, values, keys = [], set[tuple[FieldPath, str]](), set[str]()
    for path, use in plan.uses.items():
        content, is_generated = plan.inputs[path], use.field.endswith("Generator")
        if history and (found := history.exposed_values(plan.tree.origin(path), content)):
            files.append(path)
            values |= {(() if is_generated else keys_of(at), leaf_text(value)) for at, value in found if at}
            if is_generated or not found[0][0]:
                values.add(((), to_text(content)))
        # Only a generator's `files` have a key.
        if is_generated and not use.key and (use.field == "secretGenerator" or b"PRIVATE KEY" in content):
            given = (opened or plan.inputs)[path]
            keys.update(_stray_keys(to_text(given), was_encrypted=given != content))
    warnings = tuple(Problem.warning(NOT_ENCRYPTED, plan.tree.origin(path)) for path in files)
    return Exposed(tuple(files), frozenset(values), frozenset(keys), warnings)


def _stray_keys(text: str, *, was_encrypted: bool) -> Iterator[str]:
    def is_stray(line: str) -> bool:
        """Such a line is a part of the value above it, as wrapped base64 is, or a line of YAML."""
        key, assigns, _ = line.partition("=")
        return not (_ASSIGNMENT.fullmatch(line) and _KEY.fullmatch(key) and (assigns or not was_encrypted))

    within = (line for value in _VALUE_OF_SEVERAL_LINES.finditer(text) for line in (value[1] or value[3]).split("\n"))
    lines = (line for line in re.split(r"\r?\n", text.removeprefix("\ufeff")) if is_stray(line.strip()))
    for line in (*within, *lines):
        key = line.rstrip("\r").lstrip().partition("=")[0]
        if key and not key.startswith("#"):
            yield key
