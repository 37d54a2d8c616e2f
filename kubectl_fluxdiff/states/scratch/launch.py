"""Whether a run has a scratch cluster. It is started once, when the first of the run's clusters needs it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.model.builtin_kinds import KUBE_VERSION, Release
from kubectl_fluxdiff.model.checks import ScratchCluster as Mode
from kubectl_fluxdiff.model.flux_releases import name_of
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import Judge
from kubectl_fluxdiff.support.concurrency import Once, warm_up
from kubectl_fluxdiff.support.errors import ApiError, ClusterError, FluxdiffError, ProgramError

if TYPE_CHECKING:
    from kubectl_fluxdiff.states.scratch.cluster import ScratchCluster, Trial, Verdict


class Scratch:
    def __init__(self, mode: Mode, runtime: Runtime, kube_versions: Iterable[str | None]) -> None:
        """`kube_versions` has an entry for each cluster. The server emulates the newest, which accepts the most."""
        missing = [] if mode == "never" else _missing_programs()
        if missing and mode == "always":
            raise FluxdiffError(
                f"--scratch-cluster always needs {' and '.join(missing)} on PATH or in KUBEBUILDER_ASSETS; "
                "`setup-envtest use` installs both programs"
            )
        self.is_available = mode != "never" and not missing
        self.is_required = mode == "always"
        self.release: Release | None = None
        """The version of Kubernetes that has judged some object, if any has."""
        releases = [KUBE_VERSION.fullmatch(version or "") for version in kube_versions]
        self.wanted = sorted({(int(found[1]), int(found[2])) for found in releases if found})
        self._emulated = self.wanted[-1] if self.wanted and all(releases) else None
        self._runtime = runtime
        self._clusters: Once[ScratchCluster] = Once()
        self._failure = ""

    def start_early(self) -> None:
        if self.is_available and None not in self._clusters:
            warm_up(self._cluster)

    def judge(self, trials: Sequence["Trial"]) -> list["Verdict | None"]:
        """See `ScratchCluster.judge`."""
        if trials and not self._failure:
            try:
                verdicts = self._cluster().judge(trials)
            except (ProgramError, ClusterError, ApiError) as error:
                if self.is_required:
                    raise ClusterError(f"the scratch cluster failed: {error.message}") from None
                self._failure = error.message
            else:
                self.release = self._cluster().release if any(verdicts) else self.release
                return verdicts
        return [None] * len(trials)

    def warnings(self) -> list[Problem]:
        message = f"the scratch cluster failed, so the built-in checks judged the change: {self._failure}"
        return [Problem("warning", message, about_run=True)] if self._failure else []

    def as_judge(self) -> Judge:
        if self.release is None:
            return Judge()
        others = (name_of(wanted) for wanted in self.wanted if wanted != self.release)
        return Judge("scratchCluster", kube_version=name_of(self.release), wanted=tuple(others))

    def _cluster(self) -> "ScratchCluster":
        def start() -> "ScratchCluster":
            from kubectl_fluxdiff.adapters.scratch_server import ScratchServer

            server = ScratchServer(self._runtime, self._emulated)
            from kubectl_fluxdiff.states.scratch.cluster import ScratchCluster

            return ScratchCluster(server)

        return self._clusters.get(None, start)


def _missing_programs() -> list[str]:
    from kubectl_fluxdiff.adapters.scratch_server import PROGRAMS, find_program

    return [name for name in PROGRAMS if not find_program(name)]
