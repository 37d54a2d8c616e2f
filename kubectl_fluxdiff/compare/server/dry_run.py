"""Asking the server what applying one object would give, and making sense of a refusal."""

import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from kubectl_fluxdiff.adapters.cluster import Cluster, DryRun, Resource
from kubectl_fluxdiff.compare.server.pending import PendingObjects
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.support.documents import Json, map_leaves, mapping_at, merge_maps, text_at, without
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record

T = TypeVar("T")

_LACKS_RIGHT = re.compile(r"cannot (?:patch|create|update|delete) resource|RBAC permissions not currently held")
_OTHER_NAME = "-dry-run"
_LONGEST_LABEL_NAME = 52
READ_ONLY = "you may not dry-run it"


@record
class Unvalidated:
    """The server could not judge the object, through no fault of the object."""

    reason: str


def is_immutable_error(error: ApiError) -> bool:
    """Like Flux, this takes any conflict or invalid object for a change to an immutable field."""
    return error.status in (409, 422) or "is immutable" in error.message or "immutable field" in error.message


class DryRunner:
    def __init__(self, cluster: Cluster, pending: PendingObjects) -> None:
        self._cluster = cluster
        self._pending = pending
        self.not_impersonated: set[ObjectId] = set()

    def service_account(self, kustomization: Owner) -> ObjectId | None:
        """Whom to impersonate for an owner, if anyone can be."""
        if kustomization.service_account and self._cluster.connection.impersonates:
            self.not_impersonated.add(kustomization.id)
        return None if kustomization.id in self.not_impersonated else kustomization.service_account

    def apply(self, resource: Resource, manifest: Json, kustomization: Owner) -> DryRun | Unvalidated:
        """Raises ApiError where the controller would get one too."""
        try:
            return self._as_controller(
                kustomization,
                partial(self._cluster.dry_run_apply, resource, manifest, manager=kustomization.field_manager),
            )
        except ApiError as error:
            excuse = self._excuse(error, kustomization, manifest)
            excuse = excuse or self._pending.excuse(manifest, error, self._cluster)
            if excuse:
                return Unvalidated(excuse)
            raise

    def refusal_to_delete(self, resource: Resource, id: ObjectId, owner: Owner) -> ApiError | None:
        """The error that the controller will get when it deletes the object. None also if the user may not try it."""
        try:
            self._as_controller(owner, partial(self._cluster.dry_run_delete, resource, id))
        except ApiError as error:
            if error.status != 404 and not error.is_passing and not self._excuse(error, owner, None):
                return error
        return None

    def _as_controller(self, owner: Owner, request: Callable[[str | None], T]) -> T:
        account = self.service_account(owner)
        try:
            return request(account and f"system:serviceaccount:{account.namespace}:{account.name}")
        except ApiError as error:
            if not (account and error.status == 403 and "cannot impersonate" in error.message):
                raise
        self.not_impersonated.add(owner.id)
        return request(None)

    def _excuse(self, error: ApiError, owner: Owner, manifest: Json | None) -> str | None:
        """The reason why the controller will not get the refusal that we got, if there is one."""
        if error.status == 403 and _LACKS_RIGHT.search(error.message):
            account = self.service_account(owner)
            if account is None:
                return READ_ONLY
            if self._pending.grants_anew(account, self._cluster, manifest):
                return "its service account's rights arrive in the same change"
        return "an admission webhook refuses dry-runs" if "does not support dry run" in error.message else None

    def refusal_to_create(self, resource: Resource, manifest: Json) -> ApiError | None:
        """This works for an object that exists, because the server validates before it finds the name taken."""
        try:
            self._cluster.dry_run_create(resource, manifest)
        except ApiError as error:
            if error.status in (400, 422) and "already allocated" not in error.message:
                return error
        return None

    def as_created(self, resource: Resource, manifest: Json, live: Json) -> Json | None:
        """The object that takes the place of `live`. Its name is in use, so the server is asked under another."""
        name = ObjectId.of(manifest).name
        # The server copies the name into some fields, so the other name must be one that can be found again.
        other = name[: _LONGEST_LABEL_NAME - len(_OTHER_NAME)].rstrip(".") + _OTHER_NAME
        try:
            created = self._cluster.dry_run_create(resource, merge_maps(manifest, {"metadata": {"name": other}}))
        except ApiError:
            return None
        own = {other: name, text_at(created, "metadata", "uid"): text_at(live, "metadata", "uid")}
        result: Json = map_leaves(created, lambda _, leaf: own.get(leaf, leaf) if leaf else leaf)
        return result

    def with_defaults(self, resource: Resource, id: ObjectId, stripped: Json) -> Json:
        """kubectl also owns the defaults of what it created, and the server puts those back."""
        fields = without(stripped, "apiVersion", "kind", "metadata", "status")
        try:
            operations = [{"op": "add", "path": f"/{key}", "value": value} for key, value in fields.items()]
            result = self._cluster.dry_run_patch(resource, id, operations)
        except ApiError:
            return stripped
        return stripped | {key: result[key] for key in fields if mapping_at(result, key)}
