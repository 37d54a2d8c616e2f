"""Remembering each release's rendering, since every new CRD that the run finds makes it be prepared again."""

from collections.abc import Set
from dataclasses import replace

from kubectl_fluxdiff.kinds.helm.capabilities import asked_apis
from kubectl_fluxdiff.kinds.helm.decision import Decision
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.release import ReleaseError, ReleaseRenderer
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.support.documents import to_bytes
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError


class RememberingRenderer:
    def __init__(self, renderer: ReleaseRenderer) -> None:
        self.files = renderer.files
        self.identify = renderer.identify
        self._renderer = renderer
        self._done: dict[ObjectId, list[tuple[object, Rendering]]] = {}

    def render(self, inputs: ReleaseInputs, decision: Decision, apis: Set[str]) -> Rendering:
        """An API counts only if the chart or its values mention its group, so other CRDs cause no new render."""
        text = b"\n".join([*self.files(inputs.chart).values(), to_bytes(repr(inputs.values))])
        groups = {group for group in {api.partition("/")[0] for api in apis} if to_bytes(group) in text}
        relevant = sorted(api for api in apis if api.partition("/")[0] in groups)
        key = (inputs, decision, relevant)
        done = self._done.setdefault(inputs.release.id, [])
        for earlier_key, rendering in done:
            if earlier_key == key:
                return rendering
        seeks_crds = not {api.partition("/")[0] for api in asked_apis(text)} <= groups
        rendering = replace(self._attempt(inputs, decision, relevant), seeks_crds=seeks_crds)
        done.append((key, rendering))
        return rendering

    def _attempt(self, inputs: ReleaseInputs, decision: Decision, apis: list[str]) -> Rendering:
        try:
            return self._renderer.render(inputs, decision, api_versions=apis)
        except ClusterError:
            raise
        except ReleaseError as error:
            return replace(Rendering.failure(error.refusal or Problem.of(error)), secret_inputs=error.secret_inputs)
        except FluxdiffError as error:
            return Rendering.failure(Problem.of(error))
