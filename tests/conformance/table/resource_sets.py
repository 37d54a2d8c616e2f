"""What Flux Operator makes of ResourceSets."""

from scripts.testbed.manifests import config_map, deployment, input_provider, resource_set, secret
from tests.conformance.scenario import CANARY, NS, SOPS, ByHand, Encrypted, Scenario, kustomization
from tests.conformance.table.parts import KEEP, binding, changed, conf, role, stub, tenant

F = "fluxcd.controlplane.io/"
NAME = "<< inputs.name >>"
PROVIDER = {"kind": "ResourceSetInputProvider", "name": "colours"}


def teams(*names, resources=None, **spec):
    return resource_set(
        "teams", NS, inputs=[{"name": name} for name in names], resources=resources or [conf(NAME)], **spec
    )


def annotated(obj, **annotations):
    return obj | {"metadata": obj["metadata"] | {"annotations": {F + key: value for key, value in annotations.items()}}}


def scenario(name, before, after, expect, made, files=None, edits=None, **rest):
    """`before` and `after` are the ResourceSet, and `made` is what it makes at first."""
    changes = {"ResourceSet/teams": "configured" if after else "deleted"} if after != before else {}
    return Scenario(
        f"ResourceSet: {name}",
        KEEP | {"apps/set.yaml": before} | (files or {}),
        {"apps/set.yaml": after} | (edits or {}),
        changes | expect,
        built={"teams": made},
        **rest,
    )


def coloured(colour):
    return input_provider("colours", NS, defaultValues={"colour": colour})


def relabelled(obj):
    template = {**obj["spec"]["template"], "metadata": {"labels": {"app": "other"}}}
    return changed(obj, selector={"matchLabels": {"app": "other"}}, template=template)


FROM_PROVIDER = resource_set("teams", NS, inputsFrom=[PROVIDER], resources=[conf(colour="<< inputs.colour >>")])
WEB = deployment("web", NS)
COPY = annotated(secret("copy", NS), copyFrom=f"{NS}/original")
BAD = config_map("bad", NS, {"bad key": "x"})
AS_TENANT = {"serviceAccountName": "tenant"}

SCENARIOS = [
    scenario(
        "inputs come and go, and a protected object stays",
        teams("a", "b", resources=[conf(NAME), annotated(conf(f"{NAME}-kept"), prune="disabled")]),
        teams("a", "c", resources=[conf(NAME, "red"), annotated(conf(f"{NAME}-kept"), prune="disabled")]),
        {
            "ConfigMap/a": "configured",
            "ConfigMap/b": "deleted",
            "ConfigMap/b-kept": "skipped",
            "ConfigMap/c": "created",
            "ConfigMap/c-kept": "created",
        },
        [conf("a"), conf("b"), *(annotated(conf(f"{name}-kept"), prune="disabled") for name in "ab")],
    ),
    scenario(
        "a removed input cascades through its Kustomization",
        teams("red", "blue", resources=[kustomization(NAME)]),
        teams("red", resources=[kustomization(NAME)]),
        {"Kustomization/blue": "deleted", "ConfigMap/blue": "deleted", "ConfigMap/red": "configured"},
        [kustomization("red"), kustomization("blue")],
        {"red/conf.yaml": conf("red"), "blue/conf.yaml": conf("blue")},
        {"red/conf.yaml": conf("red", "green")},
    ),
    scenario("its deletion takes its objects along", teams("a"), None, {"ConfigMap/a": "deleted"}, [conf("a")]),
    scenario(
        "an object that is disabled in the template is pruned",
        teams("a"),
        teams("a", resources=[annotated(conf(NAME), reconcile="disabled"), conf("other")]),
        {"ConfigMap/a": "deleted", "ConfigMap/other": "created"},
        [conf("a")],
    ),
    scenario(
        "a static provider changes",
        FROM_PROVIDER,
        FROM_PROVIDER,
        {"ResourceSetInputProvider/colours": "configured", "ConfigMap/conf": "configured"},
        [conf()],
        {"apps/provider.yaml": coloured("blue")},
        {"apps/provider.yaml": coloured("red")},
    ),
    scenario(
        "an edit by kubectl is undone, and another manager's field stays",
        teams("a", "b"),
        teams("a", "b"),
        {"ConfigMap/a": "configured"},
        [conf("a"), conf("b")],
        edits={"README.md": "A change that Flux ignores."},
        drift=(
            ByHand("patch", stub(conf("a"), data={"extra": "x"})),
            ByHand("patch", stub(conf("b"), data={"extra": "x"}), "other"),
        ),
    ),
    scenario(
        "it takes an object over from a Kustomization",
        teams("a"),
        teams("a", "b"),
        {"ConfigMap/b": "moved"},
        [conf("a")],
        {"apps/b.yaml": config_map("b", NS, {"colour": "blue", "only-in-git": "x"})},
        {"apps/b.yaml": None},
    ),
    scenario(
        "force replaces what cannot change",
        teams("a", resources=[WEB]),
        annotated(teams("a", resources=[relabelled(WEB)]), force="enabled"),
        {"Deployment/web": "replaced"},
        [WEB],
    ),
    scenario(
        "a failing step holds up the later ones",
        resource_set("teams", NS, steps=[{"name": "first", "resources": [conf("a")]}]),
        resource_set(
            "teams",
            NS,
            steps=[
                {"name": n, "resources": [obj]}
                for n, obj in (("first", conf("a", "red")), ("second", BAD), ("third", conf("c")))
            ],
        ),
        {"ConfigMap/a": "configured", "ConfigMap/bad": "failed", "ConfigMap/c": "created"},
        [conf("a")],
        fails=True,
    ),
    scenario(
        "a Role is applied before its binding",
        teams("a", **AS_TENANT),
        teams(
            "a",
            resources=[conf(NAME), role("reader", "configmaps", verbs=["get"]), binding("reader", "default")],
            **AS_TENANT,
        ),
        {"Role/reader": "created", "RoleBinding/reader": "created"},
        [conf("a")],
        first=tenant("configmaps", "roles", "rolebindings"),
    ),
    scenario(
        "its service account lacks a right",
        teams("a", **AS_TENANT),
        teams("a", resources=[conf(NAME), WEB], **AS_TENANT),
        {"Deployment/web": "failed"},
        [conf("a")],
        first=tenant("configmaps"),
        fails=True,
    ),
    scenario(
        "a broken template deletes nothing",
        teams("a"),
        teams("a", resources=[conf("<< inputs.nmae >>")]),
        {},
        [conf("a")],
        fails=True,
        says="nmae",
    ),
    scenario(
        "a suspended one changes nothing",
        teams("a"),
        annotated(teams("b"), reconcile="disabled"),
        {"ConfigMap/a": "deleted", "ConfigMap/b": "created"},
        [conf("a")],
        says="suspended",
    ),
    scenario(
        "a copy follows a rotated Secret",
        teams("a", resources=[COPY]),
        teams("a", resources=[COPY]),
        {"Secret/original": "configured", "Secret/copy": "configured"},
        [COPY | {"type": "Opaque", "stringData": {"token": f"{CANARY}-old"}}],
        {
            "cluster/apps.yaml": kustomization(decryption=SOPS),
            "apps/secret.yaml": Encrypted(secret("original", NS, {"token": f"{CANARY}-old"})),
        },
        {"apps/secret.yaml": Encrypted(secret("original", NS, {"token": f"{CANARY}-rotated"}))},
    ),
]
