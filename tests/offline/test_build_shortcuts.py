"""Every shortcut of the builder gives the bytes, or the failure, of one plain run of the real kustomize."""

import json
import os
import random
import re

import pytest

from kubectl_fluxdiff.adapters.kustomize import BuildError, Kustomize, PluginFlags
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.kustomize.build import Builder
from kubectl_fluxdiff.kustomize.plan import make_plan
from kubectl_fluxdiff.model.builtin_kinds import builtin_kinds
from kubectl_fluxdiff.sources.trees import FolderTree
from tests.support.kustomize_trees import RBAC, RandomTree, json_patch, manifest, merge_patch

SEEDS = range(int(os.environ.get("SHORTCUT_SEEDS", 12)))
SMALL_PARTS = 3


class Bench:
    """A tree on disk, built plainly and with shortcuts. `kustomize.builds` counts the processes of the latter."""

    def __init__(self, root, runtime):
        self.root = root
        self.tree = RandomTree(root, random.Random(0), 0, 1)
        self.write = self.tree.write
        self.kustomize = Kustomize(runtime, PluginFlags())
        self.builder = Builder(self.kustomize, part_weight=SMALL_PARTS)
        self._plain = Kustomize(runtime, PluginFlags())

    def plan(self, folder):
        return make_plan(FolderTree(self.root, self.root), folder, {}, (), self.kustomize)

    def assert_same(self, *folders):
        """Returns what the last folder builds to."""
        plans = [self.plan(folder) for folder in folders]
        if len(plans) > 1:
            self.builder.prefetch([(plan, False) for plan in plans], 100 * len(plans))
        for plan in plans:
            expected = outcome(lambda plan=plan: self._plain.build(plan.files, plan.folder).decode())
            assert outcome(lambda plan=plan: "---\n".join(self.builder.build(plan, plan.files))) == expected
        return expected

    def application(self, name, *objects, **steps):
        """Padded, so that no part holds objects of two applications."""
        padding = [manifest("example.test/v1", "Padding", f"{name}-{number}") for number in range(2 * SMALL_PARTS)]
        self.write(f"{name}/all.yaml", *objects, *padding)
        self.write(f"{name}/kustomization.yaml", {"resources": ["all.yaml"], **steps})


def outcome(build):
    try:
        return build()
    except BuildError as error:
        # Kustomize names its folder, and at times a memory address.
        return "failed: " + re.sub(r"fluxdiff-\S*?/source|0x[0-9a-f]+", "", error.message)


@pytest.fixture
def bench(tmp_path):
    runtime = Runtime(600)
    yield Bench(tmp_path, runtime)
    runtime.close()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_tree_comes_out_of_parts_as_it_does_whole(bench, seed):
    RandomTree(bench.root, random.Random(seed), 6, (8, 30)[seed % 2]).write_top()
    bench.assert_same("top")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_folders_come_out_of_one_process_as_they_do_alone(bench, seed):
    bench.builder = Builder(bench.kustomize)
    bench.assert_same(*RandomTree(bench.root, random.Random(seed), 5, (2, 6)[seed % 2]).folders)


def reader(name):
    container = {"name": "app", "envFrom": [{"configMapRef": {"name": name}}]}
    return manifest("apps/v1", "Deployment", "web", spec={"template": {"spec": {"containers": [container]}}})


def binding(subject):
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"}
    return manifest(f"{RBAC}/v1", "ClusterRoleBinding", "view", roleRef=role, subjects=[subject])


ACCOUNT = manifest("v1", "ServiceAccount", "robot")
SETTINGS = manifest("v1", "ConfigMap", "settings")
LOCAL = SETTINGS | {"metadata": {"name": "settings", "annotations": {"config.kubernetes.io/local-config": "true"}}}
RENAME = json_patch("ConfigMap", "replace", "/metadata/name", "renamed")
# The objects and steps of one application, the objects of another, and what a build of both must then hold.
MEETINGS = {
    "a hashed name": ([], {"configMapGenerator": [{"name": "settings"}]}, [reader("settings")], " name: settings-"),
    "a prefix": ([SETTINGS], {"namePrefix": "x-"}, [reader("settings")], "    name: x-settings"),
    "a patched name": ([SETTINGS], {"patches": [RENAME]}, [reader("settings")], "    name: renamed"),
    "a namespace": ([ACCOUNT], {"namespace": "a"}, [binding({"kind": "ServiceAccount", "name": "robot"})], ": a\n"),
    "the same object": ([SETTINGS], {}, [SETTINGS], "already registered"),
    "the same object, hidden": ([LOCAL], {}, [SETTINGS], "already registered"),
}


@pytest.mark.parametrize("meeting", MEETINGS)
def test_parts_that_affect_each_other_are_built_together(bench, meeting):
    objects, steps, others, sign = MEETINGS[meeting]
    bench.application("a", *objects, **steps)
    bench.application("b", *others)
    bench.write("top/kustomization.yaml", {"resources": ["../a", "../b"]})
    assert sign in bench.assert_same("top")


@pytest.mark.parametrize("meeting", MEETINGS)
def test_builds_that_would_affect_each_other_come_out_as_they_do_alone(bench, meeting):
    objects, steps, others, _ = MEETINGS[meeting]
    bench.application("a", *objects, **steps)
    bench.application("b", *others)
    bench.builder = Builder(bench.kustomize)
    assert not bench.assert_same("a", "b").startswith("failed")


def test_an_object_that_a_patch_deletes_still_clashes_with_its_namesake(bench):
    bench.application("a", SETTINGS)
    bench.application("b", SETTINGS)
    deletion = merge_patch("v1", "ConfigMap", **{"$patch": "delete"})
    bench.write("top/kustomization.yaml", {"resources": ["../a", "../b"], "patches": [deletion]})
    assert "already registered" in bench.assert_same("top")


def test_an_edit_rebuilds_only_the_parts_around_it(bench):
    objects = [manifest("example.test/v1", "Widget", f"w{number}", spec={"size": 1}) for number in range(40)]
    bench.write("top/all.yaml", *objects)
    bench.assert_same("top")
    parts = bench.kustomize.builds
    objects[20]["spec"]["size"] = 2
    bench.write("top/all.yaml", *objects)

    bench.assert_same("top")

    assert parts >= 8
    assert 1 <= bench.kustomize.builds - parts <= 3


def test_unrelated_folders_share_one_process(bench):
    for name in "abcd":
        bench.application(name, SETTINGS, namespace=name)
    bench.builder = Builder(bench.kustomize)
    bench.assert_same(*"abcd")
    assert bench.kustomize.builds == 1


def test_a_broken_folder_does_not_fail_those_that_share_its_process(bench):
    bench.application("a", patches=[json_patch("Padding", "replace", "/no/such/field", 1)])
    bench.application("b")
    bench.builder = Builder(bench.kustomize)
    assert not bench.assert_same("a", "b").startswith("failed")


def every_built_in_kind():
    kinds = [(entry.api_version, kind.name) for kind, entries in builtin_kinds().items() for entry in entries]
    return [
        *kinds,
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        ("apiregistration.k8s.io/v1", "APIService"),
    ]


def test_the_same_kinds_get_a_namespace_without_the_built_in_schema(bench):
    objects = [manifest(*kind, f"o{number}") for number, kind in enumerate(every_built_in_kind())]
    bench.write("base/all.yaml", *(each for each in objects if each["kind"] != "Namespace"), manifest("a/v1", "A", "a"))
    # The patch makes the plain build load its schema before the namespace is set.
    patches = [merge_patch("a/v1", "A", spec={"items": [1]})]
    bench.write("base/kustomization.yaml", {"resources": ["all.yaml"], "namespace": "shop", "patches": patches})
    bench.builder = Builder(bench.kustomize, part_weight=1000)

    assert "namespace: shop" in bench.assert_same("base")
    assert bench.kustomize.builds == 1


@pytest.mark.parametrize("kind", [("apps/v1", "Deployment"), ("apiextensions.k8s.io/v1", "CustomResourceDefinition")])
def test_a_list_of_a_built_in_kind_is_still_merged(bench, kind):
    def with_finalizer(name):
        return manifest(*kind, "web") | {"metadata": {"name": "web", "finalizers": [name]}}

    bench.write("base/all.yaml", with_finalizer("first"))
    bench.write("base/patch.yaml", with_finalizer("second"))
    bench.write("base/kustomization.yaml", {"resources": ["all.yaml"], "patches": [{"path": "patch.yaml"}]})
    assert "  - second\n  - first\n" in bench.assert_same("base")


def test_a_comment_can_still_name_a_built_in_definition(bench):
    comment = '# {"$ref": "#/definitions/io.k8s.api.core.v1.PodSpec"}'
    text = f"apiVersion: a/v1\nkind: A\nmetadata:\n  name: a\nspec: {comment}\n  containers:\n  - name: first\n"
    patches = [merge_patch("a/v1", "A", spec={"containers": [{"name": "second"}]})]
    bench.write("base/kustomization.yaml", {"resources": ["all.yaml"], "patches": patches})
    (bench.root / "base/all.yaml").write_text(text)
    assert "name: first" in bench.assert_same("base")


def test_a_generator_that_reads_the_kustomization_file_sees_no_shortcut_in_it(bench):
    bench.write("base/kustomization.yaml", {"configMapGenerator": [{"name": "a", "files": ["kustomization.yaml"]}]})
    assert "openapi" not in bench.assert_same("base")


IDLE = merge_patch("helm.toolkit.fluxcd.io/v2", "HelmRelease", spec={"interval": "5m"})


def test_builds_that_differ_in_patches_which_match_nothing_share_one_output(bench):
    bench.builder = Builder(bench.kustomize)
    for patches in ({}, {"patches": [IDLE]}, {"patches": [IDLE, IDLE]}):
        bench.application("a", SETTINGS, **patches)
        assert "name: settings" in bench.assert_same("a")
    assert bench.kustomize.builds == 1


RELEASE_IN_A_LIST = {
    "apiVersion": "v1",
    "kind": "List",
    "items": [manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web")],
}


@pytest.mark.parametrize(
    ("held", "patch", "sign"),
    [
        (RELEASE_IN_A_LIST, IDLE, "interval: 5m"),
        (SETTINGS, IDLE | {"patch": "kind: HelmRelease"}, "failed"),
        (SETTINGS, IDLE | {"patch": f"{IDLE['patch']}\n---\n{IDLE['patch'].replace('any', 'other')}"}, "failed"),
        (SETTINGS, IDLE | {"target": {"kind": "HelmRelease", "name": "("}}, "failed"),
        (SETTINGS, IDLE | {"target": {"kind": "HelmRelease", "labelSelector": "(("}}, "name: settings"),
    ],
)
def test_a_patch_that_only_seems_idle_is_kept(bench, held, patch, sign):
    bench.builder = Builder(bench.kustomize)
    bench.application("a", held, patches=[patch])
    assert sign in bench.assert_same("a")


def test_a_build_that_plainly_needs_the_built_in_schema_runs_once(bench):
    bench.builder = Builder(bench.kustomize)
    containers = {"template": {"spec": {"containers": [{"name": "app", "image": "new"}]}}}
    bench.application("a", reader("settings"), patches=[merge_patch("apps/v1", "Deployment", spec=containers)])
    assert "envFrom" in bench.assert_same("a")
    assert bench.kustomize.builds == 1


CLAIM = manifest("v1", "PersistentVolumeClaim", "${APP}", spec={"dataSourceRef": {"name": "${APP}"}})


def test_folders_whose_objects_are_named_by_one_variable_share_one_process(bench):
    bench.builder = Builder(bench.kustomize)
    for name in "abc":
        bench.application(name, CLAIM, manifest("example.test/v1", "Backup", "daily-${APP}.x"), namespace="shop")
    assert "  name: daily-${APP}.x\n" in bench.assert_same("a", "b", "c")
    assert bench.kustomize.builds == 1


ACCOUNT = manifest("v1", "ServiceAccount", "${APP}")
BINDING = manifest(RBAC, "RoleBinding", "binding", subjects=[{"kind": "ServiceAccount", "name": "${APP}"}])
RESIZE = json.dumps([{"op": "add", "path": "/spec/size", "value": 2}])


@pytest.mark.parametrize(
    ("objects", "steps"),
    [
        ([CLAIM], {"patches": [{"patch": json.dumps(CLAIM | {"spec": {"size": 2}})}]}),
        ([CLAIM], {"patches": [{"patch": RESIZE, "target": {"name": ".*APP."}}]}),
        ([CLAIM], {"patchesStrategicMerge": [json.dumps(CLAIM | {"spec": {"size": 2}})]}),
        ([CLAIM], {"configMapGenerator": [{"name": "copy", "files": ["all.yaml"]}]}),
        ([CLAIM, CLAIM], {}),
        ([ACCOUNT, BINDING], {}),
        ([CLAIM, manifest("example.test/v1", "Note", "a-fluxdiff-tag-0")], {}),
    ],
)
def test_a_name_with_a_variable_is_left_alone_where_the_build_depends_on_it(bench, objects, steps):
    bench.builder = Builder(bench.kustomize)
    bench.application("a", *objects, namespace="one", **steps)
    bench.application("b", CLAIM, namespace="two")
    bench.assert_same("a", "b")


def test_a_name_with_a_variable_still_clashes_with_itself_in_quotes(bench):
    bench.builder = Builder(bench.kustomize)
    bench.application("a", CLAIM, resources=["all.yaml", "own.yaml"])
    (bench.root / "a/own.yaml").write_text('apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: "${APP}"\n')
    bench.application("b", CLAIM)
    assert "already registered" in bench.assert_same("b", "a")
