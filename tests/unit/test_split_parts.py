"""The parts of `split` that run no program: the applications, their specs, and the proof."""

import pytest

from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sources.trees import FolderTree
from kubectl_fluxdiff.split import proof, specs
from kubectl_fluxdiff.split.applications import Application, applications_in
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import config_map, flux_kustomization, manifest, namespace

WEB = Application("web", "apps/web")


@pytest.fixture
def plan(tmp_path):
    def make(*resources, **top):
        (tmp_path / "apps").mkdir()
        for entry in resources:
            if not entry.endswith(".yaml") and "://" not in entry:
                (tmp_path / "apps" / entry).mkdir(parents=True, exist_ok=True)
        files = {"apps/kustomization.yaml": {"resources": list(resources), **top}}
        return Plan(FolderTree(tmp_path, tmp_path), "apps", files, {}, {})

    return make


def old(name="apps", **spec):
    return Kustomization(flux_kustomization(name, "flux-system", "fleet", **spec))


def rendering(*manifests):
    return Rendering(tuple(map(RenderedObject, manifests)))


@pytest.mark.parametrize(
    ("resources", "names"),
    [
        (["web", "My_DB"], ["web", "my-db"]),
        (["web/prod", "db/prod"], ["web", "db"]),
        (["a/web", "b/web", "db"], ["apps-a-web", "apps-b-web", "db"]),
        (["web", "web/extra", "db"], ["web", "db"]),
        (["web/one.yaml", "db", "loose.yaml"], ["shared", "web", "db"]),
    ],
)
def test_each_top_folder_is_an_application(plan, resources, names):
    assert [application.name for application in applications_in(plan(*resources))] == names


@pytest.mark.parametrize(("entry", "why"), [("a.yaml", "nothing to split"), ("https://x.test/a.yaml", "remote base")])
def test_what_cannot_be_split_is_refused(plan, entry, why):
    with pytest.raises(FluxdiffError, match=why):
        applications_in(plan("web", entry))


def test_the_top_kustomization_file_moves_into_the_spec(plan):
    top = plan("web", namespace="shop", commonAnnotations={"team": "a"}, components=["../parts/tls"])
    spec = specs.kustomization_of(WEB, old(suspend=True), top)["spec"]
    assert (spec["path"], spec["targetNamespace"], spec["components"]) == ("./apps/web", "shop", ["../../parts/tls"])
    assert spec["commonMetadata"] == {"annotations": {"team": "a"}} and "suspend" not in spec


def test_a_patch_gets_a_target_that_matches_its_object_alone(plan):
    top = plan("web", patches=[{"patch": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a.b}\n"}])
    (patch,) = specs.kustomization_of(WEB, old(), top)["spec"]["patches"]
    assert patch["target"] == {"kind": "ConfigMap", "name": r"a\.b"}


@pytest.mark.parametrize("text", ["kind: Secret\nstringData: {key: value}", "key: ENC[AES256_GCM,data:x]"])
def test_a_secret_patch_is_not_put_into_a_spec(plan, text):
    with pytest.raises(FluxdiffError, match="cannot go into a spec"):
        specs.kustomization_of(WEB, old(), plan("web", patches=[{"patch": text}]))


def test_a_name_that_would_not_fit_a_label_loses_its_prefix():
    assert [specs.name_of(old("a" * length), WEB) for length in (59, 60)] == ["a" * 59 + "-web", "web"]


def test_variables_are_escaped_for_a_parent_that_substitutes():
    assert specs.escaped({"a": "${zone} $5"}) == {"a": "$${zone} $5"}


def test_a_resource_set_has_the_common_spec_as_its_template():
    manifests = [old("odd", wait=True).manifest, old("a").manifest, old("b").manifest]
    spec = specs.resource_set_of(old(), manifests)["spec"]
    assert [own["name"] for own in spec["inputs"]] == ["a", "b"]
    assert [own["metadata"]["name"] for own in spec["resources"]] == ["odd", "<< inputs.name >>"]


A, B = config_map("a", "shop"), config_map("b", "shop")


@pytest.mark.parametrize(
    ("second", "why"),
    [
        (rendering(), "ConfigMap/shop/b would be lost"),
        (rendering(A, B), "made by each of one, two"),
        (rendering(B, config_map("c", "shop")), "two would add ConfigMap/shop/c"),
        (rendering(config_map("b", "shop", {"other": "x"})), "would differ in .*data.other"),
        (Rendering(gap="files are missing"), "two could not be rendered alone"),
    ],
)
def test_the_proof_names_what_a_split_would_change(second, why):
    proof.prove(rendering(A, B), {"one": rendering(A), "two": rendering(B)}, {}, "file")
    with pytest.raises(FluxdiffError, match=why):
        proof.prove(rendering(A, B), {"one": rendering(A), "two": second}, {}, "file")


def test_a_part_depends_on_those_that_hold_its_namespaces_and_crds():
    definition = {"group": "example.test", "names": {"kind": "Widget"}}
    crd = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.test", None, spec=definition)
    widget = manifest("example.test/v1", "Widget", "w", "shop")
    parts = {"base": rendering(namespace("shop"), A), "crds": rendering(crd), "web": rendering(widget)}
    assert proof.dependencies(parts) == {"base": [], "crds": [], "web": ["base", "crds"]}
