"""Where a review finds the schema of a custom resource: in the checkout, in a chart, or in a catalogue."""

from collections.abc import Callable, Hashable
from functools import cache, cached_property

from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.settings import settings_at
from kubectl_fluxdiff.engine.snapshot import Snapshot
from kubectl_fluxdiff.forecast.api_server.catalogues import Catalogue, FolderCatalogue, catalogue_at
from kubectl_fluxdiff.forecast.api_server.definitions import is_custom
from kubectl_fluxdiff.forecast.api_server.schemas import Schemas
from kubectl_fluxdiff.model.controllers import Flux, Origin
from kubectl_fluxdiff.model.objects import CRD, Kind, ObjectId, defined_kind, version_of
from kubectl_fluxdiff.sources.trees import Subtree
from kubectl_fluxdiff.states.commit.chart_crds import ChartSearch
from kubectl_fluxdiff.support.documents import Json, same
from kubectl_fluxdiff.support.errors import UnavailableError


class Definitions:
    def __init__(self, base: Snapshot, merge: Snapshot, commit: str, setup: RunSetup) -> None:
        self._base = base
        self._commit = commit
        self._setup = setup
        self._given = [catalogue_at(place, setup.runtime, setup.checkout.root) for place in setup.checks.schemas]
        self._rendered = {is_base: _rendered_crds(side) for is_base, side in ((True, base), (False, merge))}
        self._charts = ChartSearch(merge, setup)
        self._elsewhere = cache(self._find_elsewhere)
        self._schemas: dict[Hashable, list[tuple[Json | None, Schemas]]] = {}
        self.failures: dict[Kind, str] = {}
        """Why a catalogue could not be asked for a kind."""

    def crd(self, side: Snapshot, cluster: str | None, kind: Kind) -> Json | None:
        # A version that the user gives beats the CRDs of the one that the checkout installs.
        if kind.is_of_toolkit and side.flux.origin is Origin.GIVEN and side.flux.is_known:
            return None
        return self._rendered[side is self._base].get((cluster, kind)) or self._elsewhere(cluster, kind)

    def schemas(self, side: Snapshot, cluster: str | None, manifest: Json) -> Schemas:
        """Equal CRDs give the same object, so that each is read once."""
        kind, version = ObjectId.of(manifest).type, version_of(manifest)
        # Nothing tells which Flux a remote cluster runs.
        flux, kubernetes = Flux() if cluster else side.flux, side.flux.kustomize.kube_version
        key = (kind, version, kubernetes, flux.version[:2], flux.is_known)
        crd, known = self.crd(side, cluster, kind), self._schemas.setdefault(key, [])
        for other, schemas in known:
            if other is crd or (other and crd and same(other.get("spec"), crd.get("spec"))):
                return schemas
        is_lacking = not crd and is_custom(kind) and not Schemas([], flux=flux).knows(manifest)
        catalogued = self._first(kind, lambda catalogue: catalogue.schema(kind, version)) if is_lacking else None
        known.append((crd, Schemas([crd] if crd else [], kubernetes, catalogued, flux)))
        return known[-1][1]

    def _find_elsewhere(self, cluster: str | None, kind: Kind) -> Json | None:
        """The change does not touch these places, so both sides have what they give."""
        if not is_custom(kind):
            return None
        if not kind.is_of_flux and (crd := self._charts.crd(cluster, kind)):
            return crd
        return self._first(kind, lambda catalogue: catalogue.crd(kind))

    def _first(self, kind: Kind, ask: Callable[[Catalogue], Json | None]) -> Json | None:
        for catalogue in self._catalogues:
            try:
                if found := ask(catalogue):
                    return found
            except UnavailableError as error:
                self.failures[kind] = error.message
        return None

    @cached_property
    def _catalogues(self) -> list[Catalogue]:
        """The folders of the settings are read at the base, so that a branch cannot loosen a schema that judges it."""
        tree = self._setup.files(self._commit)
        folders = settings_at(tree).schemas
        return [*self._given, *(FolderCatalogue(Subtree(tree, folder) if folder else tree) for folder in folders)]


def _rendered_crds(side: Snapshot) -> dict[tuple[str | None, Kind], Json]:
    return {
        (evaluation.owner.cluster, defined_kind(rendered.content)): rendered.content
        for evaluation in side.evaluations.values()
        for rendered in evaluation.objects
        if rendered.id.type == CRD and not rendered.skip_reason
    }
