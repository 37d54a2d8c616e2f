"""The fields that Kubernetes' own kinds do not have."""

from kubectl_fluxdiff.documents import FieldPath, Json
from kubectl_fluxdiff.model.round_trip import round_trip


def undeclared_fields(manifest: Json) -> list[FieldPath]:
    return list(round_trip(manifest).undeclared)
