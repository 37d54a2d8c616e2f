"""Changes whose review must grow no faster than they do. Each function makes one of the given size."""

import json
from itertools import pairwise
from pathlib import Path

from scripts.bench.fleet import FLUX, NEW_IMAGE, OLD_IMAGE, Workload
from scripts.testbed import manifests
from scripts.testbed.checkout import Checkout
from scripts.testbed.flux_records import Object

CLUSTER = "clusters/00"


def removals(folder: Path, size: int) -> Checkout:
    """Half of the applications are removed."""
    names = [f"app-{number}" for number in range(size)]
    checkout = _cluster(folder, [manifests.flux_kustomization(name, FLUX, FLUX) for name in names])
    for name in names:
        checkout.write(f"{name}/all.yaml", manifests.config_map(name, name), manifests.service(name, name))
    checkout.commit()
    kept = (manifests.flux_kustomization(name, FLUX, FLUX) for name in names[::2])
    checkout.write(f"{CLUSTER}/apps.yaml", manifests.namespace(FLUX), *kept)
    return _with_new_image(checkout)


def chain(folder: Path, size: int) -> Checkout:
    """Each new Kustomization depends on the one before it."""
    checkout = _cluster(folder, [])
    checkout.write("empty/.keep", "")
    checkout.commit()
    links = [manifests.flux_kustomization(f"link-{number}", FLUX, FLUX, path="./empty") for number in range(size)]
    for earlier, link in pairwise(links):
        link["spec"]["dependsOn"] = [{"name": earlier["metadata"]["name"]}]
    checkout.write(f"{CLUSTER}/links.yaml", *links)
    return _with_new_image(checkout)


def secret_variables(folder: Path, size: int) -> Checkout:
    """Each changed object uses a variable of its own from one Secret."""
    variables = manifests.secret("variables", FLUX, {f"V{number}": f"value-{number}-x" for number in range(size)})
    post_build = {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}
    checkout = _cluster(folder, [variables, manifests.flux_kustomization("users", FLUX, FLUX, postBuild=post_build)])
    for colour in ("blue", "red"):
        data = ({"colour": colour, "value": f"${{V{number}}}"} for number in range(size))
        checkout.write("users/all.yaml", *(manifests.config_map(f"c{n}", FLUX, own) for n, own in enumerate(data)))
        if colour == "blue":
            checkout.commit()
    return _with_new_image(checkout)


def patched_clusters(folder: Path, size: int) -> Checkout:
    """Each cluster's root gives a patch with a variable to all of its 20 Kustomizations, and to itself."""
    workload = Workload(folder)
    checkout, names = workload.checkout, [f"app-{number}" for number in range(20)]
    for name in names:
        checkout.write(f"{name}/all.yaml", manifests.config_map(name, name), manifests.service(name, name))
    checkout.write(f"{names[0]}/web.yaml", manifests.deployment("web", FLUX, image=OLD_IMAGE))
    release = {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "any"}}
    patch = json.dumps(release | {"spec": {"values": {"cluster": "${CLUSTER}"}}})
    for path in (f"clusters/{number:02}" for number in range(size)):
        spec: Object = {"patches": [{"target": {"kind": "HelmRelease"}, "patch": patch}]}
        spec["postBuild"] = {"substitute": {"CLUSTER": path}}
        root = manifests.flux_kustomization(FLUX, FLUX, FLUX, path=f"./{path}", **spec)
        checkout.write(f"{path}/{FLUX}/gotk-sync.yaml", workload.source, root)
        children = (manifests.flux_kustomization(name, FLUX, FLUX, **spec) for name in names)
        checkout.write(f"{path}/apps.yaml", manifests.namespace(FLUX), *children)
    checkout.commit()
    checkout.edit(f"{names[0]}/web.yaml", OLD_IMAGE, NEW_IMAGE)
    return checkout


def _cluster(folder: Path, objects: list[Object]) -> Checkout:
    workload = Workload(folder)
    root = manifests.flux_kustomization(FLUX, FLUX, FLUX, path=f"./{CLUSTER}")
    workload.checkout.write(f"{CLUSTER}/{FLUX}/gotk-sync.yaml", workload.source, root)
    workload.checkout.write(f"{CLUSTER}/web.yaml", manifests.deployment("web", FLUX, image=OLD_IMAGE))
    workload.checkout.write(f"{CLUSTER}/apps.yaml", manifests.namespace(FLUX), *objects)
    return workload.checkout


def _with_new_image(checkout: Checkout) -> Checkout:
    """The benchmark knows a right answer by this edit."""
    checkout.edit(f"{CLUSTER}/web.yaml", OLD_IMAGE, NEW_IMAGE)
    return checkout
