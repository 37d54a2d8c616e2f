"""Flux's objects in the cluster, read with one request for each kind."""

from collections.abc import Mapping, Sequence

from kubectl_fluxdiff.adapters.cluster import WELL_KNOWN, Cluster
from kubectl_fluxdiff.kinds.resourceset.owner import INPUT_PROVIDER
from kubectl_fluxdiff.model.objects import ARTIFACT_GENERATOR, HELM_CHART, OWNER_KINDS, SOURCE_GROUP, Kind, ObjectId
from kubectl_fluxdiff.model.owner import ready_condition
from kubectl_fluxdiff.model.problems import Problem, listed
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, dig
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.fields import ready_message, why_not_ready

_IMAGES = "image.toolkit.fluxcd.io"
KINDS = (
    *OWNER_KINDS,
    *(Kind(SOURCE_GROUP, name) for name in ("GitRepository", "OCIRepository", "Bucket", "ExternalArtifact")),
    *(Kind(SOURCE_GROUP, "HelmRepository"), HELM_CHART, ARTIFACT_GENERATOR, INPUT_PROVIDER),
    *(Kind(_IMAGES, name) for name in ("ImageRepository", "ImagePolicy", "ImageUpdateAutomation")),
)


@record
class FluxObjects:
    manifests: Mapping[ObjectId, Json]
    forbidden: tuple[Kind, ...]
    served: frozenset[Kind]

    @classmethod
    def read(cls, cluster: Cluster, namespace: str, kinds: Sequence[Kind] = KINDS) -> "FluxObjects":
        """An empty `namespace` stands for all."""
        forbidden: set[Kind] = set()
        served: set[Kind] = set()

        def of_kind(kind: Kind) -> Mapping[ObjectId, Json]:
            try:
                if resource := cluster.resource(kind):
                    found = cluster.select(resource, namespace, page_size=0)
                    served.add(kind)
                    return found
            except ApiError as error:
                if error.status != 403:
                    raise
                # The server checks rights first, and so also forbids a kind that it does not have.
                if kind not in WELL_KNOWN or cluster.resource(kind, "v1"):
                    forbidden.add(kind)
            return {}

        lists = parallel_map(of_kind, kinds, cluster.concurrency)
        manifests = {id: manifest for found in lists for id, manifest in found.items()}
        return cls(manifests, tuple(kind for kind in kinds if kind in forbidden), frozenset(served))

    def warnings(self, namespace: str) -> list[Problem]:
        hint = "" if namespace else "; with -n, the rights in one namespace are enough"
        names = listed((kind.name for kind in self.forbidden), 20)
        return [Problem.aside(f"{names} could not be listed: it is forbidden{hint}")] if self.forbidden else []


def is_current(manifest: Json) -> bool:
    """Whether its controller has seen its latest spec. An OCI HelmRepository has no controller."""
    ready, generation = ready_condition(manifest), dig(manifest, "metadata", "generation")
    if not ready:
        return dig(manifest, "spec", "type") == "oci" or bool(dig(manifest, "status", "artifact"))
    return bool(ready.get("observedGeneration", generation) == generation)


def fails_before_attempt(kustomization: Json) -> bool:
    """Its controller finds these faults before it records the revision that it attempts."""
    is_refused = why_not_ready(kustomization) in ("DependencyNotReady", "AccessDenied", "FeatureGateDisabled")
    return is_refused or "path not found" in ready_message(kustomization)
