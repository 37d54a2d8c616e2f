"""From what the user typed to objects, as kubectl reads `TYPE NAME...` and `TYPE/NAME...`."""

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError

EVERYWHERE = ("",)
"""The namespaces to search under -A."""

_USAGE = "name what to trace as TYPE NAME... or TYPE/NAME..., such as `trace deployment web`"


def labelled(
    cluster: Cluster,
    words: list[str],
    kind: str | None,
    api_version: str | None,
    labels: str,
    namespaces: tuple[str, ...],
) -> list[Json]:
    """The objects of each type that have these labels, in the first of the namespaces that has any."""
    if any("/" in word for word in words) or len(words) != (0 if kind or api_version else 1):
        raise FluxdiffError("-l takes a TYPE and no names, such as `trace deployment -l app=web`")
    resources = [resource for resource, _ in requested(cluster, [*words, "any"], kind, api_version)]
    refusal = None
    for namespace in namespaces:
        try:
            if found := [item for r in resources for item in cluster.select(r, namespace, labels).values()]:
                return found
        except ApiError as error:
            refusal = refusal or error
    is_namespaced = any(resource.namespaced for resource in resources)
    where = _place(namespaces) if is_namespaced else ""
    raise refusal or FluxdiffError(f"no {' or '.join(r.plural for r in resources)} have the labels {labels}{where}")


def requested(
    cluster: Cluster, words: list[str], kind: str | None, api_version: str | None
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
    served, down = cluster.resources()
    return [(_resource(type_name, served, down), name) for type_name, name in pairs]


def find_all(cluster: Cluster, resource: Resource, name: str, namespaces: tuple[str, ...]) -> list[Json]:
    if namespaces != EVERYWHERE or not resource.namespaced:
        return [find(cluster, resource, name, namespaces)]
    if found := cluster.namesakes(resource, name):
        return found
    raise FluxdiffError(f'{resource.plural} "{name}" not found{_place(namespaces)}')


def find(cluster: Cluster, resource: Resource, name: str, namespaces: tuple[str, ...]) -> Json:
    refusal = None
    for namespace in namespaces if resource.namespaced else ("",):
        try:
            if manifest := cluster.get(resource.kind.id(namespace, name), resource.version):
                return manifest
        except ApiError as error:
            refusal = refusal or error
    where = _place(namespaces) if resource.namespaced else ""
    advice = "; pass -n for another, or -A to search all" if resource.namespaced and len(namespaces) > 1 else ""
    raise refusal or FluxdiffError(f'{resource.plural} "{name}" not found{where}{advice}')


def _place(namespaces: tuple[str, ...]) -> str:
    return " in any namespace" if namespaces == EVERYWHERE else f" in the namespace {' or '.join(namespaces)}"


def _resource(typed: str, served: list[Resource], down: list[ApiError]) -> Resource:
    name, _, qualifier = typed.lower().partition(".")
    named = [r for r in served if name in (r.plural, r.kind.name.lower(), *r.aliases)]
    exact = [r for r in named if qualifier in ("", r.kind.group, f"{r.version}.{r.kind.group}", r.version)]
    # Like kubectl, take the start of a group's name for the group.
    if found := exact or [resource for resource in named if resource.kind.group.startswith(qualifier)]:
        return found[0]
    if down:
        causes = "; ".join(sorted(error.message for error in down))
        raise FluxdiffError(f'the resource type "{typed}" was not found, but {causes}')
    raise FluxdiffError(f'the server doesn\'t have a resource type "{typed}"')
