"""Which ArtifactGenerator makes an ExternalArtifact."""

from typing import TYPE_CHECKING

from kubectl_fluxdiff.model.objects import ARTIFACT_GENERATOR, ObjectId
from kubectl_fluxdiff.sources.kind import Found, Lookup, SourceKind, Via
from kubectl_fluxdiff.sources.objects import not_local
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import ApiError, ClusterError, FluxdiffError

if TYPE_CHECKING:
    from kubectl_fluxdiff.sources.generator.generator import GeneratedArtifacts, Generator


class ExternalArtifacts(SourceKind):
    is_assembled = True

    def __init__(self, lookup: Lookup) -> None:
        super().__init__(lookup)
        self._generators: dict[object, GeneratedArtifacts] = {}

    def find(self, id: ObjectId, via: Via) -> Found:
        made = self._maker(id, via)
        return Found(made.tree(id.name), {}, generator=made.generator.id)

    def spec(self, id: ObjectId) -> Json:
        return {}

    def made_from(self, id: ObjectId) -> list[ObjectId]:
        return self._origins(id)[1]

    def suspended(self, id: ObjectId) -> ObjectId | None:
        generator, _ = self._origins(id)
        return generator.id if generator and generator.is_disabled(self._live_if_readable(generator.id)) else None

    def _origins(self, id: ObjectId) -> "tuple[Generator | None, list[ObjectId]]":
        """An artifact's generator and the sources that it copies from, unless those cannot be told."""
        try:
            generator = self._maker(id, ()).generator
            return generator, generator.source_ids(generator.artifacts[id.name])
        except ClusterError:
            raise
        except FluxdiffError:
            return None, []

    def _maker(self, id: ObjectId, via: Via) -> "GeneratedArtifacts":
        """Find the generator of an ExternalArtifact. A broken generator is reported only if no other one makes it."""
        try:
            generator_ids = self._objects.select(ARTIFACT_GENERATOR, id.namespace)
            manifests = list(filter(None, map(self._objects.find, generator_ids)))
        except ApiError as error:
            raise not_local(id, f"cannot be followed ({error.message})") from None
        failure = None
        for manifest in manifests:
            made = self._artifacts_of(manifest, via)
            try:
                if made.generator.id in via:
                    if id.name in made.generator.name_templates:
                        raise FluxdiffError(f"{id} is made from itself")
                elif made.generator.rules_for(id.name) is not None:
                    return made
            except ClusterError:
                raise
            except FluxdiffError as error:
                failure = failure or error
        raise failure or not_local(id, "is not made by an ArtifactGenerator")

    def _artifacts_of(self, manifest: Json, via: Via) -> "GeneratedArtifacts":
        id = ObjectId.of(manifest)
        key = (id, via)
        if key not in self._generators:
            # Few repositories have an ArtifactGenerator, so its code loads only here.
            from kubectl_fluxdiff.sources.generator.generator import GeneratedArtifacts, Generator

            generator = Generator(manifest, lambda source: self._lookup.tree(source, (*via, id)), self._lookup.rules())
            self._generators[key] = GeneratedArtifacts(generator, self._lookup.store.artifacts)
        return self._generators[key]
