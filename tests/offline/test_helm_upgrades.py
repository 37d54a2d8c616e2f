"""The renderer itself, for an upgrade from the base's release."""

import pytest

from kubectl_fluxdiff.adapters.helm import Helm
from kubectl_fluxdiff.adapters.kustomize import Kustomize, PluginFlags
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.kinds.helm.capabilities import offline_capabilities
from kubectl_fluxdiff.kinds.helm.charts import Chart, LocalChart
from kubectl_fluxdiff.kinds.helm.decision import decide_from_base
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.helm.release import ReleaseRenderer
from kubectl_fluxdiff.kinds.helm.values import Confidential
from kubectl_fluxdiff.model.rendering import Part
from kubectl_fluxdiff.sources.trees import FolderTree
from scripts.testbed.manifests import config_map, custom_resource_definition
from tests.support.charts import helm_release, settings, write_chart


@pytest.fixture
def render():
    runtime = Runtime(120)
    renderer = ReleaseRenderer(Helm(runtime), Kustomize(runtime, PluginFlags()), lambda _: offline_capabilities())
    yield lambda new, base, **options: renderer.render(new, decide_from_base(new, base, renderer.identify), **options)
    runtime.close()


def side(repo, folder, values, **spec):
    chart = Chart(LocalChart(FolderTree(folder, repo.root), ""), follows_revision=False)
    return ReleaseInputs(HelmRelease(helm_release(repo, **spec)), chart, values)


def test_each_part_is_told_apart_and_follows_the_action(repo, render):
    hooks = [config_map(event, annotations={"helm.sh/hook": event}) for event in ("pre-install", "pre-upgrade")]
    chart = write_chart(repo, config_map("plain"), *hooks)
    repo.write("charts/web/crds/a.yaml", custom_resource_definition("Widget", "example.test"))
    spec = {"targetNamespace": "shop", "install": {"createNamespace": True}}
    new, base = side(repo, chart, {"a": 2}, **spec), side(repo, chart, {"a": 1}, **spec)

    installed, upgraded = ({r.id.name: r.part for r in render(new, old).objects} for old in (None, base))

    always = {"plain": Part.MANIFEST, "widgets.example.test": Part.CRD}
    assert installed == always | {"shop": Part.NAMESPACE, "pre-install": Part.HOOK}
    assert upgraded == always | {"pre-upgrade": Part.HOOK}


def test_the_bases_chart_is_used_while_the_version_stays(repo, render):
    old = write_chart(repo, settings(old=".Values.a"), folder="old")
    new = write_chart(repo, settings(new=".Values.a"), folder="new")

    (rendered,) = render(side(repo, new, {"a": "2"}), side(repo, old, {"a": "1"})).objects

    assert rendered.content["data"] == {"old": "2"}


def test_a_preserved_secret_stays_secret_and_the_old_defaults_stay(repo, render):
    template = settings(token=".Values.token", size=".Values.size")
    old = write_chart(repo, template, values={"size": "small"}, folder="old")
    new = write_chart(repo, template, values={"size": "large"}, folder="new", version="2.0.0")
    base = side(repo, old, {"token": Confidential("canary-token")})

    rendering = render(side(repo, new, {}, upgrade={"preserveValues": True}), base)

    assert rendering.objects[0].masked["data"] == {"token": "***", "size": "small"}
    assert rendering.secret_inputs == {"canary-token"}


def test_a_very_large_secret_number_is_hidden(repo, render):
    chart = write_chart(repo, settings(id=".Values.id"))

    (rendered,) = render(side(repo, chart, {"id": Confidential(2**60)}), None).objects

    assert rendered.masked["data"] == {"id": "***"}


@pytest.mark.parametrize(("password", "upgrade"), [('""', "true"), ('lookup "v1" "Secret" "a" "b" | len', "false")])
def test_with_no_cluster_a_chart_that_looks_things_up_is_not_told_of_the_upgrade(repo, render, password, upgrade):
    chart = write_chart(repo, settings(upgrade=".Release.IsUpgrade", password=password))

    (rendered,) = render(side(repo, chart, {"a": 2}), side(repo, chart, {"a": 1})).objects

    assert rendered.content["data"]["upgrade"] == upgrade
