"""Finding the CRD of a kind in a chart that the change does not touch, without looking into every chart of a fleet.

The search works on its own copy of what is declared, so nothing that it renders or fails to get reaches the report.
"""

import contextlib
import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from kubectl_fluxdiff.adapters import caches
from kubectl_fluxdiff.engine.input_text import InputText, Wanted
from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.engine.producer import Applied
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.model.objects import CRD, HELM_RELEASE, Kind, defined_kind
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver
from kubectl_fluxdiff.sources.trees import content_of
from kubectl_fluxdiff.support.documents import Json, text_at, to_bytes, to_text
from kubectl_fluxdiff.support.errors import FluxdiffError

T = TypeVar("T")

MOST_CANDIDATES = 6
"""How many owners are built, and how many charts are looked into, for one kind."""
_COMMON_WORDS = frozenset({"io", "com", "org", "dev", "net", "sh", "k8s", "x-k8s", "networking", "storage", "config"})
# The charts of these groups do not have a word of the group in their names.
_ALIASES = {
    "monitoring.coreos.com": ("prometheus",),
    "postgresql.cnpg.io": ("cloudnative-pg",),
    "gateway.networking.k8s.io": ("gateway-api", "envoy", "traefik"),
    "gateway.envoyproxy.io": ("envoy",),
    "externaldns.k8s.io": ("external-dns",),
    "bitnami.com": ("sealed-secrets",),
    "elbv2.k8s.aws": ("load-balancer-controller",),
    "autoscaling.k8s.io": ("vpa", "vertical-pod-autoscaler"),
    "upgrade.cattle.io": ("system-upgrade",),
    "nfd.k8s-sigs.io": ("node-feature-discovery",),
    "k8s.cni.cncf.io": ("multus",),
}


class ChartSearch:
    def __init__(self, merge: Snapshot, setup: RunSetup) -> None:
        self._merge = merge
        self._setup = setup
        self._unbuilt = {
            id: evaluation
            for id, evaluation in merge.evaluations.items()
            if evaluation.recipe and not (evaluation.rendering or evaluation.owner.cluster or id.type == HELM_RELEASE)
        }
        for evaluation in merge.evaluations.values():
            if isinstance(evaluation.owner, HelmRelease):
                for group in {defined_kind(r.content).group for r in evaluation.objects if r.id.type == CRD}:
                    _remember(group, evaluation.owner)

    def crd(self, cluster: str | None, kind: Kind) -> Json | None:
        setup = self._setup
        if not (setup.on_demand or HELM_RELEASE in setup.producers):
            return None
        words = [*_remembered(kind.group), *self._local_charts(kind), *_words_of(kind.group)]
        parents = (e for e in self._unbuilt.values() if _text(e).may_hold_kind(HELM_RELEASE))
        self._build(_likeliest(parents, words, lambda e: " ".join((e.id.name, *_text(e).paths))))
        for release in _likeliest(self._releases(cluster), words, lambda r: f"{r.id.name} {_chart_name(r)}"):
            with contextlib.suppress(FluxdiffError):
                if crd := self._installed_by(release, kind):
                    _remember(kind.group, release)
                    return crd
        return None

    def _releases(self, cluster: str | None) -> Iterator[HelmRelease]:
        """The releases that the review has not rendered, or tried to."""
        declarations = self._world.declarations
        for id in sorted(declarations.of_kind(HELM_RELEASE)):
            declared, evaluation = declarations.get(id), self._merge.evaluations.get(id)
            if declared and not (declared.skip_reason or (evaluation and evaluation.rendering)):
                release = HelmRelease(declared.content, declared.masked)
                if release.cluster == cluster:
                    yield release

    def _installed_by(self, release: HelmRelease, kind: Kind) -> Json | None:
        setup, wanted = self._setup, Wanted()
        wanted.add(id for id in release.dependencies if not self._world.declarations.get(id))
        self._build([e for e in self._unbuilt.values() if _text(e).may_hold(wanted)][:MOST_CANDIDATES])
        fallbacks = {**dict.fromkeys(self._merge.given_sources, setup.checkout.root), **setup.fallback_sources}
        locations = Locations(setup.local_sources, fallbacks=fallbacks)
        objects = RecordedInputs(self._world, Reads())
        sources = SourceResolver(setup.checkout, setup.store, objects, locations, flux=lambda: self._merge.flux)
        producer = setup.on_demand.producer() if setup.on_demand else setup.producers[HELM_RELEASE]
        inputs = RecordedInputs(self._world, Reads(), release.id, sources)
        rendering = producer.prepare(release, inputs, Applied(is_itself=True)).render_definition(kind)
        learn_from(rendering, setup.secrets)
        # A message about a field repeats parts of its schema, so a CRD that holds a secret is of no use.
        return next((r.content for r in rendering.objects if _defines(r, kind) and r.masked in (None, r.content)), None)

    def _build(self, owners: list[Evaluation]) -> None:
        for evaluation in owners:
            assert evaluation.recipe is not None
            del self._unbuilt[evaluation.id]
            rendering = evaluation.recipe.render()
            learn_from(rendering, self._setup.secrets)
            self._world.declarations.replace(evaluation.id, replace(evaluation, rendering=rendering).placed)

    @cached_property
    def _world(self) -> World:
        world = World(None, self._setup.secrets)
        for evaluation in self._merge.evaluations.values():
            if not evaluation.owner.cluster:
                world.declarations.replace(evaluation.id, evaluation.placed)
        return world

    def _local_charts(self, kind: Kind) -> Iterator[str]:
        return (name for name, text in self._local_texts if text.may_define(kind))

    @cached_property
    def _local_texts(self) -> list[tuple[str, InputText]]:
        tree = self._setup.files(None)
        return [
            (posixpath.basename(folder), InputText(tuple(content_of(tree, file) or b"" for file in tree.walk(folder))))
            for folder in map(posixpath.dirname, tree.find("Chart.yaml"))
            if folder
        ]


def _likeliest(candidates: Iterable[T], words: list[str], name_of: Callable[[T], str]) -> list[T]:
    """Those whose names hold the earliest of `words` come first. The others count only where all are few."""

    def rank(candidate: T) -> tuple[int, int]:
        name = name_of(candidate).lower()
        return next((index for index, word in enumerate(words) if word.lower() in name), len(words)), len(name)

    ranked = sorted(candidates, key=rank)
    return [it for it in ranked[:MOST_CANDIDATES] if len(ranked) <= MOST_CANDIDATES or rank(it)[0] < len(words)]


def _words_of(group: str) -> list[str]:
    """The product is named at the end of a group, as in `acme.cert-manager.io`."""
    return [*_ALIASES.get(group, ()), *(w for w in reversed(group.split(".")) if w not in _COMMON_WORDS and w[2:])]


def _text(evaluation: Evaluation) -> InputText:
    assert evaluation.recipe is not None
    return evaluation.recipe.input_text


def _defines(rendered: RenderedObject, kind: Kind) -> bool:
    return rendered.id.type == CRD and not rendered.skip_reason and defined_kind(rendered.content) == kind


def _chart_name(release: HelmRelease) -> str:
    return posixpath.basename(text_at(release.spec, "chart", "spec", "chart")) or release.chart_source.name


def _remembered(group: str) -> list[str]:
    return to_text(caches.read(caches.entry(group, "releases", "crds")) or b"").split()


def _remember(group: str, release: HelmRelease) -> None:
    """Keep the name of a release that installs a group, so that the next search begins there."""
    names = list(dict.fromkeys([release.shown_id.name, *_remembered(group)]))[:MOST_CANDIDATES]
    caches.write(caches.entry(group, "releases", "crds"), to_bytes(" ".join(names)))
