"""What is deleted: pruning, moves, cascades, and who may refuse."""

from scripts.testbed.manifests import config_map, custom_resource_definition, manifest, namespace
from tests.conformance import samples
from tests.conformance.scenario import NS, ByHand, K, Scenario, kustomization
from tests.conformance.table.parts import KEEP, conf, role, stub, tenant

ADMISSION = "admissionregistration.k8s.io/v1"
DELETING = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["configmaps"]}
GUARD = [
    manifest(
        ADMISSION,
        "ValidatingAdmissionPolicy",
        NS,
        spec={
            "matchConstraints": {
                "resourceRules": [DELETING],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NS}},
            },
            "validations": [{"expression": "oldObject.metadata.name != 'ledger'", "message": "the ledger must stay"}],
        },
    ),
    manifest(ADMISSION, "ValidatingAdmissionPolicyBinding", NS, spec={"policyName": NS, "validationActions": ["Deny"]}),
]
TWO = {"cluster/infra.yaml": kustomization("infra"), "infra/.keep": "", **KEEP}
AS_TENANT = {"cluster/apps.yaml": kustomization(serviceAccountName="tenant")}
CANNOT_DELETE = tenant("configmaps", verbs=["get", "list", "create", "patch"])
SEED = conf(labels={K + "ssa": "IfNotPresent"})
SEALED = conf() | {"immutable": True}
OTHER = f"{NS}-other"


def claim(mode):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", "data", NS, spec=spec)


SCENARIOS = [
    Scenario(
        "protected, foreign and absent objects are not pruned",
        KEEP
        | {"apps/all.yaml": [conf("kept", labels={K + "prune": "disabled"}), *map(conf, ("foreign", "gone", "a"))]},
        {"apps/all.yaml": None},
        {"ConfigMap/kept": "skipped", "ConfigMap/foreign": "skipped", "ConfigMap/a": "deleted"},
        drift=(
            ByHand("patch", stub(conf("foreign"), metadata={"labels": {K + "name": "other"}}), "other"),
            ByHand("delete", conf("gone")),
        ),
    ),
    Scenario(
        "a service account that may not delete cannot prune",
        KEEP | AS_TENANT | {"apps/conf.yaml": conf()},
        {"apps/conf.yaml": conf("new")},
        {"ConfigMap/conf": "failed", "ConfigMap/new": "created"},
        fails=True,
        says="cannot delete",
        first=CANNOT_DELETE,
    ),
    Scenario(
        "the right to delete may arrive with the prune",
        KEEP | AS_TENANT | {"apps/conf.yaml": conf()},
        {"apps/conf.yaml": None, "cluster/role.yaml": role("tenant", "configmaps")},
        {"ConfigMap/conf": "deleted", "Role/tenant": "configured"},
        first=CANNOT_DELETE,
    ),
    Scenario(
        "admission refuses one prune, and the others go ahead",
        KEEP | {"apps/all.yaml": [conf("ledger"), conf("other")]},
        {"apps/all.yaml": None},
        {"ConfigMap/ledger": "failed", "ConfigMap/other": "deleted"},
        fails=True,
        says="the ledger must stay",
        first=(*(ByHand("apply", obj, "installer") for obj in GUARD), ByHand("await refusal", conf("ledger"))),
    ),
    Scenario(
        "an object moves between Kustomizations",
        TWO | {"apps/conf.yaml": conf()},
        {"apps/conf.yaml": None, "infra/conf.yaml": conf(colour="red")},
        {"ConfigMap/conf": "moved"},
        says="deleted and recreated",
    ),
    Scenario(
        "an object that moves to a failing Kustomization is lost",
        TWO | {"apps/conf.yaml": conf()},
        {"apps/conf.yaml": None, "infra/all.yaml": [conf(), config_map("bad", NS, {"bad key": "x"})]},
        {"ConfigMap/conf": "deleted", "ConfigMap/bad": "failed"},
        fails=True,
    ),
    Scenario(
        "a Kustomization that moves to a broken one is deleted with its objects",
        TWO | {"apps/child.yaml": kustomization("child"), "child/conf.yaml": conf()},
        {
            "apps/child.yaml": None,
            "infra/child.yaml": kustomization("child"),
            "infra/again.yaml": kustomization("child"),
        },
        {"Kustomization/child": "failed", "ConfigMap/conf": "deleted"},
        fails=True,
    ),
    Scenario(
        "a claim that force deletes and cannot create again is a loss of data",
        {"cluster/apps.yaml": kustomization(force=True), "apps/claim.yaml": claim("ReadWriteOnce")},
        {"apps/claim.yaml": claim("Mistyped")},
        {"PersistentVolumeClaim/data": "failed"},
        fails=True,
        says="data-loss",
    ),
    Scenario(
        "an object that moves with an immutable edit is created anew once it is pruned",
        TWO | {"apps/conf.yaml": SEALED},
        {"apps/conf.yaml": None, "infra/all.yaml": [SEALED | conf(colour="red"), conf("other")]},
        {"ConfigMap/conf": "replaced", "ConfigMap/other": "created"},
        says="has pruned it",
    ),
    Scenario(
        "an object that moves, and is only created if absent, loses what was edited by hand",
        TWO | {"apps/conf.yaml": SEED},
        {"apps/conf.yaml": None, "infra/conf.yaml": SEED},
        {"ConfigMap/conf": "replaced"},
        drift=(ByHand("patch", conf(colour="by-hand")),),
        says="by-hand",
    ),
    Scenario(
        "an object that moves with an immutable edit fails if it is not pruned",
        TWO | {"cluster/apps.yaml": kustomization(prune=False), "apps/conf.yaml": SEALED},
        {"apps/conf.yaml": None, "infra/conf.yaml": SEALED | conf(colour="red")},
        {"ConfigMap/conf": "failed"},
        fails=True,
    ),
    Scenario(
        "a removed Kustomization takes its children along, by their policies",
        {
            "apps/all.yaml": [kustomization("gone"), kustomization("orphans", deletionPolicy="Orphan")],
            "gone/conf.yaml": conf("a"),
            "orphans/conf.yaml": conf("b"),
        },
        {"cluster/apps.yaml": None},
        {
            **dict.fromkeys(["Kustomization/apps", "Kustomization/gone", "Kustomization/orphans"], "deleted"),
            "ConfigMap/a": "deleted",
            "ConfigMap/b": "skipped",
        },
    ),
    Scenario(
        "a pruned Namespace takes along what is protected or still declared",
        {
            "apps/namespace.yaml": namespace(OTHER),
            "apps/kept.yaml": config_map("kept", OTHER, labels={K + "prune": "disabled"}),
            "apps/declared.yaml": config_map("declared", OTHER),
        },
        {"apps/namespace.yaml": None, "apps/kept.yaml": None},
        {"Namespace/NS-other": "deleted", "ConfigMap/kept": "deleted", "ConfigMap/declared": "deleted"},
        fails=True,
    ),
    Scenario(
        "a pruned CRD takes its resources along",
        {
            "apps/crd.yaml": custom_resource_definition("Widget", samples.GROUP),
            "apps/a.yaml": samples.new("Widget", "a"),
        },
        {"apps/crd.yaml": None},
        {"CustomResourceDefinition/widgets.NS.example.test": "deleted", "Widget/a": "deleted"},
        fails=True,
    ),
]
