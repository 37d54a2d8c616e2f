"""Which folders of a checkout are clusters."""

import pytest
import yaml

from kubectl_fluxdiff.engine.survey import Survey
from kubectl_fluxdiff.sources.trees import FolderTree
from scripts.testbed.manifests import config_map, flux_kustomization, manifest, overlay, resource_set


def applies(path, name="apps"):
    return flux_kustomization(name, "flux-system", "flux-system", path=path)


def bootstrapped(folder, path=None):
    return {f"{folder}/flux-system/gotk-sync.yaml": applies(f"./{path or folder}", "flux-system")}


def instance(path):
    return manifest(
        "fluxcd.controlplane.io/v1", "FluxInstance", "flux", spec={"sync": {"url": "oci://x/y", "path": path}}
    )


HOME_LAB = {
    "kubernetes/flux/cluster/ks.yaml": applies("./kubernetes/apps"),
    "kubernetes/apps/media/kustomization.yaml": overlay("a/ks.yaml"),
    "kubernetes/apps/media/a/ks.yaml": applies("./kubernetes/apps/media/a/app", "a"),
    "kubernetes/apps/media/a/app/conf.yaml": config_map("a"),
}
SHARED_BASE = {
    "clusters/prod/base/kustomization.yaml": overlay("ks.yaml"),
    "clusters/prod/base/ks.yaml": applies("./clusters/${ENVIRONMENT}/${CLUSTER}"),
    "clusters/prod/00/kustomization.yaml": overlay("../base"),
}
LAYOUTS = {
    "bootstrapped": (bootstrapped("clusters/a") | bootstrapped("clusters/b"), ["clusters/a", "clusters/b"]),
    "one is not bootstrapped yet": (
        bootstrapped("envs/a") | {"envs/b/apps.yaml": applies("./apps")},
        ["envs/a", "envs/b"],
    ),
    "a kustomization file omits flux-system": (
        bootstrapped("clusters/a")
        | bootstrapped("clusters/b")
        | {"clusters/a/kustomization.yaml": overlay("ks.yaml"), "clusters/a/ks.yaml": applies("./apps")}
        | {"clusters/base/conf.yaml": config_map("a")},
        ["clusters/a", "clusters/b"],
    ),
    "a home lab": (HOME_LAB, ["kubernetes/flux/cluster"]),
    "an application that nothing lists any more": (
        HOME_LAB | {"kubernetes/apps/media/old/ks.yaml": applies("./kubernetes/apps/media/a/app", "old")},
        ["kubernetes/flux/cluster"],
    ),
    "an archive": (
        HOME_LAB | {".archive/cluster/ks.yaml": applies("./gone"), "old/ks.yaml": applies("./gone")},
        ["kubernetes/flux/cluster"],
    ),
    "one cluster on a base": (SHARED_BASE, ["clusters/prod/00"]),
    "two on a base": (
        SHARED_BASE | {"clusters/prod/01/kustomization.yaml": overlay("../base")},
        ["clusters/prod/00", "clusters/prod/01"],
    ),
    "gotk-sync.yaml in a base": (
        bootstrapped("clusters/base", "patched")
        | {"clusters/base/kustomization.yaml": overlay("flux-system/gotk-sync.yaml")}
        | {f"clusters/{name}/kustomization.yaml": overlay("../base") for name in "ab"},
        ["clusters/a", "clusters/b"],
    ),
    "subfolders of one cluster": (
        {"clusters/a/apps/ks.yaml": applies("./apps"), "clusters/a/infra/ks.yaml": applies("./infra", "infra")},
        ["clusters/a"],
    ),
    "regions": (
        {f"clusters/prod/{region}/ks.yaml": applies("./apps") for region in ("eu", "us")},
        ["clusters/prod/eu", "clusters/prod/us"],
    ),
    "a hub and its spokes": (
        {"hub/spoke.yaml": applies("./clusters/spoke"), "clusters/spoke/apps.yaml": applies("./apps", "inner")},
        ["hub"],
    ),
    "the root's manifest lies in a subfolder of its path": (
        HOME_LAB
        | {
            "kubernetes/flux/config/kustomization.yaml": overlay("cluster.yaml"),
            "kubernetes/flux/config/cluster.yaml": applies("./kubernetes/flux", "cluster"),
        },
        ["kubernetes/flux"],
    ),
    "plain manifests": ({"clusters/a/conf.yaml": config_map("a")}, ["clusters/a"]),
    "a FluxInstance elsewhere": (
        {"bootstrap/flux.yaml": instance("site"), "site/conf.yaml": config_map("a")},
        ["site"],
    ),
    "below a ResourceSet": (
        {
            "root/set.yaml": resource_set("teams", "ns", resources=[applies("./teams/<< inputs.team >>")]),
            "teams/red/ks.yaml": applies("./teams/red/app"),
        },
        ["root"],
    ),
    "a computed path of one part": (
        {
            "clusters/a/flux.yaml": instance("clusters/a"),
            "clusters/a/set.yaml": resource_set("apps", "ns", resources=[applies("./<< inputs.stage >>")]),
            "clusters/b/flux.yaml": instance("clusters/b"),
        },
        ["clusters/a", "clusters/b"],
    ),
    "a broken file": ({"clusters/a/ks.yaml": "apiVersion: kustomize.toolkit.fluxcd.io/v1\n\tkind: ["}, ["clusters/a"]),
    "nothing": ({"README.md": "words"}, []),
}


@pytest.mark.parametrize(("files", "clusters"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_clusters_of_a_layout(files, clusters, tmp_path):
    for path, content in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    assert Survey(FolderTree(tmp_path, tmp_path)).clusters() == clusters
