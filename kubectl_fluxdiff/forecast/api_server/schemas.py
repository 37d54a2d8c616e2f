"""What the API server would refuse in an object, told with no cluster. docs/schema-checks.md lists the checks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.compare.normalise import is_typed
from kubectl_fluxdiff.forecast.api_server.builtin_objects import OBJECT_META, TypedCheck
from kubectl_fluxdiff.forecast.api_server.definitions import is_custom, schema_in
from kubectl_fluxdiff.forecast.api_server.flux_rules import broken_rules
from kubectl_fluxdiff.forecast.api_server.names import metadata_refusals, name_refusals
from kubectl_fluxdiff.forecast.api_server.refusal import Refusal, must, nearest, undeclared
from kubectl_fluxdiff.forecast.api_server.served import not_served_by_flux, why_not_served
from kubectl_fluxdiff.forecast.api_server.structure import Structure, differs_only_in_free_form
from kubectl_fluxdiff.forecast.api_server.values import value_faults
from kubectl_fluxdiff.model.builtin_kinds import builtin_kind
from kubectl_fluxdiff.model.controllers import Flux
from kubectl_fluxdiff.model.flux_releases import name_of, nearest_supported
from kubectl_fluxdiff.model.flux_schemas import OPERATOR_RELEASE, flux_schema
from kubectl_fluxdiff.model.objects import (
    CRD,
    KUSTOMIZE_GROUP,
    OPERATOR_GROUP,
    Kind,
    ObjectId,
    defined_kind,
    version_of,
)
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, dotted, mapping_at, same, text_at, without
from kubectl_fluxdiff.support.unknown import Unknown

_CATALOGUE = "the catalogue"
_CLIENT_SIDE = "Helm applies this release on the client side"
PARTIAL = "the object exists and another manager sets the field"
# Flux's documentation asks for these markers on a manifest that only patches an existing object.
_MARKERS_OF_A_PATCH = {f"{KUSTOMIZE_GROUP}/ssa": "merge", f"{KUSTOMIZE_GROUP}/prune": "disabled"}


class Schemas:
    """Knows the built-in kinds, Flux's kinds, and the kinds of `crds`, which take precedence over Flux's."""

    def __init__(
        self,
        crds: Iterable[Json],
        kube_version: str | None = None,
        catalogued: Json | None = None,
        flux: Flux | None = None,
    ) -> None:
        """`catalogued` is a catalogue's schema for the objects that nothing else describes."""
        self._kube_version = kube_version
        self._catalogued = catalogued
        self._flux = flux or Flux()
        self._crds: dict[Kind, list[Json]] = {}
        self._schemas: dict[tuple[Kind, str], list[Json | None]] = {}
        for crd in crds:
            self._crds.setdefault(defined_kind(crd), []).append(crd)

    def refusals(self, manifest: Json, *, by_helm: bool = False) -> list[Refusal]:
        """`manifest` is as it was rendered. An object of an unknown kind or version has no refusals."""
        sent = _as_sent(manifest, by_helm)
        id = ObjectId.of(sent)
        unserved = [why_not_served(sent, self._kube_version, crd) for crd in self._crds.get(id.type) or [{}]]
        if all(unserved):
            return [Refusal(("apiVersion",), unserved[0] or "")]
        if builtin := builtin_kind(sent):
            found = _of_builtin(sent, builtin.struct, by_helm)
        elif id.type in self._crds:
            # Of two CRDs for one kind, either may be the one in the cluster.
            schemas = self._given(id.type, version_of(sent))
            found = min((_of_custom(sent, schema, by_helm) if schema else [] for schema in schemas), key=len)
        elif schema := self._flux_schema(sent):
            found = self._of_flux(sent, schema, by_helm)
        elif refusal := not_served_by_flux(sent, self._flux):
            return [refusal]
        elif self._catalogued:
            found = _of_custom(sent, self._catalogued, by_helm, _CATALOGUE)
        elif id.type == CRD:
            found = _of_custom(sent, None, by_helm)
        else:
            return []
        if not by_helm and _may_be_a_patch(sent):
            found = [refusal.unless(PARTIAL) if refusal.missing else refusal for refusal in found]
        return list(dict.fromkeys(found))

    def knows(self, manifest: Json) -> bool:
        """Whether something here describes the object, if it is a custom resource."""
        kind = ObjectId.of(manifest).type
        is_given = kind in self._crds or self._catalogued
        is_flux = self._flux_schema(manifest) or not_served_by_flux(manifest, self._flux)
        return bool(is_given or not is_custom(kind) or is_flux)

    def needs_namespace(self, manifest: Json) -> bool:
        """Whether it is sure to be of a namespaced kind, and has no namespace. A catalogue does not tell the scope."""
        kind = ObjectId.of(manifest).type
        if dig(manifest, "metadata", "namespace") not in (None, ""):
            return False
        if kind in self._crds:
            return all(dig(crd, "spec", "scope") == "Namespaced" for crd in self._crds[kind])
        builtin = builtin_kind(manifest)
        return builtin.namespaced if builtin else bool(self._flux_schema(manifest))

    def judges_alike(self, old: Json, new: Json) -> bool:
        """Whether two versions of an object are sure to have the same refusals. This is far quicker to tell."""
        kind = ObjectId.of(new).type
        if builtin_kind(new) or not same(without(old, "spec"), without(new, "spec")):
            return False
        if kind in self._crds:
            schemas = self._given(kind, version_of(new))
        else:
            schemas = [self._flux_schema(new) or self._catalogued]
        return all(schema and differs_only_in_free_form(old, new, schema) for schema in schemas)

    def _flux_schema(self, manifest: Json) -> Json | None:
        return flux_schema(text_at(manifest, "apiVersion"), text_at(manifest, "kind"), self._flux.version)

    def _of_flux(self, sent: Json, schema: Json, by_helm: bool) -> list[Refusal]:
        if ObjectId.of(sent).group == OPERATOR_GROUP:
            return _of_custom(sent, schema, by_helm, OPERATOR_RELEASE)
        release = f"Flux {name_of(nearest_supported(self._flux.version))}"
        if not self._flux.is_known:
            return _of_custom(sent, schema, by_helm, release)
        newest = flux_schema(text_at(sent, "apiVersion"), text_at(sent, "kind"))
        found = _of_custom(sent, schema, by_helm)
        always = _of_custom(sent, newest, by_helm) if found and newest else found
        return [own if own in always else replace(own, message=f"in {release}, {own.message}") for own in found]

    def _given(self, kind: Kind, version: str) -> list[Json | None]:
        if (kind, version) not in self._schemas:
            self._schemas[kind, version] = [schema_in(crd, version) for crd in self._crds[kind]]
        return self._schemas[kind, version]


def _as_sent(manifest: Json, by_helm: bool) -> Json:
    """Decryption takes the sops block away, and Flux takes the status away."""
    sent = without(manifest, "sops") if by_helm else without(manifest, "sops", "status")
    metadata = mapping_at(sent, "metadata")
    # A controller that adds its own labels or annotations discards those that it cannot read as a map of strings.
    added = ("labels", "annotations") if by_helm else ("labels",)
    unreadable = [name for name in added if not _is_text_map(metadata.get(name))]
    return sent | {"metadata": without(metadata, *unreadable)}


def _is_text_map(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(item, str | Unknown | None) for item in value.values())


def _may_be_a_patch(manifest: Json) -> bool:
    return any(
        text_at(manifest, "metadata", place, key).lower() == value
        for place in ("labels", "annotations")
        for key, value in _MARKERS_OF_A_PATCH.items()
    )


def _of_builtin(sent: Json, struct: str, by_helm: bool) -> list[Refusal]:
    check = TypedCheck()
    check.visit(sent, struct, ())
    # Flux passes most kinds through their Go types, which drop undeclared fields.
    reaches_server = by_helm or not is_typed(ObjectId.of(sent))
    by_apply = [*(undeclared(*typo) for typo in check.undeclared.items() if reaches_server), *check.repeated]
    return _combined([*_of_metadata(sent), *check.refusals], by_apply, check.undeclared, by_helm)


def _of_custom(sent: Json, schema: Json | None, by_helm: bool, release: str = "") -> list[Refusal]:
    """`release` is where the schema comes from, if the cluster may have a newer one."""
    check, structure = TypedCheck(), Structure()
    check.visit(sent["metadata"], OBJECT_META, ("metadata",))
    found = [*_of_metadata(sent), *check.refusals]
    newer = f"the cluster has something newer than {release}"
    if schema:
        stored = structure.stored(without(sent, "status") if "statusApart" in schema else sent, schema)
        found += [*structure.refusals, *broken_rules(stored, schema)]
        for refusal, keyword, wanted in value_faults(stored, schema):
            word = dig(stored, *refusal.path)
            is_new_word = keyword == "enum" and isinstance(word, str) and not nearest(word, map(str, wanted))
            may_be_new = release and (is_new_word or (release == _CATALOGUE and keyword.startswith("max")))
            found.append(refusal.unless(newer) if may_be_new else replace(refusal, ratchets=keyword != "type"))
    by_apply = [undeclared(*typo) for typo in check.undeclared.items()]
    reported = {refusal.path for refusal in found}
    by_apply += (must(path, "have a value, or be left out") for path in structure.nulls if path not in reported)
    for path, meant in structure.undeclared.items():
        may_be_new = release and not meant and len(path) > 1
        by_apply.append(undeclared(path, meant).unless(newer) if may_be_new else undeclared(path, meant))
    return _combined(found, by_apply, check.undeclared | structure.undeclared, by_helm)


def _of_metadata(sent: Json) -> Iterator[Refusal]:
    yield from name_refusals(sent)
    yield from metadata_refusals(sent["metadata"], ("metadata",))


def _combined(
    always: list[Refusal], by_apply: list[Refusal], typos: dict[FieldPath, str | None], by_helm: bool
) -> list[Refusal]:
    """`by_apply` is what only server-side apply refuses. A misspelt required field is one fault, not two."""
    written = {(*path[:-1], meant): path for path, meant in typos.items() if meant}
    found = [refusal.unless(_CLIENT_SIDE) if by_helm else refusal for refusal in by_apply]
    for refusal in always:
        if refusal.missing and (typo := written.get(refusal.path)):
            found = [other for other in found if other.path != typo]
            message = f"{refusal.message}, and {dotted(typo)} is not a known field"
            refusal = replace(refusal, path=typo, message=message, missing=False)
        found.append(refusal)
    return found
