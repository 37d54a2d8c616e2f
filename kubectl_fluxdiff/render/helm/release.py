"""Rendering a release several times over, to learn which fields are secret, unknown or random."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.adapters.helm import Capabilities, Helm, HelmError, Occasion
from kubectl_fluxdiff.adapters.kustomize import Kustomize
from kubectl_fluxdiff.documents import Json, leaves, mapping_at, merge_maps
from kubectl_fluxdiff.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import owner_labels
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Cause, Rendering, Unknown, as_written
from kubectl_fluxdiff.render.helm.charts import Chart, chart_files, with_version
from kubectl_fluxdiff.render.helm.manifest import hook_events, post_render, read_manifest
from kubectl_fluxdiff.render.helm.values import resolved, secret_texts
from kubectl_fluxdiff.render.helm.variants import Variants, paired
from kubectl_fluxdiff.render.labels import with_metadata
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.text import KnownSecrets, elide_quoted_input
from kubectl_fluxdiff.sanitizer.twins import hidden_values

_TEMPLATE_LINE = re.compile(r"[\w./-]+/templates/[\w./-]+\.(?:ya?ml|tpl|txt)(?::\d+)?")


@dataclass(frozen=True)
class ReleaseInputs:
    release: HelmRelease
    chart: Chart
    values: Json
    unread: Mapping[str, Unknown | None] = field(default_factory=dict)
    """Why values are missing altogether, each reason with what the checkout has in their place."""


class ReleaseRenderer:
    def __init__(self, helm: Helm, kustomize: Kustomize, capabilities: Callable[[], Capabilities | None]) -> None:
        self._helm = helm
        self._kustomize = kustomize
        self._capabilities = capabilities

    def files(self, chart: Chart) -> dict[str, bytes]:
        return chart_files(chart, self._helm)

    def render(
        self, inputs: ReleaseInputs, *, upgrade: bool = False, hooks: bool = False, version: str | None = None
    ) -> Rendering:
        """`version` replaces the chart's own."""
        release, values = inputs.release, inputs.values
        files = with_version(self.files(inputs.chart), version) if version else self.files(inputs.chart)
        occasion = Occasion(release.release_name, release.release_namespace, self._capabilities(), upgrade, hooks)
        hidden, copied = secret_texts(values), _hidden_in_spec(release)
        known = KnownSecrets(hidden | copied)
        causes = {leaf.cause for _, leaf in leaves(values) if isinstance(leaf, Unknown)}

        def attempt(*, hide: bool = False, vary: bool = False, later: bool = False) -> list[Json] | FluxdiffError:
            text = yamlio.dump(resolved(values, hide=hide, vary=vary))
            try:
                output = self._helm.template(files, text, occasion, later=later)
                return post_render(read_manifest(output), as_written(release.spec), self._kustomize)
            except ProgramError:
                raise
            except FluxdiffError as error:
                return error

        real = attempt()
        twins = attempt(hide=True) if hidden else real
        if isinstance(real, FluxdiffError):
            message = known.hide_in_message(elide_quoted_input(_public_words(real, twins)))
            doubts = [*inputs.unread, *["some of its values are encrypted or use unknown variables"] * bool(causes)]
            raise HelmError(message + f" (perhaps because {'; '.join(doubts)})" * bool(doubts))
        repeats = attempt(later=True)
        varied = attempt(vary=True) if causes else real
        others = (paired(real, result if isinstance(result, list) else []) for result in (repeats, varied, twins))
        cause = Cause.ENCRYPTED if Cause.ENCRYPTED in causes else Cause.VARIABLE
        metadata, shown = _metadata(release), _metadata(HelmRelease(release.masked)) if release.masked else None
        in_twin = KnownSecrets(copied)
        objects = tuple(
            with_metadata(Variants(manifest, *variants).marked(cause, in_twin, known), metadata, shown)
            for manifest, *variants in zip(real, *others, strict=True)
        )
        unsure = inputs.unread or any(r.skip_reason and not hook_events(r.content) for r in objects)
        return Rendering(
            objects,
            tuple(Problem.warning(f"{release.id} was rendered without some values: {why}") for why in inputs.unread),
            gap="the release could not be rendered in full" if unsure else None,
            secret_inputs=frozenset(hidden | copied),
        )


def _public_words(error: FluxdiffError, twin: list[Json] | FluxdiffError) -> str:
    """A chart may quote a secret in any disguise, so a word is shown only if stand-ins bring it about too."""
    public = set(twin.message.split()) if isinstance(twin, FluxdiffError) else set()
    words = [word if word in public else HIDDEN for word in error.message.split()]
    if 2 * words.count(HIDDEN) <= len(words):
        return " ".join(words)
    place = _TEMPLATE_LINE.search(error.message)
    return f"{place[0] if place else 'the chart'} fails on a secret value, so helm's message is hidden"


def _metadata(release: HelmRelease) -> Json:
    common: Json = as_written(mapping_at(release.spec, "commonMetadata"))
    return merge_maps(common, {"labels": owner_labels(release.id)})


def _hidden_in_spec(release: HelmRelease) -> set[str]:
    """Secrets that reach the objects other than as values, such as through a post-renderer's patch."""
    if release.masked is None:
        return set()
    real, twin = (merge_maps(manifest, {"spec": {"values": None}}) for manifest in (release.manifest, release.masked))
    return set(hidden_values(real, twin, whole=False))
