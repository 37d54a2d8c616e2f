"""Finding the steps of a build that set a field, with the real kustomize."""

import pytest

from kubectl_fluxdiff.adapters.kustomize import Kustomize, PluginFlags
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.substitute import Variables
from kubectl_fluxdiff.kinds.kustomization.tracing.history import History, MarkedBuild
from kubectl_fluxdiff.kinds.kustomization.tracing.steps import build_steps
from kubectl_fluxdiff.kustomize.build import Builder
from kubectl_fluxdiff.kustomize.plan import make_plan
from kubectl_fluxdiff.model.field_report import NoValue
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sources.trees import FolderTree
from kubectl_fluxdiff.trace.field_path import parse, value_at
from scripts.testbed.manifests import config_map, deployment, manifest, overlay
from tests.support.charts import ChartServer

IMAGE = "spec.template.spec.containers[app].image"
COMPONENT = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}


@pytest.fixture
def kustomize():
    runtime = Runtime(180)
    yield Kustomize(runtime, PluginFlags())
    runtime.close()


@pytest.fixture
def steps(repo, kustomize):
    """Each step as its file or field of the spec, the text of its line, and the value after it."""
    repo.write("base/web.yaml", deployment("db"), deployment("web"))
    repo.write("base/kustomization.yaml", overlay("web.yaml"))

    def find(path, obj=None, **spec):
        plan = make_plan(FolderTree(repo.root, repo.root), "apps", spec, (), kustomize)
        id = ObjectId.of(obj or deployment("web"))
        build = MarkedBuild(Builder(kustomize), plan, Kustomization(repo.kustomization(**spec)), id.kind)
        found = build_steps(History.of(build, id, Variables()), parse(path))
        return [(s.position.file or s.position.field, text(s.position), value_at(s.state, parse(path))) for s in found]

    def text(place):
        return repo.read(place.file).splitlines()[place.line - 1].strip() if place.file and place.line else place.line

    return find


def scaled(replicas, name="web"):
    return manifest("apps/v1", "Deployment", name, spec={"replicas": replicas})


def json_patch(op, path, value="null", **target):
    return {"target": {"kind": "Deployment", **target}, "patch": f"- op: {op}\n  path: {path}\n  value: {value}\n"}


def test_steps_come_in_the_order_of_the_build_and_not_of_the_file(repo, steps):
    repo.write("big/kustomization.yaml", COMPONENT | {"patches": [{"path": "big.yaml"}]})
    repo.write("big/big.yaml", scaled(2))
    repo.write("apps/old.yaml", scaled(9, "db"), scaled(3))
    repo.write("apps/ops.yaml", "- op: replace\n  path: /spec/replicas\n  value: 5\n")
    fields = {
        "replicas": [{"name": "db", "count": 8}, {"name": "web", "count": 6}],
        "patchesJson6902": [{"path": "ops.yaml", "target": {"kind": "Deployment", "version": "v1", "name": "web"}}],
        "patchesStrategicMerge": ["old.yaml"],
    }
    repo.write("apps/kustomization.yaml", overlay("../base", **fields, components=["../big"]))

    assert steps("spec.replicas", patches=[json_patch("replace", "/spec/replicas", 4)]) == [
        ("base/web.yaml", "replicas: 1", 1),
        ("big/big.yaml", "replicas: 2", 2),
        ("apps/old.yaml", "replicas: 3", 3),
        (("spec", "patches", 0, "patch"), 3, 4),
        ("apps/ops.yaml", "value: 5", 5),
        ("apps/kustomization.yaml", "count: 6", 6),
    ]


def test_a_patch_that_repeats_the_value_is_a_step(repo, steps):
    repo.write("apps/same.yaml", scaled(1))
    repo.write("apps/kustomization.yaml", overlay("../base", patches=[{"path": "same.yaml"}]))

    assert [file for file, _, _ in steps("spec.replicas")] == ["base/web.yaml", "apps/same.yaml"]


def test_a_patch_whose_selector_misses_is_no_step(repo, steps):
    patch = json_patch("replace", "/spec/replicas", 1, labelSelector="tier=gold")
    repo.write("apps/kustomization.yaml", overlay("../base", patches=[patch]))

    assert len(steps("spec.replicas")) == 1


def test_a_removal_is_a_step(repo, steps):
    repo.write("apps/auto.yaml", scaled(None))
    repo.write("apps/kustomization.yaml", overlay("../base", patches=[{"path": "auto.yaml"}]))

    assert steps("spec.replicas")[-1] == ("apps/auto.yaml", "replicas: null", NoValue.UNSET)


def test_a_container_is_followed_when_another_is_put_before_it(repo, steps):
    patches = [
        json_patch("add", "/spec/template/spec/containers/0", "{name: proxy, image: 'proxy:1'}"),
        json_patch("replace", "/spec/template/spec/containers/0/image", "proxy:2"),
        json_patch("replace", "/spec/template/spec/containers/1/image", "other:1"),
    ]
    images = [{"name": "proxy", "newTag": "3"}, {"name": "other", "newTag": "v2"}]
    repo.write("apps/kustomization.yaml", overlay("../base", patches=patches, images=images))

    assert [value for _, _, value in steps(IMAGE)] == ["example.test/app:1", "other:1", "other:v2"]


def test_an_image_entry_that_the_spec_overrides_in_part(repo, steps):
    repo.write("apps/kustomization.yaml", overlay("../base", images=[{"name": "example.test/app", "newName": "own"}]))

    assert steps(IMAGE, images=[{"name": "example.test/app", "newTag": "v2"}])[1:] == [
        ("apps/kustomization.yaml", "newName: own", NoValue.UNSET),
        (("spec", "images", 0, "newTag"), None, "own:v2"),
    ]


def test_one_base_under_two_overlays(repo, steps):
    for name, count in (("blue", 2), ("green", 3)):
        replicas = [{"name": "web", "count": count}]
        repo.write(f"{name}/kustomization.yaml", overlay("../base", namePrefix=f"{name}-", replicas=replicas))
    repo.write(
        "apps/kustomization.yaml", overlay("../blue", "../green", patches=[json_patch("add", "/spec/replicas", 4)])
    )

    assert [value for _, _, value in steps("spec.replicas", deployment("green-web"))] == [1, 3, 4]


def test_an_object_is_followed_past_a_new_name_and_new_annotations(repo, steps):
    patches = [
        json_patch("add", "/metadata/annotations", "{a: b}"),
        json_patch("replace", "/spec/replicas", 2, name="web"),
        json_patch("replace", "/metadata/name", "shop", name="web"),
    ]
    repo.write("apps/kustomization.yaml", overlay("../base", patches=patches))

    assert [value for _, _, value in steps("spec.replicas", deployment("shop"))] == [1, 2]


def test_generators_are_traced_into_their_files(repo, steps):
    repo.write("base/a.env", "other=1\nmode=base\n")
    repo.write("base/kustomization.yaml", overlay(configMapGenerator=[{"name": "conf", "envs": ["a.env"]}]))
    merged = {"name": "conf", "behavior": "merge", "literals": ["more=2", "mode=prod"]}
    repo.write("apps/kustomization.yaml", overlay("../base", configMapGenerator=[merged]))

    assert steps("data.mode", config_map("conf-2456789bcd")) == [
        ("base/a.env", "mode=base", "base"),
        ("apps/kustomization.yaml", "- mode=prod", "prod"),
    ]


def test_replacements_and_transformers_are_found_by_their_effect(repo, steps):
    repo.write("apps/conf.yaml", config_map("conf", data={"size": "5"}))
    target = {"select": {"name": "web"}, "fieldPaths": ["spec.replicas"]}
    replacement = {"source": {"kind": "ConfigMap", "fieldPath": "data.size"}, "targets": [target]}
    counter = {"replica": {"name": "web", "count": 6}, "fieldSpecs": [{"kind": "Deployment", "path": "spec/replicas"}]}
    repo.write("apps/count.yaml", manifest("builtin", "ReplicaCountTransformer", "count", **counter))
    fields = {"replacements": [replacement], "transformers": ["count.yaml"]}
    repo.write("apps/kustomization.yaml", overlay("../base", "conf.yaml", **fields))

    assert steps("spec.replicas")[1:] == [
        ("apps/kustomization.yaml", "- source:", 5),
        ("apps/count.yaml", "apiVersion: builtin", 6),
    ]


def test_a_label_is_traced_to_its_pair(repo, steps):
    repo.write("apps/kustomization.yaml", overlay("../base", labels=[{"pairs": {"a": "b", "team": "shop"}}]))

    assert steps("metadata.labels.team") == [("apps/kustomization.yaml", "team: shop", "shop")]


def test_a_generated_name_is_a_step_in_whatever_refers_to_it(repo, steps):
    web = deployment("web")
    web["spec"]["template"]["spec"]["volumes"] = [{"name": "conf", "configMap": {"name": "conf"}}]
    repo.write("base/web.yaml", web)
    repo.write("apps/kustomization.yaml", overlay("../base", configMapGenerator=[{"name": "conf"}], namePrefix="a-"))

    found = steps("spec.template.spec.volumes[conf].configMap.name", deployment("a-web"))

    assert [(file, value[:7]) for file, _, value in found] == [
        ("base/web.yaml", "conf"),
        ("apps/kustomization.yaml", "a-conf-"),
    ]


def test_an_object_of_a_generator_plugin_is_traced_to_its_configuration(repo, steps):
    repo.write("apps/make.yaml", manifest("builtin", "ConfigMapGenerator", "conf", literals=["a=b"]))
    repo.write("apps/kustomization.yaml", overlay("../base", generators=["make.yaml"]))

    assert steps("data.a", config_map("conf-2456789bcd")) == [("apps/make.yaml", "apiVersion: builtin", "b")]


def test_a_remote_manifest_is_one_step(repo, steps):
    with ChartServer(repo.folder / "served") as server:
        repo.write("../served/web.yaml", deployment("db"), deployment("web", replicas=2))
        replicas = [{"name": "web", "count": 3}]
        repo.write("apps/kustomization.yaml", overlay(f"{server.url}/web.yaml", replicas=replicas))

        found = steps("spec.replicas")

    assert found == [(f"{server.url}/web.yaml", None, 2), ("apps/kustomization.yaml", "count: 3", 3)]


def test_marking_keeps_types_and_aliases(repo, steps):
    text = "metadata: {name: conf, annotations: &a {day: '2020-01-01', flag: 'on'}}\ndata: *a\n"
    repo.write(
        "apps/conf.yaml", f"\ufeff---\n# nothing\n---\napiVersion: v1\nkind: ConfigMap\n{text}".replace("\n", "\r\n")
    )

    assert steps("data", config_map("conf")) == [("apps/conf.yaml", "data: *a", {"day": "2020-01-01", "flag": "on"})]


def test_patches_of_other_objects_and_other_fields_cost_no_build(repo, steps, kustomize):
    others = [json_patch("add", "/spec/replicas", n, name="db") for n in range(30)]
    others += [json_patch("add", "/spec/minReadySeconds", n) for n in range(30)]
    own = json_patch("add", "/spec/replicas", 7)
    repo.write("apps/kustomization.yaml", overlay("../base", patches=[*others, own, *others]))

    assert [value for _, _, value in steps("spec.replicas")] == [1, 7]
    assert kustomize.builds == 3
