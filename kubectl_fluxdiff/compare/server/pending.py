"""The objects that arrive with the change.

The server judges each dry-run alone, so it may refuse an object whose Namespace, CRD or rights are part of the same
change. Flux would not meet that refusal.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.model.objects import (
    CRD,
    HELM_RELEASE,
    Kind,
    ObjectId,
    defined_kind,
    labelled_owners,
    version_of,
)
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.stages import stage_of
from kubectl_fluxdiff.support.documents import Json, dig, mappings_at, same, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.unknown import as_written

_RBAC = "rbac.authorization.k8s.io"
_NOT_FOUND = re.compile(r'([\w.]+) "([^"]+)" not found|no (\w+) with name (\S+) was found')


class PendingObjects:
    def __init__(self, objects: Iterable[RenderedObject]) -> None:
        objects = [rendered for rendered in objects if not rendered.skip_reason]
        self._by_name: dict[str, list[RenderedObject]] = {}
        for rendered in objects:
            self._by_name.setdefault(rendered.id.name, []).append(rendered)
        self._rbac = [rendered for rendered in objects if rendered.id.group == _RBAC]
        self._definitions = {
            defined_kind(rendered.content): rendered for rendered in objects if rendered.id.type == CRD
        }

    def is_namespaced(self, kind: Kind) -> bool | None:
        definition = self._definitions.get(kind)
        return None if definition is None else dig(definition.content, "spec", "scope") != "Cluster"

    def defines(self, manifest: Json) -> bool:
        definition = self._definitions.get(ObjectId.of(manifest).type)
        versions = mappings_at(definition.content, "spec", "versions") if definition else []
        return any(version.get("name") == version_of(manifest) and version.get("served") for version in versions)

    def brings(self, id: ObjectId) -> bool:
        return any(rendered.id == id for rendered in self._by_name.get(id.name, ()))

    def grants_anew(self, account: ObjectId, cluster: Cluster, manifest: Json | None = None) -> bool:
        """Whether a binding of this service account, or its role, is new or changed before `manifest` is applied."""
        subject = {"kind": account.kind, "name": account.name}.items()

        def binds_it(binding: Json) -> bool:
            return any(subject <= entry.items() for entry in mappings_at(binding, "subjects"))

        bindings = [rendered for rendered in self._rbac if binds_it(rendered.content)]
        # A role of this run may be bound by a binding that the run does not render.
        every = [*(rendered.content for rendered in bindings), *filter(binds_it, _live_bindings(cluster))]
        roles = {(text_at(binding, "roleRef", "kind"), text_at(binding, "roleRef", "name")) for binding in every}
        involved = [*bindings, *(r for r in self._rbac if (r.id.kind, r.id.name) in roles)]
        in_time = (rendered for rendered in involved if manifest is None or self._precedes(rendered, manifest))
        return any(_grant(cluster.get(rendered.id)) != _grant(rendered.content) for rendered in in_time)

    def excuse(self, manifest: Json, error: ApiError, cluster: Cluster) -> str | None:
        """Name the part of the same change that would have made the server accept `manifest`, if there is one."""
        id = ObjectId.of(manifest)
        if missing := _NOT_FOUND.search(error.message):
            resource, name = (missing[1] or missing[3]).lower(), missing[2] or missing[4]
            earlier = (rendered.id for rendered in self._by_name.get(name, ()) if self._precedes(rendered, manifest))
            for other in earlier:
                if other.namespace in ("", id.namespace) and resource.startswith(other.kind.lower()):
                    return f"its {other.kind} arrives in the same change"
        if error.status in (400, 422, 500) and (definition := self._definitions.get(id.type)):
            live = cluster.get(definition.id._replace(namespace=""))
            if not same(dig(live, "spec", "versions"), as_written(dig(definition.content, "spec", "versions"))):
                return "its CustomResourceDefinition changes in the same change"
        return None

    def _precedes(self, other: RenderedObject, manifest: Json) -> bool:
        """Whether `other` will exist by the time that Flux applies `manifest`.

        If another owner applies it, Flux retries until it is there. Within one owner, it must be in an earlier stage.
        """
        id, owners = ObjectId.of(manifest), labelled_owners(manifest)
        # Helm has no stages, and goes on with its other objects when one is refused.
        if not owners or owners != labelled_owners(other.content) or owners[0].type == HELM_RELEASE:
            return True
        own = next((rendered for rendered in self._by_name.get(id.name, ()) if rendered.id == id), None)
        return other.stage < (own.stage if own else stage_of(id.type))


def _live_bindings(cluster: Cluster) -> Iterator[Json]:
    for kind in ("RoleBinding", "ClusterRoleBinding"):
        with contextlib.suppress(ApiError):
            if resource := cluster.resource(Kind(_RBAC, kind)):
                yield from cluster.select(resource).values()


def _grant(manifest: Json | None) -> object:
    return manifest and ([entry.get("name") for entry in mappings_at(manifest, "subjects")], manifest.get("rules"))
