"""Changes after which a controller cannot go on."""

from scripts.testbed.manifests import config_map, manifest
from tests.conformance.scenario import NS, Scenario, kustomization, source
from tests.conformance.table.parts import conf

TWO = {
    "cluster/apps.yaml": kustomization(dependsOn=[{"name": "infra"}]),
    "cluster/infra.yaml": kustomization("infra"),
    "apps/conf.yaml": conf("a"),
    "infra/conf.yaml": conf("i"),
}
EDITS = {"apps/conf.yaml": conf("a", "red"), "infra/conf.yaml": conf("i", "red")}
BOTH = {"Kustomization/infra": "configured", "ConfigMap/a": "configured", "ConfigMap/i": "configured"}


def infra(**spec):
    return {"cluster/infra.yaml": kustomization("infra", **spec)}


def release(**spec):
    chart = {"spec": {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "fleet"}}}
    return manifest(
        "helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", NS, spec={"interval": "24h", "chart": chart, **spec}
    )


CHART = {"apps/conf.yaml": conf(), "chart/Chart.yaml": {"apiVersion": "v2", "name": "web", "version": "1.0.0"}}
NO_REPOSITORY = {"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "nosuch"}}}

SCENARIOS = [
    Scenario(
        "stall: a dependsOn cycle",
        TWO,
        EDITS | infra(dependsOn=[{"name": "apps"}]),
        BOTH,
        fails=True,
        cause="Kustomization/apps",
        says="cycle",
    ),
    Scenario(
        "stall: a dependency that nothing provides",
        TWO,
        EDITS | infra(dependsOn=[{"name": "nosuch"}]),
        BOTH,
        fails=True,
        cause="Kustomization/nosuch",
        says="apps waits behind it",
    ),
    Scenario(
        "stall: a dependency is deleted",
        TWO,
        {"cluster/infra.yaml": None, "README.md": "Infrastructure is gone."},
        {"Kustomization/infra": "deleted", "ConfigMap/i": "deleted"},
        fails=True,
        cause="Kustomization/infra",
        says="which this change deletes",
    ),
    Scenario(
        "stall: a mistyped source",
        TWO,
        {"apps/conf.yaml": conf("a", "red")} | infra(source="fleat"),
        {"Kustomization/infra": "configured", "ConfigMap/a": "configured"},
        fails=True,
        cause="GitRepository/fleat",
        says="did you mean fleet",
    ),
    Scenario(
        "stall: variables that nothing provides",
        TWO,
        {"apps/conf.yaml": conf("a", "red")}
        | infra(postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "nosuch"}]}),
        {"Kustomization/infra": "configured", "ConfigMap/a": "configured"},
        fails=True,
        cause="Kustomization/infra",
        says="nosuch",
    ),
    Scenario(
        "stall: a chart source that nothing provides",
        CHART,
        {"apps/release.yaml": release(chart=NO_REPOSITORY)},
        {"HelmRelease/web": "created"},
        fails=True,
        cause="HelmRepository/nosuch",
        says="HelmRepository/",
    ),
    Scenario(
        "stall: values that nothing provides",
        CHART,
        {"apps/release.yaml": release(valuesFrom=[{"kind": "ConfigMap", "name": "nosuch"}])},
        {"HelmRelease/web": "created"},
        fails=True,
        cause="HelmRelease/web",
        says="nosuch",
    ),
    Scenario(
        "stall: a field that the schema refuses",
        TWO,
        infra(prnue=True),
        {"Kustomization/infra": "failed"},
        fails=True,
        cause="Kustomization/cluster",
        says="prnue",
    ),
    Scenario(
        "stall: an API version that is no longer served",
        TWO,
        {"apps/budget.yaml": manifest("policy/v1beta1", "PodDisruptionBudget", "web", NS, spec={"minAvailable": 1})},
        {"PodDisruptionBudget/web": "failed"},
        fails=True,
        cause="Kustomization/apps",
        says="policy/v1beta1",
    ),
    Scenario(
        "stall: a failing dependency holds up its dependents",
        TWO,
        EDITS | {"infra/bad.yaml": config_map("bad", NS, {"bad key": "x"})},
        {"ConfigMap/bad": "failed", "ConfigMap/a": "configured", "ConfigMap/i": "configured"},
        fails=True,
        cause="Kustomization/infra",
        says="on which it depends",
    ),
    Scenario(
        "stall: none where the dependency arrives in the same change",
        TWO,
        EDITS
        | infra(dependsOn=[{"name": "new"}])
        | {"cluster/new.yaml": [kustomization("new", "own"), source("own")], "new/conf.yaml": conf("n")},
        BOTH | {"Kustomization/new": "created", "GitRepository/own": "created", "ConfigMap/n": "created"},
    ),
    Scenario(
        "stall: a variable that the change leaves unset",
        TWO | infra(postBuild={"substitute": {"COLOUR": "red"}}),
        EDITS | {"infra/conf.yaml": conf("i", "dark ${COLUOR}")},
        {"ConfigMap/a": "configured", "ConfigMap/i": "configured"},
        fails=True,
        cause="Kustomization/infra",
        says="held up until ${COLUOR} is set",
    ),
]
