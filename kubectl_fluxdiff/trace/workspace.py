"""The checkout, as a trace needs it: rendered with the specs and values that the cluster has."""

import contextlib
from collections.abc import Iterable, Iterator

from kubectl_fluxdiff.discover.before import InCluster
from kubectl_fluxdiff.discover.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.discover.past import evaluate_past
from kubectl_fluxdiff.discover.provenance import Provenance
from kubectl_fluxdiff.discover.snapshot import Snapshot
from kubectl_fluxdiff.discover.work_list import RootsAlone, Setting, WorkList
from kubectl_fluxdiff.documents import FieldPath, Json
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import labelled_owners
from kubectl_fluxdiff.render.renderer import Renderer
from kubectl_fluxdiff.sanitizer.twins import hidden_values
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver


class Workspace:
    def __init__(self, setting: Setting, renderer: Renderer, locations: Locations) -> None:
        self.renderer = renderer
        self.secrets = setting.secrets
        self._setting = setting
        self._locations = locations
        world = World(setting.cluster, setting.secrets)
        self.sources = SourceResolver(setting.checkout, RecordedInputs(world, Reads()), locations)
        self.catalog = RecordedInputs(world, Reads(), sources=self.sources)

    def unproven_values(self, manifest: Json, fields: Iterable[FieldPath]) -> Iterator[str]:
        """The text in some `fields` of a live object that its owner may have decrypted or substituted."""
        setting = self._setting
        assert setting.cluster is not None
        live = InCluster(setting.cluster, setting.producers, setting.secrets)
        work = WorkList(setting, RootsAlone(self._locations, {}), live)
        provenance = Provenance(Snapshot({}, {}), live, {})
        if not provenance.vouches_for(manifest):
            work.add_roots(filter(None, map(live.owner, labelled_owners(manifest))))
            # An owner that cannot be rendered proves nothing, and so everything stays hidden.
            with contextlib.suppress(FluxdiffError):
                work.advance()
                snapshot = Snapshot(work.members, work.world.declarations.all())
                provenance = evaluate_past(setting, snapshot, live, self._locations)
        return hidden_values(manifest, provenance.twin(manifest, fields))
