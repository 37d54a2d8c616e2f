"""A Flux object that applies other objects and prunes them, such as a Kustomization or a HelmRelease."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import field
from functools import cached_property
from typing import ClassVar, NamedTuple

from kubectl_fluxdiff.model.controllers import Controller
from kubectl_fluxdiff.model.objects import SECRET, SERVICE_ACCOUNT, ObjectId, labelled_owner
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written

_COMMIT = re.compile(r"(?:sha1:|/|^)([0-9a-f]{40})$")

_IDENTITY_GATE = "ObjectLevelWorkloadIdentity"


class TakeOver(NamedTuple):
    """What a controller takes from other field managers before it applies an object."""

    managers: Mapping[str, tuple[str, ...]]
    """For each operation in `managedFields`, how the names of the managers that it displaces begin."""
    metadata: Mapping[str, tuple[str, ...]]
    """The labels and annotations that it removes."""

    def displaces(self, entry: Json) -> bool:
        """Whether it takes over the fields of an entry of `managedFields`."""
        prefixes = self.managers.get(text_at(entry, "operation"), ())
        return not entry.get("subresource") and text_at(entry, "manager").startswith(prefixes)


@record
class Owner:
    """Each kind states its controller's rules by overriding these methods."""

    manifest: Json
    masked: Json | None = None
    """The manifest with its secret-derived values hidden, where its parent gave it any."""
    controller: Controller = field(default=Controller())

    field_manager: ClassVar[str] = ""
    standard_take_over: ClassVar[TakeOver] = TakeOver({}, {})
    suspend_field: ClassVar[tuple[str, ...]] = ("spec", "suspend")
    rendered_in_part: ClassVar[bool] = False
    """Its controller adds fields that we cannot know, so its objects are compared with another rendering."""
    normalises: ClassVar[bool] = True
    """Its controller passes built-in kinds through their Go types."""
    protection: ClassVar[str] = ""
    """The annotation that keeps an object from being pruned."""
    deletes_from_others: ClassVar[bool] = False
    """It deletes an object that has left it even if another owner has taken that over."""
    value_fields: ClassVar[tuple[FieldPath, ...]] = ()
    """The parts of its spec whose text ends up in its objects."""

    @cached_property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)

    @property
    def shown_id(self) -> ObjectId:
        return ObjectId.of(self.masked) if self.masked else self.id

    @cached_property
    def spec(self) -> Json:
        return mapping_at(self.manifest, "spec")

    @property
    def shown_path(self) -> str:
        return ""

    @property
    def cluster(self) -> str | None:
        """The `namespace/name` of the Secret or ConfigMap by which `spec.kubeConfig` sends its objects elsewhere."""
        if not (remote := self.spec.get("kubeConfig")):
            return None
        name = as_written(dig(remote, "secretRef", "name") or dig(remote, "configMapRef", "name"))
        key = text_at(remote, "secretRef", "key")
        holder = f"{self.id.namespace}/{name}"
        return holder if key in ("", "value", "value.yaml") else f"{holder}:{key}"

    def place(self, id: ObjectId) -> ObjectId:
        """Where its controller sends an object that it renders."""
        return id

    def applied_over(self, before: "Owner") -> "Owner":
        """The owner as the server stores it when it takes the place of `before`."""
        return self

    @property
    def service_account(self) -> ObjectId | None:
        name = text_at(self.spec, "serviceAccountName") or self.controller.flags.default_service_account
        return SERVICE_ACCOUNT.id(self.id.namespace, name) if name else None

    @property
    def is_suspended(self) -> bool:
        return self.spec.get("suspend") is True

    @property
    def value_sources(self) -> list[ObjectId]:
        """The ConfigMaps and Secrets whose values it may put in any field of its objects."""
        return []

    @property
    def secret_sources(self) -> list[ObjectId]:
        return [id for id in self.value_sources if id.type == SECRET]

    @property
    def dependencies(self) -> list[ObjectId]:
        """The objects that it is rendered from."""
        return self.value_sources

    @property
    def decrypts(self) -> bool:
        return False

    @property
    def handles_secrets(self) -> bool:
        """Whether a secret may reach its objects by another way than its own spec."""
        return self.decrypts or bool(self.secret_sources)

    @cached_property
    def inventory(self) -> dict[ObjectId, str]:
        return inventory_of(self.manifest)

    @property
    def applied_revision(self) -> str:
        return text_at(self.manifest, "status", "lastAppliedRevision")

    @property
    def attempted_revision(self) -> str:
        """The last revision that Flux tried. Even if that failed, its objects may have been applied."""
        return text_at(self.manifest, "status", "lastAttemptedRevision") or self.applied_revision

    @property
    def applied_commit(self) -> str | None:
        origin = text_at(self.manifest, "status", "lastAppliedOriginRevision")
        return commit_of(self.applied_revision) or commit_of(origin)

    @property
    def is_settled(self) -> bool:
        """Whether all of its objects were last written from its present spec and its applied revision."""
        generation = dig(self.manifest, "metadata", "generation")
        observed = mapping_at(self.manifest, "status").get("observedGeneration", generation)
        # The CRD's default is -1. With that, only a spec that has never been edited is sure to be the one applied.
        return (1 if observed == -1 else observed) == generation and self.attempted_revision == self.applied_revision

    def reason_to_skip(self, desired: Json, current: Json | None) -> str | None:
        """Why its controller neither creates nor updates an object."""
        return None

    @property
    def ignore_rules(self) -> list[Json]:
        """The rules that name the fields which its controller's apply leaves as they are."""
        return []

    def forces(self, desired: Json, current: Json) -> bool:
        """Whether its controller deletes an object that it cannot update."""
        return False

    @property
    def take_over(self) -> TakeOver:
        """What it takes from other managers, with those of --override-manager."""
        managers, metadata = self.standard_take_over
        more = self.controller.flags.override_managers
        return TakeOver({verb: (*managers.get(verb, ()), *more) for verb in ("Apply", "Update")}, metadata)

    def gated_fields(self) -> Iterator[tuple[FieldPath, str]]:
        """The fields that its controller refuses for want of a feature gate, each with that gate."""
        for field_name in ("sourceRef", "chartRef"):
            if dig(self.spec, field_name, "kind") == "ExternalArtifact" and self.controller.lacks("ExternalArtifact"):
                yield ("spec", field_name), "ExternalArtifact"
        if dig(self.spec, "decryption", "serviceAccountName") and self.controller.lacks(_IDENTITY_GATE):
            yield ("spec", "decryption", "serviceAccountName"), _IDENTITY_GATE

    def cleans_up(self, desired: Json, current: Json) -> bool:
        """Whether its controller takes over the fields that kubectl set."""
        return False

    def reason_to_keep(self, stale: Json) -> str | None:
        """Why an object that it no longer renders stays in the cluster."""
        return self.reason_to_spare(stale)

    @property
    def forgets_refused_prunes(self) -> bool:
        """Whether an object that it cannot delete leaves its inventory all the same, so that the next try succeeds."""
        return False

    def reason_to_orphan(self) -> str | None:
        """Why deleting this owner leaves its objects behind."""
        return f"its {self.id.kind} is suspended" if self.is_suspended else None

    def reason_to_spare(self, stale: Json) -> str | None:
        """Why this one object is exempt, both from pruning and from being deleted together with its owner."""
        if labelled_owner(stale, self.id.type) != self.id:
            return f"its owner labels no longer name this {self.id.kind}"
        return None


def inventory_of(owner: Json) -> dict[ObjectId, str]:
    """The objects that `owner` last applied, each with its version."""
    entries = mappings_at(owner, "status", "inventory", "entries")
    return {id: text_at(entry, "v") for entry in entries if (id := ObjectId.from_inventory(text_at(entry, "id")))}


def ready_condition(manifest: Json | None) -> Json:
    return next((entry for entry in mappings_at(manifest, "status", "conditions") if entry.get("type") == "Ready"), {})


def commit_of(revision: str) -> str | None:
    match = _COMMIT.search(revision)
    return match[1] if match else None
