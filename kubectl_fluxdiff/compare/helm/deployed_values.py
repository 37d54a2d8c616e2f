"""Which of a deployed release's values may be shown. Helm's record does not say where they came from."""

from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.history import History
from kubectl_fluxdiff.documents import FieldPath, Json, dig, leaves, map_leaves, mapping_at, same, text_at
from kubectl_fluxdiff.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import CONFIG_MAP, SECRET, ObjectId, labelled_owner
from kubectl_fluxdiff.model.rendering import Unknown
from kubectl_fluxdiff.render.helm.release import ReleaseInputs
from kubectl_fluxdiff.render.helm.values import Confidential, ValuesEntry, compose, values_key
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.twins import leaf_text, twin_pair


class DeployedValues:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._history = History(fleet)

    def secrets(self, deployed: Json, live: HelmRelease | None, inputs: ReleaseInputs | None) -> dict[FieldPath, str]:
        """Each value that no public source accounts for, before the merge or after it."""
        new = inputs.values if inputs else {}
        adopted_openly = live is None and inputs is not None and not _takes_secrets(inputs)
        if adopted_openly:
            return {}
        old = self._live_values(live) if live else {}
        return {
            path: leaf_text(value)
            for path, value in leaves(deployed)
            if not isinstance(value, bool | None)
            if is_concealed(dig(new, *path)) or not any(same(dig(public, *path), value) for public in (old, new))
        }

    def _live_values(self, live: HelmRelease) -> Json:
        entries = []
        for id, reference in live.values_from:
            try:
                holder = self._fleet.catalog.live(id) if id.type == CONFIG_MAP else None
            except ApiError:
                continue
            if holder and (text := text_at(holder, "data", values_key(reference))):
                shown = text_at(self._masked(holder), "data", values_key(reference))
                entries.append(ValuesEntry(reference, text, secret=shown != text))
        try:
            return compose(HelmRelease(live.manifest, self._masked(live.manifest)), entries)
        except FluxdiffError:
            return {}

    def _masked(self, live: Json) -> Json:
        """A live object, without the fields that its Kustomization may have decrypted or substituted."""
        owner = labelled_owner(live)
        if owner is None:
            return live
        member = self._fleet.members.get(owner)
        applier = member.live if member else None
        if applier and not applier.decrypts and not mapping_at(applier.spec, "postBuild"):
            return live
        rendering = self._history.rendering(member) if member else None
        earlier = rendering.by_id.get(ObjectId.of(live)) if rendering else None
        if earlier is None:
            return {}
        _, twin = twin_pair(earlier)
        masked: Json = map_leaves(
            live, lambda path, leaf: leaf if same(dig(earlier.content, *path), dig(twin, *path)) else HIDDEN
        )
        return masked


def is_concealed(value: object) -> bool:
    return isinstance(value, Confidential | Unknown)


def _takes_secrets(inputs: ReleaseInputs) -> bool:
    from_secrets = any(id.type == SECRET for id, _ in inputs.release.values_from)
    return from_secrets or any(is_concealed(value) for _, value in leaves(inputs.values))
