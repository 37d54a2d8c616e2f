"""Making a scenario as small as it can be while it still shows the same disagreement."""

from dataclasses import replace

from tests.conformance.scenario import Encrypted

_NEEDED_BY_RELEASES = ("version", "disableWait")


def shrink(scenario, still_disagrees, attempts):
    """One pass over the parts, the coarsest first, since each attempt takes the controllers some seconds."""
    tried = set()
    for _ in range(attempts):
        step, smaller = next(
            ((step, smaller) for step, smaller in _reductions(scenario) if step not in tried), ("", None)
        )
        if smaller is None:
            break
        tried.add(step)
        if still_disagrees(smaller):
            scenario = smaller
    return scenario


def _reductions(scenario):
    """Each smaller scenario, with a name for the step that makes it."""
    untouched = [path for path in scenario.before if path not in scenario.after and not path.startswith("cluster/")]
    if untouched and not scenario.has_releases:
        yield "bystanders", replace(scenario, before=_without(scenario.before, *untouched) | _placeholders(untouched))
    for field in ("drift", "first"):
        edits = getattr(scenario, field)
        for edit in edits:
            yield f"{field} {edit}", replace(scenario, **{field: tuple(other for other in edits if other is not edit)})
    for path in scenario.after:
        yield f"edit {path}", replace(scenario, after=_without(scenario.after, path))
    for path in scenario.before:
        if not path.endswith(".keep"):
            before = _without(scenario.before, path) | _placeholders([path])
            yield f"file {path}", replace(scenario, before=before, after=_without(scenario.after, path))
    for path, content in {**scenario.before, **scenario.after}.items():
        for keys in _fields(content):
            before, after = (
                {name: _less(held, keys) if name == path else held for name, held in files.items()}
                for files in (scenario.before, scenario.after)
            )
            yield f"field {path} {keys}", replace(scenario, before=before, after=after)


def _placeholders(paths):
    """git has no empty folders, and Flux fails on one that is missing."""
    return {f"{path.partition('/')[0]}/.keep": "" for path in paths if "/" in path}


def _fields(content, keys=()):
    content = content.content if isinstance(content, Encrypted) else content
    for key, child in content.items() if isinstance(content, dict) else ():
        if key not in (
            "apiVersion",
            "kind",
            "name",
            "namespace",
            "interval",
            "path",
            "sourceRef",
            *_NEEDED_BY_RELEASES,
        ):
            if keys or key not in ("metadata", "spec"):
                yield (*keys, key)
            yield from _fields(child, (*keys, key))


def _less(content, keys):
    if isinstance(content, Encrypted):
        return replace(content, content=_less(content.content, keys))
    if not isinstance(content, dict) or keys[0] not in content:
        return content
    return content | {keys[0]: _less(content[keys[0]], keys[1:])} if keys[1:] else _without(content, keys[0])


def _without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}
