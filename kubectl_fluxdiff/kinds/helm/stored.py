"""The objects in Helm's record of a release. They come with no twin, so their text must be explained to be shown."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.kinds.helm.manifest import read_manifest
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.helm.values import Confidential
from kubectl_fluxdiff.model.objects import IDENTITY_PATHS, owner_labels
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.content import SELDOM_SECRET
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import leaf_text, twin_pair
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, leaves, map_leaves, same
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown

_WORD = re.compile(r"[^\W_]+")
# Helm and Flux put these words in objects, whatever the chart says.
_GIVEN_WORDS = "Helm true false null"


def stored_objects(deployed: DeployedRelease) -> tuple[RenderedObject, ...]:
    """A hook may have the name of an object in the manifest, and `Rendering.by_id` keeps the last."""
    hooks = (RenderedObject(hook, part=Part.HOOK) for text in deployed.hooks for hook in read_manifest(text))
    return (*hooks, *map(RenderedObject, read_manifest(deployed.manifest)))


@record
class Explanation:
    """The public things that a deployed release may have been made from."""

    deployed: DeployedRelease
    release: HelmRelease
    values: tuple[Json, ...] = ()
    """Each set of values that may explain the deployed ones, with its secrets marked."""
    upgrade: Rendering | None = None
    upgrade_files: tuple[bytes, ...] = ()

    def with_values(self, values: Json) -> "Explanation":
        return replace(self, values=(*self.values, values))

    def with_upgrade(self, rendering: Rendering, files: Mapping[str, bytes]) -> "Explanation":
        return replace(self, upgrade=rendering, upgrade_files=tuple(files.values()))

    @cached_property
    def secrets(self) -> dict[FieldPath, str]:
        """The deployed values that are secret on either side of the merge, or that neither side has."""

        def is_public(path: FieldPath, value: Any) -> bool:
            others = [dig(values, *path) for values in self.values]
            concealed = any(isinstance(other, Confidential | Unknown) for other in others)
            return isinstance(value, bool | None) or (not concealed and any(same(other, value) for other in others))

        return {path: leaf_text(value) for path, value in leaves(self.deployed.values) if not is_public(path, value)}

    @cached_property
    def is_complete(self) -> bool:
        """Whether no secret can have reached the objects.

        Helm does not store subcharts, so only the files of an upgrade can show that none of them calls `lookup`.
        """
        release = self.release
        inherits = release.masked is not None or (release.preserves_values and self.deployed.revision > 1)
        looks_up = any("lookup" in text for text in self.deployed.templates.values()) or any(
            re.search(rb"\blookup\s", content) for content in self.upgrade_files
        )
        return self.upgrade is not None and not (self.secrets or inherits or looks_up)

    def masked(self, stored: Rendering) -> Rendering:
        if self.is_complete:
            return stored
        known = KnownSecrets(self.secrets.values())
        objects = tuple(self._masked(rendered, known) for rendered in stored.objects)
        # With no upgrade, what a suspended release does not explain is more likely an old value than a secret.
        learned = () if self.release.is_suspended and not self.release.secret_sources else self.secrets.values()
        return replace(stored, objects=objects, secret_inputs=frozenset(learned))

    def _masked(self, rendered: RenderedObject, known: KnownSecrets) -> RenderedObject:
        upgraded = self.upgrade and self.upgrade.find(rendered.id)
        real, shown = twin_pair(upgraded) if upgraded else ({}, {})

        def mask(path: FieldPath, leaf: Any) -> Any:
            if isinstance(leaf, bool | None) or path in (("apiVersion",), ("kind",)):
                return leaf
            if same(dig(real, *path), leaf):
                # The upgrade has the same text here, so its twin tells whether that is secret.
                return leaf if same(dig(shown, *path), leaf) else self._explained(leaf, known)
            if path in IDENTITY_PATHS:
                return leaf if self._is_spelled(leaf) or not self.secrets else HIDDEN
            if (not isinstance(leaf, str) or path[-1] in SELDOM_SECRET) and not self._has_secret_numbers:
                return known.hide_copy(leaf)
            return self._explained(leaf, known)

        twin = map_leaves(rendered.content, mask)
        return replace(rendered, masked=None if twin == rendered.content else twin)

    def _explained(self, leaf: Any, known: KnownSecrets) -> Any:
        """Hide each line with a word that no public text has, since that word may have been made from a secret."""
        text = leaf_text(leaf)
        lines = [line if self._is_spelled(line) else HIDDEN for line in text.split("\n")]
        shown = "\n".join(map(known.hide_copy, lines)) if known else "\n".join(lines)
        return leaf if shown == text else shown

    def _is_spelled(self, text: Any) -> bool:
        return self._words.issuperset(_WORD.findall(str(text)))

    @cached_property
    def _has_secret_numbers(self) -> bool:
        return any(text.isdecimal() for text in self.secrets.values())

    @cached_property
    def _words(self) -> frozenset[str]:
        """Every word of the public texts that the release may have been made from."""
        deployed, release = self.deployed, HelmRelease(self.release.masked or self.release.manifest)
        # preserveValues mixes earlier values into the chart's defaults.
        defaults = {} if self.release.preserves_values and deployed.revision > 1 else deployed.default_values
        given = [value for path, value in leaves(deployed.values) if path not in self.secrets]
        twins = [twin_pair(rendered)[1] for rendered in self.upgrade.objects] if self.upgrade else []
        named = [release.release_name, release.release_namespace, owner_labels(release.id), deployed.revision]
        from_spec = [release.spec.get(field) for field in ("postRenderers", "commonMetadata")]
        texts = [
            *(_GIVEN_WORDS, deployed.chart_name, deployed.chart_version, deployed.app_version),
            *(*deployed.templates.values(), *deployed.files.values()),
            *(content.decode(errors="replace") for content in self.upgrade_files),
            *_texts([defaults, given, twins, named, from_spec]),
        ]
        return frozenset(word for text in texts for word in _WORD.findall(text))


def _texts(value: Any) -> Iterable[str]:
    return (text for path, leaf in leaves(value) for text in (*map(str, path[-1:]), leaf_text(leaf)))
