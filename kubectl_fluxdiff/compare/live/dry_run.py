"""Asking the server what applying one object would give, and making sense of a refusal."""

import re
from dataclasses import dataclass

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.compare.arrivals import Arrivals
from kubectl_fluxdiff.documents import Json, mapping_at, text_at, without
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import SERVICE_ACCOUNT, ObjectId

_LACKS_RIGHT = re.compile(r"cannot (?:patch|create|update) resource|RBAC permissions not currently held")
READ_ONLY = "you may not dry-run it"


@dataclass(frozen=True)
class Unvalidated:
    """The server could not judge the object, through no fault of the object."""

    reason: str


def is_immutable_error(error: ApiError) -> bool:
    """As Flux sees it: any invalid object counts."""
    return error.status in (409, 422) or "is immutable" in error.message or "immutable field" in error.message


class DryRunner:
    def __init__(self, cluster: Cluster, arrivals: Arrivals) -> None:
        self._cluster = cluster
        self._arrivals = arrivals
        self.not_impersonated: set[ObjectId] = set()

    def service_account(self, kustomization: Kustomization) -> ObjectId | None:
        """Whom to impersonate for a Kustomization, if anyone can be."""
        name = text_at(kustomization.spec, "serviceAccountName")
        if name and self._cluster.connection.impersonates:
            self.not_impersonated.add(kustomization.id)
        if not name or kustomization.id in self.not_impersonated:
            return None
        return SERVICE_ACCOUNT.id(kustomization.id.namespace, name)

    def apply(self, resource: Resource, manifest: Json, kustomization: Kustomization) -> Json | Unvalidated:
        """Raises ApiError where the controller would get one too."""
        account = self.service_account(kustomization)
        try:
            user = account and f"system:serviceaccount:{account.namespace}:{account.name}"
            return self._cluster.dry_run_apply(resource, manifest, user)
        except ApiError as error:
            if account and error.status == 403 and "cannot impersonate" in error.message:
                self.not_impersonated.add(kustomization.id)
                return self.apply(resource, manifest, kustomization)
            if error.status == 403 and _LACKS_RIGHT.search(error.message):
                if account is None:
                    return Unvalidated(READ_ONLY)
                if self._arrivals.grants_anew(account, self._cluster):
                    return Unvalidated("its service account's rights arrive in the same change")
            if "does not support dry run" in error.message:
                return Unvalidated("an admission webhook refuses dry-runs")
            if excuse := self._arrivals.excuse(manifest, error, self._cluster):
                return Unvalidated(excuse)
            raise

    def refusal_to_create(self, resource: Resource, manifest: Json) -> ApiError | None:
        """The server validates a new object before it finds the name taken."""
        try:
            self._cluster.dry_run_create(resource, manifest)
        except ApiError as error:
            if error.status in (400, 422) and "already allocated" not in error.message:
                return error
        return None

    def with_defaults(self, resource: Resource, id: ObjectId, stripped: Json) -> Json:
        """kubectl also owns the defaults of what it created, and the server puts those back."""
        fields = without(stripped, "apiVersion", "kind", "metadata", "status")
        try:
            operations = [{"op": "add", "path": f"/{key}", "value": value} for key, value in fields.items()]
            result = self._cluster.dry_run_patch(resource, id, operations)
        except ApiError:
            return stripped
        return stripped | {key: result[key] for key in fields if mapping_at(result, key)}
