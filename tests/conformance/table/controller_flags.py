"""The controllers' flags and feature gates, and what differs between the releases of Flux."""

from scripts.testbed.manifests import config_map, deployment, manifest, namespace, overlay
from tests.conformance.scenario import NS, REGISTRY, ByHand, Pushed, Scenario, kustomization, source
from tests.conformance.table.parts import conf, role
from tests.conformance.table.releases import (
    COLOUR,
    chart,
    chart_files,
    coloured,
    configured,
    hook,
    release,
    releases,
    rendered,
    scenario,
    upgraded,
)

KUSTOMIZE, HELM = "kustomize-controller", "helm-controller"
VARIABLES = {"cluster/apps.yaml": kustomization(postBuild={"substitute": {"A": "b"}}), "apps/conf.yaml": conf()}
CONF = {"apps/conf.yaml": conf()}
RED = {"apps/conf.yaml": conf(colour="red")}
CHANGED = {"ConfigMap/conf": "configured"}
ADDED = ByHand("patch", manifest("v1", "ConfigMap", "conf", NS, data={"added": "yes"}), "lens")
WEB = deployment("web", NS, image="example.test/app:1")
IMAGES = overlay("web.yaml", images=[{"name": "example.test/app", "newTag": "2"}])
KEY = rendered("{{ .Release.Name }}-key").replace("  a:", "  {{ .Values.key | default `a` }}:")
RETRIES = {"remediation": {"retries": 1}}
SOURCES = "source.toolkit.fluxcd.io/v1"


def flagged(name, flags, *rest, controller=KUSTOMIZE, **more):
    return Scenario(f"flags: {name}", *rest, controller_flags=tuple((controller, flag) for flag in flags), **more)


def helm_flagged(name, flag, *rest, **more):
    return scenario(f"flags: {name}", *rest, controller_flags=((HELM, flag),), **more)


def gate(name, value="true"):
    return f"--feature-gates={name}={value}"


def from_registry(colour):
    spec = {
        "interval": "24h",
        "url": f"oci://{REGISTRY}/{NS}/web",
        "ref": {"tag": f"1.{colour == 'red':d}.0"},
        "insecure": True,
    }
    files = chart_files(rendered(version=".Chart.Version"), version=spec["ref"]["tag"])
    source = manifest(SOURCES, "OCIRepository", "web", NS, spec=spec)
    return {f"web-{colour}": Pushed(files)} | releases(
        source, release(chartRef={"kind": "OCIRepository", "name": "web"})
    )


SCENARIOS = [
    flagged(
        "with StrictPostBuildSubstitutions off, an unset variable is empty",
        [gate("StrictPostBuildSubstitutions", "false")],
        VARIABLES,
        {"apps/conf.yaml": conf(colour="dark${COLUOR}")},
        CHANGED,
        says="was left empty",
    ),
    flagged(
        "with StrictPostBuildSubstitutions on, it stalls",
        [gate("StrictPostBuildSubstitutions")],
        VARIABLES,
        {"apps/conf.yaml": conf(colour="dark${COLUOR}")},
        CHANGED,
        fails=True,
    ),
    flagged(
        "whether it covers a form with an operator goes by the release",
        [gate("StrictPostBuildSubstitutions")],
        VARIABLES,
        {"apps/conf.yaml": conf(colour="dark${COLUOR^^}")},
        CHANGED,
        fails=True,
    ),
    flagged(
        "--override-manager takes away what that manager added",
        ["--override-manager", "lens"],
        CONF,
        RED,
        CHANGED,
        drift=(ADDED,),
        says="Flux undoes what lens set",
    ),
    flagged(
        "--no-cross-namespace-refs refuses a source in another namespace",
        ["--no-cross-namespace-refs=true"],
        CONF,
        {
            "cluster/apps.yaml": kustomization(
                sourceRef={"kind": "GitRepository", "name": "fleet", "namespace": f"{NS}-other"}
            )
        }
        | {
            "cluster/other.yaml": [
                namespace(f"{NS}-other"),
                source() | {"metadata": {"name": "fleet", "namespace": f"{NS}-other"}},
            ]
        },
        {
            "Kustomization/apps": "configured",
            "Namespace/NS-other": "created",
            "GitRepository/NS-other/fleet": "created",
        },
        fails=True,
        says="--no-cross-namespace-refs",
    ),
    flagged(
        "--custom-apply-stage-kinds applies a Role before the stage that fails",
        ["--custom-apply-stage-kinds=rbac.authorization.k8s.io/Role"],
        CONF,
        RED | {"apps/more.yaml": [role("reader", "pods"), config_map("bad", NS, {"bad key": "x"})]},
        CHANGED | {"Role/reader": "created", "ConfigMap/bad": "failed"},
        fails=True,
        since=(2, 8),
    ),
    flagged(
        "with ExternalArtifact off, such a source is refused",
        [gate("ExternalArtifact", "false")],
        CONF,
        {
            "cluster/apps.yaml": [
                kustomization(sourceRef={"kind": "ExternalArtifact", "name": "bundle"}),
                manifest(
                    "source.extensions.fluxcd.io/v1beta1",
                    "ArtifactGenerator",
                    "bundler",
                    NS,
                    spec={
                        "sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}],
                        "artifacts": [{"name": "bundle", "copy": [{"from": "@repo/apps/**", "to": "@artifact/apps/"}]}],
                    },
                ),
            ]
        },
        {"Kustomization/apps": "configured", "ArtifactGenerator/bundler": "created"},
        fails=True,
        says="the feature gate ExternalArtifact",
    ),
    flagged(
        "without ObjectLevelWorkloadIdentity, an account for decryption is refused",
        [gate("ExternalArtifact", "false")],
        CONF,
        {"cluster/apps.yaml": kustomization(decryption={"provider": "sops", "serviceAccountName": "keys"})},
        {"Kustomization/apps": "configured"},
        fails=True,
        says="the feature gate ObjectLevelWorkloadIdentity",
    ),
    Scenario(
        "versions: an entry of spec.images merges with the file's, or replaces it",
        {"apps/kustomization.yaml": IMAGES, "apps/web.yaml": WEB},
        {"cluster/apps.yaml": kustomization(images=[{"name": "example.test/app", "newName": "example.test/other"}])},
        configured("Kustomization/apps", "Deployment/web"),
        says="example.test/other:2",
    ),
    Scenario(
        "versions: an object in crds/ that is no CRD is ignored, or applied",
        chart(COLOUR, crds=[config_map("stray", NS)]) | CONF,
        releases(coloured("blue")),
        {"HelmRelease/web": "created", "ConfigMap/web": "created"},
    ),
    helm_flagged(
        "UseHelm3Defaults installs on the client side, and leaves hooks unlabelled",
        gate("UseHelm3Defaults"),
        chart({"all": COLOUR, "hook": hook("web-hook", "pre-install")}),
        releases(coloured("blue")),
        {"HelmRelease/web": "created", "ConfigMap/web": "created", "ConfigMap/web-hook": "created"},
        since=(2, 8),
    ),
    helm_flagged(
        "DefaultToRetryOnFailure does not roll a failed upgrade back",
        gate("DefaultToRetryOnFailure"),
        chart({"all": COLOUR, "key": KEY}) | releases(coloured("blue", upgrade=RETRIES)),
        releases(release(values={"colour": "red", "key": "not valid"}, upgrade=RETRIES)),
        upgraded("web") | {"ConfigMap/web-key": "failed"},
        fails=True,
        since=(2, 8, 2),
    ),
    helm_flagged(
        "DisableChartDigestTracking leaves the digest out of a chart's version",
        gate("DisableChartDigestTracking"),
        from_registry("blue"),
        from_registry("red"),
        configured("OCIRepository/web", "ConfigMap/web"),
        says='"to": "1.1.0"',
    ),
    helm_flagged(
        "--override-manager lets drift detection take away what that manager added",
        "--override-manager=lens",
        chart(rendered("conf")) | releases(release(driftDetection={"mode": "enabled"})),
        {"README.md": "words"},
        CHANGED,
        drift=(ADDED,),
        since=(2, 8),
    ),
]
