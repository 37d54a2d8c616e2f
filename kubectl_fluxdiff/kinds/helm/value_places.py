"""Where the user wrote a value, whether its key may be named, and which value a chart's schema refuses."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.subcharts import subcharts
from kubectl_fluxdiff.kinds.helm.values import Confidential, values_key
from kubectl_fluxdiff.model.problems import FieldProblem, Problem
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, keys_of, leaves, steps_of, text_at, to_bytes

_REFUSAL = "values don't meet the specifications of the schema(s) in the following chart(s):"
# Helm 3.18.5 and 4 changed the validator. They write `- at '/a/b': why`, where earlier ones write `- a.b: why`.
_COMPLAINT = re.compile(
    r"(?:(?P<chart>[\w.-]+): )?- (?:at '(?P<pointer>[^']*)'|(?P<dotted>\S+?)): "
    r"(?:[Aa]dditional propert(?:y|ies) '?(?P<extra>[^'\s]+))?"
)


def has(values: object, path: FieldPath) -> bool:
    """Unlike `dig`, this tells a null from a key that is absent."""
    parent = dig(values, *path[:-1])
    return path[-1] in parent if isinstance(parent, dict) else dig(values, *path) is not None


def is_public(inputs: ReleaseInputs, path: FieldPath) -> bool:
    """Whether the keys that lead to a value are written in a place that is not secret."""
    release = inputs.release
    if release.masked is None and has(release.spec, ("values", *path)):
        return True
    below = leaves(dig(inputs.values, *path))
    return has(inputs.values, path) and not all(isinstance(leaf, Confidential) for _, leaf in below)


def at_value(problem: Problem, inputs: ReleaseInputs, path: FieldPath) -> FieldProblem:
    """Point a problem at the last of the release's sources of values that sets `path`."""
    release = inputs.release
    inline = FieldProblem(problem.severity, problem.message, subject=release.id, path=("spec", "values", *path))
    if not path or has(release.spec, ("values", *path)):
        return inline
    for index, (id, reference) in reversed(list(enumerate(release.values_from))):
        if target := text_at(reference, "targetPath"):
            if target.replace("\\", "").startswith(".".join(keys_of(path))):
                return replace(inline, path=("spec", "valuesFrom", index, "targetPath"))
            continue
        for entry in inputs.entries:
            if entry.reference == reference and not entry.secret:
                text = entry.content if isinstance(entry.content, str) else entry.content.text
                with contextlib.suppress(yamlio.YamlError, IndexError, KeyError):
                    line = yamlio.parse(text, lines=True, typed=False, unique_keys=False)[0].lines[path]
                    return replace(inline, subject=id, path=("data", values_key(reference)), line_in_field=line)
    return replace(inline, path=("spec", "valuesFrom"))


def schema_refusal(message: str, inputs: ReleaseInputs, files: Mapping[str, bytes]) -> FieldProblem | None:
    """Place helm's message at the first value that it refuses and that the user has set. None for any other message."""
    if _REFUSAL not in message:
        return None
    paths = (_as_far_as_set(inputs.values, steps) for steps in _refused(message.partition(_REFUSAL)[2], files))
    path = next((path for path in paths if path and is_public(inputs, path)), ())
    return at_value(Problem.error(_without_secret_keys(message, inputs, files)), inputs, path)


def _refused(complaints: str, files: Mapping[str, bytes]) -> Iterator[list[str]]:
    """The longest comes first, since a validator that tries alternatives names the map before the key at fault."""
    scopes = {chart.scope[-1]: chart.scope for chart in subcharts(files) if chart.scope}
    scope: tuple[str, ...] = ()
    found = []
    for complaint in _COMPLAINT.finditer(complaints):
        scope = scopes.get(complaint["chart"], ()) if complaint["chart"] else scope
        dotted = (complaint["dotted"] or "").removeprefix("(root)")
        steps = dotted.split(".") if dotted else steps_of(complaint["pointer"] or "")
        found.append([*scope, *steps, *filter(None, [complaint["extra"]])])
    return iter(sorted(found, key=lambda steps: (-len(steps), steps)))


def _as_far_as_set(values: Json, steps: list[str]) -> FieldPath:
    path: FieldPath = ()
    for step in steps:
        longer = (*path, int(step) if isinstance(dig(values, *path), list) and step.isdecimal() else step)
        if not has(values, longer):
            break
        path = longer
    return path


def _without_secret_keys(message: str, inputs: ReleaseInputs, files: Mapping[str, bytes]) -> str:
    """A key that the chart itself spells is no secret."""
    paths = {path[:end] for path, _ in leaves(inputs.values) for end in range(1, len(path) + 1)}
    keys = {str(path[-1]) for path in paths if isinstance(path[-1], str) and not is_public(inputs, path)}
    for key in sorted(keys, key=len, reverse=True):
        if key in message and not any(to_bytes(key) in content for content in files.values()):
            message = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", HIDDEN, message)
    return message
