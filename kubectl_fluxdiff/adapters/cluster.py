"""The API server's objects, as plain dicts. Each is read once, so that one run sees one state."""

import contextlib
import re
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    DEPLOYMENT,
    FLUX_INSTANCE,
    GIT_REPOSITORY,
    KUSTOMIZATION,
    RESOURCE_SET,
    SECRET,
    Kind,
    ObjectId,
    api_version,
    version_of,
)
from kubectl_fluxdiff.support.concurrency import Once, parallel_map
from kubectl_fluxdiff.support.documents import Json, list_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record

if TYPE_CHECKING:
    from kubectl_fluxdiff.adapters.connection.kubeconfig import Connection
    from kubectl_fluxdiff.adapters.connection.transport import Transport

FIELD_MANAGER = "kustomize-controller"
_PAGE_SIZE = 500
_LIST_ATTEMPTS = 3


@record
class Resource:
    kind: Kind
    version: str
    plural: str
    namespaced: bool
    aliases: tuple[str, ...] = ()
    can_list: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = f"/namespaces/{_segment(namespace)}" if self.namespaced and namespace else ""
        collection = f"{_prefix(self.kind.group, self.version)}{scope}/{self.plural}"
        return f"{collection}/{_segment(name)}" if name else collection


@record
class DryRun:
    merged: Json
    warnings: tuple[str, ...] = ()


# Every run starts with these, and each has had this version since Flux 2.0, so they need not wait for discovery.
WELL_KNOWN = {
    resource.kind: resource
    for resource in (
        Resource(KUSTOMIZATION, "v1", "kustomizations", True),
        Resource(GIT_REPOSITORY, "v1", "gitrepositories", True),
        Resource(RESOURCE_SET, "v1", "resourcesets", True),
        Resource(FLUX_INSTANCE, "v1", "fluxinstances", True),
        Resource(CONFIG_MAP, "v1", "configmaps", True),
        Resource(SECRET, "v1", "secrets", True),
        Resource(DEPLOYMENT, "v1", "deployments", True),
    )
}


class Cluster:
    def __init__(self, connection: "Connection", runtime: Runtime, concurrency: int) -> None:
        self.connection = connection
        self.concurrency = concurrency
        self._runtime = runtime
        self._transports: Once[Transport] = Once()
        self._documents: Once[Json | None] = Once()
        self._resources: Once[dict[str, Resource]] = Once()
        self._lists: Once[dict[ObjectId, Json]] = Once()

    def resource(self, kind: Kind, version: str | None = None) -> Resource | None:
        """How `kind` is served at `version`, or at the best version that has it."""
        if version is None and kind in WELL_KNOWN:
            return WELL_KNOWN[kind]
        versions = [version] if version else self._groups().get(kind.group, [])
        return next((found for v in versions if (found := self.served(kind.group, v).get(kind.name))), None)

    def resources(self) -> tuple[list[Resource], list[ApiError]]:
        """Everything served, best versions first, and the error of each API that is down."""
        down = []

        def listed(group_version: tuple[str, str]) -> list[Resource]:
            try:
                return list(self.served(*group_version).values())
            except ApiError as error:
                down.append(error)
                return []

        pairs = [(group, version) for group, versions in self._groups().items() for version in versions]
        return [resource for found in parallel_map(listed, pairs, self.concurrency) for resource in found], down

    def resource_of(self, manifest: Json) -> Resource | None:
        return self.resource(ObjectId.of(manifest).type, version_of(manifest))

    def version(self) -> str:
        return text_at(self._read("/version"), "gitVersion")

    def get(self, id: ObjectId, version: str | None = None) -> Json | None:
        """Return an object, or None if it does not exist. A forbidden read raises, so it cannot pass for absence."""
        resource = (version and self.resource(id.type, version)) or self.resource(id.type)
        if resource is None or not id.name or (resource.namespaced and not id.namespace):
            return None
        found = self._read(resource.path(id.namespace, id.name))
        return None if found is None else _checked(found, "metadata")

    def metadata_of(self, id: ObjectId) -> Json | None:
        """As `get`, for an object whose content we have no use for, such as a Secret that holds private keys."""
        resource = self.resource(id.type)
        if resource is None:
            return None
        path = resource.path(id.namespace, id.name)
        return self._once((path, "metadata"), lambda: self._transport.read_metadata(path))

    def listed_or_get(self, id: ObjectId) -> Json | None:
        """Like `get`, but answer from the list of its kind if that has already been requested."""
        resource = self.resource(id.type)
        for namespace in ("", id.namespace):
            if resource and (resource, namespace, "") in self._lists:
                with contextlib.suppress(ApiError):
                    return self.select(resource, namespace).get(id)
        return self.get(id)

    def select(
        self, resource: Resource, namespace: str = "", labels: str = "", *, page_size: int = _PAGE_SIZE
    ) -> Mapping[ObjectId, Json]:
        """A `page_size` of 0 asks for all at once."""
        query = {"limit": str(page_size), "labelSelector": labels}
        return self._lists.get((resource, namespace, labels), lambda: self._list(resource, namespace, query))

    def select_metadata(self, resource: Resource, namespace: str, labels: str) -> Mapping[ObjectId, Json]:
        query = {"limit": str(_PAGE_SIZE), "labelSelector": labels}
        return self._list(resource, namespace, query, self._transport.read_metadata)

    def with_fields(self, resource: Resource, namespace: str, fields: str) -> list[Json]:
        """The objects that a field selector matches."""
        query = {"limit": str(_PAGE_SIZE), "fieldSelector": fields}
        found = self._lists.get((resource, namespace, "", fields), lambda: self._list(resource, namespace, query))
        return list(found.values())

    def afresh(self) -> "Cluster":
        """The same server over the same connections, with nothing remembered of its objects."""
        cluster = Cluster(self.connection, self._runtime, self.concurrency)
        cluster._transports = self._transports
        return cluster

    def namesakes(self, resource: Resource, name: str) -> list[Json]:
        """The objects that have this name, in any namespace."""
        escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
        return self.with_fields(resource, "", f"metadata.name={escaped}")

    def dry_run_apply(
        self, resource: Resource, manifest: Json, as_user: str | None = None, manager: str = FIELD_MANAGER
    ) -> DryRun:
        id = ObjectId.of(manifest)
        merged, warnings = self._transport.dry_run(
            "PATCH",
            resource.path(id.namespace, id.name),
            manifest,
            content_type="application/apply-patch+yaml",
            query={"fieldManager": manager, "force": "true"},
            as_user=as_user,
        )
        return DryRun(_checked(merged, "metadata"), warnings)

    def dry_run_create(self, resource: Resource, manifest: Json) -> Json:
        path = resource.path(ObjectId.of(manifest).namespace)
        return self._transport.dry_run("POST", path, manifest, content_type="application/json").document

    def dry_run_delete(self, resource: Resource, id: ObjectId, as_user: str | None = None) -> Json:
        return self._transport.dry_run_delete(resource.path(id.namespace, id.name), as_user)

    def dry_run_patch(self, resource: Resource, id: ObjectId, operations: list[Json]) -> Json:
        path = resource.path(id.namespace, id.name)
        return self._transport.dry_run("PATCH", path, operations, content_type="application/json-patch+json").document

    @property
    def _transport(self) -> "Transport":
        def connect() -> "Transport":
            # Importing the client takes longer than most builds, so it waits until a build is under way.
            from kubectl_fluxdiff.adapters.connection.transport import Transport

            return Transport(self.connection, self._runtime, self.concurrency)

        return self._transports.get(None, connect)

    def _read(self, path: str) -> Json | None:
        return self._once(path, lambda: self._transport.read(path))

    def _once(self, key: Hashable, request: Callable[[], Json]) -> Json | None:
        def read() -> Json | None:
            try:
                return request()
            except ApiError as error:
                if error.status == 404:
                    return None
                raise

        return self._documents.get(key, read)

    def _groups(self) -> dict[str, list[str]]:
        groups = {"": ["v1"]}
        for group in mappings_at(self._read("/apis"), "groups"):
            versions = [group.get("preferredVersion"), *list_at(group, "versions")]
            groups[group["name"]] = list(dict.fromkeys(text_at(version, "version") for version in versions if version))
        return groups

    def served(self, group: str, version: str) -> dict[str, Resource]:
        def discover() -> dict[str, Resource]:
            try:
                rows = mappings_at(self._read(_prefix(group, version)), "resources")
            except ApiError as error:
                message = f"the API {api_version(group, version)} is unavailable: {error.message}"
                raise ApiError(error.status, error.reason, message) from None
            return {
                row["kind"]: Resource(
                    Kind(group, row["kind"]),
                    version,
                    row["name"],
                    row["namespaced"],
                    (row.get("singularName") or row["kind"].lower(), *list_at(row, "shortNames")),
                    "list" in list_at(row, "verbs"),
                )
                for row in rows
                if "/" not in row["name"]
            }

        return self._resources.get((group, version), discover)

    def _list(
        self, resource: Resource, namespace: str, query: dict[str, str], read: Callable[..., Json] | None = None
    ) -> dict[ObjectId, Json]:
        header = {"apiVersion": api_version(resource.kind.group, resource.version), "kind": resource.kind.name}
        query, read = {name: value for name, value in query.items() if value}, read or self._transport.read
        items: list[Any] = []
        token = ""
        attempts = 1
        while True:
            try:
                page = read(resource.path(namespace), query | ({"continue": token} if token else {}))
            except ApiError as error:
                if error.status == 404 and not token:
                    return {}
                if error.status != 410 or attempts == _LIST_ATTEMPTS:
                    raise
                # The snapshot expired. Pages of two snapshots could miss an object, so start again, unpaged.
                items, token, attempts = [], "", attempts + 1
                query["limit"] = "0"
                continue
            items += [item | header for item in list_at(_checked(page, "items"), "items")]
            if not (token := text_at(page, "metadata", "continue")):
                return {ObjectId.of(item): item for item in items}


def _checked(answer: Json, field: str) -> Json:
    """A gateway's answer must not pass for an empty object or list."""
    if field not in answer:
        raise ApiError(502, "BadGateway", f"the server's answer has no {field}; is it a Kubernetes API server?")
    return answer


def _prefix(group: str, version: str) -> str:
    return f"/apis/{_segment(group)}/{_segment(version)}" if group else f"/api/{_segment(version)}"


def _segment(text: str) -> str:
    """Names come from the checkout, and must not steer a request elsewhere."""
    if text in (".", "..") or "/" in text or "%" in text:
        raise ApiError(400, "BadRequest", f"invalid name {text!r}: it may not be '.' or '..', or contain '/' or '%'")
    return quote(text, safe=":", errors="replace")
