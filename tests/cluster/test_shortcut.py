"""Speed never changes an answer: random edits, in git and in the cluster, give the same report with --exhaustive."""

import contextlib
import copy
import random

import pytest

from scripts.testbed import manifests
from scripts.testbed.local_cluster import ApiError

COPIES = 14


def originals(namespace, group, index):
    name = f"app{index}"
    web = manifests.deployment(name, namespace, env={"A": "1", "B": "2", "C": "3"}, labels={"tier": "web"})
    pod = web["spec"]["template"]["spec"]
    pod |= {"nodeSelector": {"disk": "ssd", "zone": "a"}, "tolerations": [{"key": "a", "operator": "Exists"}]}
    pod["containers"][0] |= {
        "args": ["-a", "-b"],
        "resources": {"limits": {"cpu": "1"}},
        "securityContext": {"privileged": False},
    }
    pod["containers"].append({"name": "side", "image": "example.test/side:1"})
    web["spec"]["strategy"] = {"type": "Recreate"}
    service = manifests.service(name, namespace)
    service["spec"] = {
        "selector": {"app": name, "tier": "web"},
        "ports": [{"name": "a", "port": 80}, {"name": "b", "port": 81, "targetPort": 82}],
    }
    gadget = {"on": True, "count": 1, "nested": {"a": "1", "b": {}}, "list": [{"name": "x"}, {"name": "y"}]}
    return [
        web,
        service,
        manifests.config_map(name, namespace, {"a": "1", "b": "2"}, annotations={"note": "x"}),
        manifests.secret(name, namespace, {"a": "1"}, data={"b": "2"}),
        manifests.ingress(name, namespace),
        manifests.manifest(f"{group}/v1", "Gadget", name, namespace, spec=gadget),
    ]


def containers_in(value, path=()):
    if isinstance(value, dict | list):
        yield path, value
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from containers_in(child, (*path, step))


def mutate(rng, obj):
    """Edit, add, remove, empty or reorder one thing."""
    node = rng.choice([node for path, node in containers_in(obj) if node and path and path != ("metadata",)])
    step = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    value = node[step]
    match rng.choice(["edit", "add", "remove", "remove", "empty", "null", "reorder"]):
        case "edit" if isinstance(value, bool):
            node[step] = rng.choice([not value, int(value)])
        case "edit" if isinstance(value, int | str):
            node[step] = value + 1 if isinstance(value, int) else f"{value}0000"
        case "add" if isinstance(node, dict):
            node["extra"] = "MQ=="
        case "empty" if isinstance(value, dict | list):
            value.clear()
        case "null" if isinstance(node, dict):
            node[step] = None
        case "reorder" if isinstance(node, list):
            node.reverse()
        case _:
            del node[step]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_default_report_equals_the_exhaustive_one(site, seed):
    rng = random.Random(seed)
    group = f"{site.namespace}.example.test"
    site.cluster.apply(manifests.custom_resource_definition("Gadget", group))
    objects = [obj for index in range(COPIES) for obj in originals(site.namespace, group, index)]
    site.applied(*objects)
    for obj in objects:
        if rng.random() < 0.4:
            drifted = copy.deepcopy(obj)
            mutate(rng, drifted)
            with contextlib.suppress(ApiError):
                site.cluster.patch(obj, drifted, manager=rng.choice(["kubectl-edit", "operator"]))
        if rng.random() < 0.55:
            mutate(rng, obj)
    site.write("apps/all.yaml", *objects)
    quick = site.diff("apps")
    dry_runs = sum(request.is_dry_run for request in site.requests())
    assert quick.report == site.diff("apps", "--exhaustive").report
    assert (
        dry_runs < len(objects)
        and quick.report["summary"]["configured"] > 20
        and quick.report["summary"]["unchanged"] > 15
    )
