"""The Python interface of the first release, driven the way that its own commands drove it."""

import contextlib
import os
from unittest import mock

from kubectl_fluxdiff.compare.diff import Diff
from kubectl_fluxdiff.compare.helm.releases import ReleaseComparer
from kubectl_fluxdiff.compare.live.baseline import ClusterBaseline
from kubectl_fluxdiff.compare.revision_baseline import RevisionBaseline

from kubectl_fluxdiff.cli.helm_wiring import release_renderer
from kubectl_fluxdiff.cli.options import GeneralOptions, RenderingOptions, ScopeOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import Wiring


class Caller:
    def __init__(self, session, wiring):
        self.session = session
        self.wiring = wiring

    def against_base(self, name=None, *, helm=False, baseline=RevisionBaseline):
        commit = self.session.checkout.git.merge_base("main")
        head, base = self.wiring.selection(name, None), self.wiring.selection(name, None, commit)
        return head, baseline(base, head, commit[:12], exhaustive=False, helm=helm)

    def against_cluster(self, name=None):
        selection = self.wiring.selection(name, self.session.cluster)
        return selection, ClusterBaseline(self.session.cluster, selection, exhaustive=False)

    def release_renderer(self, fleet):
        return release_renderer(self.session.runtime, self.wiring.kustomize, fleet.catalog.cluster)

    def releases(self, selection, baseline):
        fleet = selection.fleet
        return ReleaseComparer(self.release_renderer(fleet), fleet, baseline.state, baseline.identify)


@contextlib.contextmanager
def calling(repo, **scope):
    """Work in this process, with the folder and the environment that `repo.run` gives the product."""
    environment = {name: str(value) for name, value in repo.env.items()}
    with mock.patch.dict(os.environ, environment, clear=True), contextlib.chdir(repo.root):
        session = Session(GeneralOptions(namespace=repo.namespace))
        try:
            yield Caller(session, Wiring(session, ScopeOptions(**scope), RenderingOptions()))
        finally:
            session.runtime.close()


def report_of(selection, baseline, releases=None):
    return Diff(selection.fleet, baseline.selected(), baseline, releases).report(selection.context_problems())


def actions(entries):
    """Of outcomes or of a report's objects, leaving out what is unchanged."""
    return {f"{entry.id.kind}/{entry.id.name}": entry.action for entry in entries if entry.action != "unchanged"}


def objects_in(report):
    return [entry for section in report.kustomizations for entry in section.objects]


class Wrapped:
    """A baseline of the caller's own."""

    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        return getattr(self._inner, name)
