"""Server-side apply: Go's types, stages, markers, force, other managers and `spec.ignore`."""

from scripts.testbed.manifests import (
    config_map,
    custom_resource_definition,
    deployment,
    encoded,
    manifest,
    namespace,
    service,
)
from tests.conformance import samples
from tests.conformance.scenario import NS, ByHand, K, Scenario, kustomization
from tests.conformance.table.parts import KEEP, binding, changed, conf, role, stub, tenant

WEB = deployment("web", NS)
NEW_IMAGE = deployment("web", NS, image="example.test/app:2")
EVERY_KIND = [samples.new(kind, kind.lower()) for kind in samples.KINDS if kind != "Widget"]
HOOKS = samples.new("ValidatingWebhookConfiguration", "hooks")
WIDGETS = custom_resource_definition("Widget", samples.GROUP)
EMPTY_WIDGET = samples.new("Widget", "empty") | {"spec": {}}
FROZEN = conf(immutable=True)
AS_TENANT = {"cluster/apps.yaml": kustomization(serviceAccountName="tenant")}


def with_ca_bundle(text):
    hook = HOOKS["webhooks"][0]
    return HOOKS | {"webhooks": [hook | {"clientConfig": hook["clientConfig"] | {"caBundle": text}}]}


def ignoring(*paths):
    return {"cluster/apps.yaml": kustomization(ignore=[{"paths": list(paths)}])}


SCENARIOS = [
    Scenario("an untouched object of every kind is unchanged", {"apps/all.yaml": EVERY_KIND}, {}, {}),
    Scenario(
        "an object is created, changed and pruned",
        {"apps/web.yaml": WEB, "apps/old.yaml": conf("old")},
        {"apps/web.yaml": NEW_IMAGE, "apps/old.yaml": None, "apps/new.yaml": service("web", NS)},
        {"Deployment/web": "configured", "ConfigMap/old": "deleted", "Service/web": "created"},
    ),
    Scenario(
        "objects arrive with their Namespace and CRD",
        KEEP,
        {"apps/all.yaml": [namespace(f"{NS}-new"), config_map("a", f"{NS}-new"), WIDGETS, samples.new("Widget", "b")]},
        {
            "Namespace/NS-new": "created",
            "ConfigMap/a": "created",
            "CustomResourceDefinition/widgets.NS.example.test": "created",
            "Widget/b": "created",
        },
    ),
    Scenario(
        "a StorageClass arrives with an empty map of parameters",
        KEEP,
        {"apps/disk.yaml": samples.new("StorageClass", "disk") | {"parameters": {}}},
        {"StorageClass/NS-disk": "created"},
    ),
    Scenario(
        "an empty caBundle leaves the injected one alone",
        {"apps/hooks.yaml": with_ca_bundle("")},
        {},
        {},
        drift=(
            ByHand(
                "apply",
                stub(
                    HOOKS, webhooks=[{"name": "hook.example.test", "clientConfig": {"caBundle": encoded("injected")}}]
                ),
                "cainjector",
            ),
        ),
    ),
    Scenario(
        "a partial Deployment is refused",
        KEEP,
        {"apps/web.yaml": stub(WEB, metadata={"annotations": {K + "ssa": "Merge"}}, spec={"replicas": 3})},
        {"Deployment/web": "failed"},
        fails=True,
        first=(ByHand("apply", WEB, "installer"),),
    ),
    Scenario(
        "an unknown field of a built-in kind is dropped",
        {"apps/web.yaml": WEB},
        {"apps/web.yaml": changed(WEB, replicsa=3), "apps/new.yaml": conf(dtaa={"a": "b"})},
        {"ConfigMap/conf": "created"},
        says="is it a typo?",
    ),
    Scenario(
        "a failure holds up its stage and the pruning, but not an earlier stage",
        {"apps/web.yaml": WEB, "apps/frozen.yaml": FROZEN, "apps/old.yaml": conf("old")},
        {
            "apps/web.yaml": NEW_IMAGE,
            "apps/frozen.yaml": conf(colour="red", immutable=True),
            "apps/old.yaml": namespace(f"{NS}-early"),
        },
        {
            "ConfigMap/conf": "failed",
            "Deployment/web": "configured",
            "ConfigMap/old": "deleted",
            "Namespace/NS-early": "created",
        },
        fails=True,
        says="held up",
    ),
    Scenario(
        "a Role does not excuse its binding in the same stage",
        KEEP | AS_TENANT,
        {"apps/all.yaml": [role("reader", "configmaps", verbs=["get"]), binding("reader", "app")]},
        {"Role/reader": "created", "RoleBinding/reader": "failed"},
        fails=True,
        first=tenant("configmaps", "roles", "rolebindings"),
    ),
    Scenario(
        "a Role from another Kustomization does excuse its binding",
        KEEP | AS_TENANT,
        {"cluster/role.yaml": role("reader", "configmaps", verbs=["get"]), "apps/all.yaml": binding("reader", "app")},
        {"Role/reader": "created", "RoleBinding/reader": "created"},
        first=tenant("configmaps", "roles", "rolebindings"),
    ),
    Scenario(
        "force replaces an object whose immutable field changes",
        {"apps/frozen.yaml": FROZEN, "cluster/apps.yaml": kustomization(force=True)},
        {"apps/frozen.yaml": conf(colour="red", immutable=True)},
        {"ConfigMap/conf": "replaced"},
        drift=(ByHand("patch", stub(FROZEN, metadata={"labels": {"lost": "yes"}}), "labeller"),),
    ),
    Scenario(
        "force deletes an invalid object and cannot create it again",
        {"apps/conf.yaml": conf(annotations={K + "force": "enabled"})},
        {"apps/conf.yaml": config_map("conf", NS, {"bad key": "x"})},
        {"ConfigMap/conf": "failed"},
        fails=True,
    ),
    Scenario(
        "force cannot replace what its service account may not delete",
        {"apps/frozen.yaml": FROZEN, "cluster/apps.yaml": kustomization(force=True, serviceAccountName="tenant")},
        {"apps/frozen.yaml": conf(colour="red", immutable=True)},
        {"ConfigMap/conf": "failed"},
        fails=True,
        first=tenant("configmaps", verbs=["get", "list", "create", "patch"]),
    ),
    Scenario(
        "markers leave objects alone",
        {"apps/all.yaml": [conf("seed"), conf("paused"), conf("never", labels={K + "reconcile": "disabled"})]},
        {"apps/all.yaml": [conf("seed", "red", labels={K + "ssa": "IfNotPresent"}), conf("paused", "red")]},
        {"ConfigMap/seed": "skipped", "ConfigMap/paused": "skipped"},
        drift=(ByHand("patch", stub(conf("paused"), metadata={"annotations": {K + "reconcile": "disabled"}})),),
    ),
    Scenario(
        "what kubectl added goes, and what another manager added stays",
        {"apps/all.yaml": [conf("a"), conf("b"), conf("c", annotations={K + "ssa": "Merge"})]},
        {},
        {"ConfigMap/a": "configured"},
        drift=(
            ByHand("patch", stub(conf("a"), data={"added": "x"}), "kubectl-edit"),
            ByHand("patch", stub(conf("b"), data={"added": "x"}), "operator"),
            ByHand("patch", stub(conf("c"), data={"added": "x"}), "kubectl-edit"),
        ),
    ),
    Scenario(
        "an ignored field keeps its live value when another field changes",
        {"apps/web.yaml": WEB} | ignoring("/spec/replicas"),
        {"apps/web.yaml": NEW_IMAGE},
        {"Deployment/web": "configured"},
        drift=(ByHand("patch", stub(WEB, spec={"replicas": 7}), "autoscaler"),),
    ),
    Scenario(
        "an ignored field that git changes is not applied",
        {"apps/web.yaml": WEB} | ignoring("/spec/replicas"),
        {"apps/web.yaml": changed(WEB, replicas=5)},
        {},
    ),
    Scenario(
        "an ignored field that leaves git fails the apply, after the objects that come before it",
        {"apps/all.yaml": [conf("a"), conf(), conf("z")]} | ignoring("/data/colour"),
        {
            "apps/all.yaml": [
                config_map(name, NS, {"size": "1"} | ({"colour": "blue"} if name != "conf" else {}))
                for name in ("a", "conf", "z")
            ]
        },
        {"ConfigMap/a": "configured", "ConfigMap/conf": "failed", "ConfigMap/z": "configured"},
        fails=True,
    ),
    Scenario(
        "an ignored field that only kubectl set is removed all the same",
        {"apps/conf.yaml": conf()} | ignoring("/metadata/labels/tier"),
        {},
        {"ConfigMap/conf": "configured"},
        drift=(ByHand("patch", config_map("conf", NS, labels={"tier": "by-hand"}), "kubectl-edit"),),
    ),
    Scenario(
        "an ignored field that is new in git is sent as null",
        {"apps/conf.yaml": config_map("conf", NS, {"size": "1"})} | ignoring("/data/colour"),
        {"apps/conf.yaml": config_map("conf", NS, {"size": "2", "colour": "red"})},
        {"ConfigMap/conf": "configured"},
    ),
    Scenario(
        "an ignored field that another manager applied is left to it",
        {"apps/web.yaml": WEB} | ignoring("/spec/replicas"),
        {"apps/web.yaml": NEW_IMAGE},
        {"Deployment/web": "configured"},
        drift=(ByHand("apply", stub(WEB, spec={"replicas": 7}), "autoscaler"),),
    ),
    Scenario(
        "an ignore path that is no JSON pointer fails every update",
        {"apps/web.yaml": WEB} | ignoring("spec.replicas"),
        {"apps/web.yaml": NEW_IMAGE},
        {"Deployment/web": "failed"},
        fails=True,
    ),
    Scenario(
        "an empty ignore path fails every update",
        {"apps/web.yaml": WEB} | ignoring(""),
        {"apps/web.yaml": NEW_IMAGE},
        {"Deployment/web": "failed"},
        fails=True,
    ),
    Scenario(
        "a suspended Kustomization applies nothing",
        {"apps/conf.yaml": conf()},
        {"apps/conf.yaml": conf(colour="red"), "cluster/apps.yaml": kustomization(suspend=True)},
        {"Kustomization/apps": "configured", "ConfigMap/conf": "configured"},
        says="suspended",
    ),
    Scenario(
        "variables that only the same Kustomization creates never arrive",
        KEEP,
        {
            "cluster/apps.yaml": kustomization(postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}),
            "apps/all.yaml": [config_map("vars", NS, {"COLOUR": "red"}), conf(colour="${COLOUR}")],
        },
        {"Kustomization/apps": "configured"},
        fails=True,
        says="vars",
    ),
    Scenario(
        "a custom resource keeps its unknown fields, and is refused",
        KEEP,
        {"apps/x.yaml": manifest("source.toolkit.fluxcd.io/v1", "Bucket", "x", NS, spec={"colour": "red"})},
        {"Bucket/x": "failed"},
        fails=True,
    ),
    Scenario(
        "a map that the clean-up leaves empty is stored as a null",
        {"cluster/widgets.yaml": WIDGETS, "apps/widget.yaml": EMPTY_WIDGET},
        {"apps/widget.yaml": stub(EMPTY_WIDGET, metadata={"labels": {"tier": "a"}}, spec={})},
        {"Widget/empty": "configured"},
        drift=(ByHand("patch", stub(EMPTY_WIDGET, spec={"size": 9})),),
        is_passing=True,
    ),
]
