"""From what the user typed to objects, as kubectl reads `TYPE NAME...` and `TYPE/NAME...`."""

from collections.abc import Callable

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.trace.workspace import Workspace

EVERYWHERE = ("",)
"""The namespaces to search under -A."""

_USAGE = "name what to trace as TYPE NAME... or TYPE/NAME..., such as `trace deployment web`"


def labelled(
    workspace: Workspace,
    words: list[str],
    kind: str | None,
    api_version: str | None,
    labels: str,
    namespaces: tuple[str, ...],
) -> list[Json]:
    """The objects of each type that have these labels, in the first of the namespaces that has any."""
    if any("/" in word for word in words) or len(words) != (0 if kind or api_version else 1):
        raise FluxdiffError("-l takes a TYPE and no names, such as `trace deployment -l app=web`")
    types = [resource for resource, _ in requested(workspace, [*words, "any"], kind, api_version)]
    if found := _first(namespaces, lambda place: [own for t in types for own in workspace.labelled(t, place, labels)]):
        return found
    where = _place(namespaces) if any(resource.namespaced for resource in types) else ""
    raise FluxdiffError(f"no {' or '.join(t.plural for t in types)} have the labels {labels}{where}{workspace.advice}")


def requested(
    state: Cluster | Workspace, words: list[str], kind: str | None, api_version: str | None
) -> list[tuple[Resource, str]]:
    if kind or api_version:
        if not (kind and api_version and words):
            raise FluxdiffError("--kind and --api-version go together, and with a name")
        group, _, version = api_version.rpartition("/")
        pairs = [[f"{kind}.{version}.{group}".rstrip("."), name] for name in words]
    elif words and all("/" in word for word in words):
        pairs = [word.split("/", 1) for word in words]
    elif len(words) > 1 and not any("/" in word for word in words):
        pairs = [[type_name, name] for type_name in words[0].split(",") for name in words[1:]]
    else:
        raise FluxdiffError(_USAGE)
    return [(_resource(state, type_name), name) for type_name, name in pairs]


def find(workspace: Workspace, resource: Resource, name: str, namespaces: tuple[str, ...]) -> list[Json]:
    """The object in the first of the namespaces that has one, or else each of that name under -A."""
    if found := _first(namespaces if resource.namespaced else EVERYWHERE, lambda n: workspace.named(resource, n, name)):
        return found
    where = _place(namespaces) if resource.namespaced else ""
    advice = "; pass -n for another, or -A to search all" if resource.namespaced and len(namespaces) > 1 else ""
    raise FluxdiffError(f'{resource.plural} "{name}" not found{where}{advice}{workspace.advice}')


def _first(namespaces: tuple[str, ...], search: Callable[[str], list[Json]]) -> list[Json]:
    refusal = None
    for namespace in namespaces:
        try:
            if found := search(namespace):
                return found
        except ApiError as error:
            refusal = refusal or error
    if refusal:
        raise refusal
    return []


def _place(namespaces: tuple[str, ...]) -> str:
    return " in any namespace" if namespaces == EVERYWHERE else f" in the namespace {' or '.join(namespaces)}"


def _resource(state: Cluster | Workspace, typed: str) -> Resource:
    served, down = state.resources()
    name, _, qualifier = typed.lower().partition(".")
    named = [r for r in served if name in (r.plural, r.kind.name.lower(), *r.aliases)]
    exact = [r for r in named if qualifier in ("", r.kind.group, f"{r.version}.{r.kind.group}", r.version)]
    # Like kubectl, take the start of a group's name for the group.
    if found := exact or [resource for resource in named if resource.kind.group.startswith(qualifier)]:
        return found[0]
    if down:
        causes = "; ".join(sorted(error.message for error in down))
        raise FluxdiffError(f'the resource type "{typed}" was not found, but {causes}')
    name, advice = (state.name, state.advice) if isinstance(state, Workspace) else ("the server", "")
    raise FluxdiffError(f'{name} doesn\'t have a resource type "{typed}"{advice}')
