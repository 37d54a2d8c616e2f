"""The workload that most real repositories resemble: a Kustomization and a HelmRelease for each application."""

from pathlib import Path

import yaml

from scripts.bench.fleet import FLUX, NEW_IMAGE, OLD_IMAGE, Workload
from scripts.testbed import manifests
from scripts.testbed.checkout import Checkout
from scripts.testbed.flux_records import Object

_BACKUP_GROUP = "backup.example.test"
_BACKUP_KINDS = ("Backup", "Schedule")
_HELM_RELEASE = "helm.toolkit.fluxcd.io/v2", "HelmRelease"
_RETRIES = {"upgrade": {"remediation": {"retries": 2}}}
_SOURCE_FLAG = f"--local-sources=GitRepository/{FLUX}/{FLUX}=."


class Applications(Workload):
    """A committed checkout whose working tree changes one application's image.

    Each of `clusters` folders has a Kustomization `apps`, which patches the Kustomization of every application, which
    in turn patches its HelmRelease, adds a shared component and substitutes a variable.
    """

    def __init__(self, folder: Path, applications: int, *, clusters: int = 1) -> None:
        super().__init__(folder)
        write = self.checkout.write
        names = [f"app-{number:03}" for number in range(applications)]
        child_defaults = {"patches": [_patch(*_HELM_RELEASE, _RETRIES)]}
        patch = _patch("kustomize.toolkit.fluxcd.io/v1", "Kustomization", child_defaults)
        parent = manifests.flux_kustomization("apps", FLUX, FLUX, patches=[patch])
        for number in range(clusters):
            root = manifests.flux_kustomization(FLUX, FLUX, FLUX, path=f"./clusters/{number:02}")
            write(f"clusters/{number:02}/{FLUX}/gotk-sync.yaml", self.source, root)
            write(f"clusters/{number:02}/apps.yaml", parent)
        component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["all.yaml"]}
        write("components/backup/kustomization.yaml", component)
        write("components/backup/all.yaml", *_backups("${APP}", None))
        write("apps/kustomization.yaml", manifests.overlay(*(f"{name}/ks.yaml" for name in names)))
        children = []
        for name in names:
            spec: Object = {"components": ["../../../components/backup"], "postBuild": {"substitute": {"APP": name}}}
            spec |= {"path": f"./apps/{name}/app", "targetNamespace": name}
            write(f"apps/{name}/ks.yaml", manifests.flux_kustomization(name, FLUX, FLUX, **spec))
            write(f"apps/{name}/app/kustomization.yaml", manifests.overlay("all.yaml"))
            write(f"apps/{name}/app/all.yaml", *_application(name, None, {}))
            children.append(manifests.flux_kustomization(name, FLUX, FLUX, **spec, **child_defaults))
        self.prerequisites = [manifests.custom_resource_definition(kind, _BACKUP_GROUP) for kind in _BACKUP_KINDS]
        self.prerequisites += map(manifests.namespace, names)
        self.applied = [(parent, children)]
        for name, child in zip(names, children, strict=True):
            self.applied.append((child, [*_application(name, name, _RETRIES), *_backups(name, name)]))
        self.revision = self.checkout.commit()
        self.checkout.edit(f"apps/{names[0]}/app/all.yaml", OLD_IMAGE, NEW_IMAGE)

        subject = ["kustomization", "apps", "--path=./apps", f"--namespace={FLUX}", "--recursive", _SOURCE_FLAG]
        self.diff_arguments = ["diff", *subject, "--progress-bar=false", "--timeout=30m"]
        self.flux_build_arguments = ["build", *subject, "--dry-run", "--kustomization-file=clusters/00/apps.yaml"]


def _patch(api_version: str, kind: str, spec: Object) -> Object:
    return {"target": {"kind": kind}, "patch": yaml.safe_dump(manifests.manifest(api_version, kind, "any", spec=spec))}


def _backups(name: str, namespace: str | None) -> list[Object]:
    spec = {"claim": name}
    return [manifests.manifest(f"{_BACKUP_GROUP}/v1", kind, name, namespace, spec=spec) for kind in _BACKUP_KINDS]


def _application(name: str, namespace: str | None, release_defaults: Object) -> list[Object]:
    env = {f"OPTION_{letter}": f"{name} {letter}" for letter in "ABCDEFGHIJ"}
    values = {f"part{number}": {"image": OLD_IMAGE, "env": env} for number in range(5)}
    chart = {"interval": "1h", "url": "oci://registry.example.test/app", "ref": {"tag": "1.0.0"}}
    release = {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": name}, "values": values}
    return [
        manifests.config_map(name, namespace),
        manifests.manifest("source.toolkit.fluxcd.io/v1", "OCIRepository", name, namespace, spec=chart),
        manifests.manifest(*_HELM_RELEASE, name, namespace, spec=release | release_defaults),
    ]


def with_charts(folder: Path, applications: int) -> Checkout:
    """Each application has a Kustomization, and a release of one chart with four objects. Nothing is changed."""
    workload = Workload(folder)
    write, release = workload.checkout.write, "{{ .Release.Name }}"
    write(
        f"clusters/00/{FLUX}/gotk-sync.yaml",
        workload.source,
        manifests.flux_kustomization(FLUX, FLUX, FLUX, path="./clusters/00"),
    )
    write("chart/Chart.yaml", {"apiVersion": "v2", "name": "app", "version": "1.0.0"})
    makers = (manifests.deployment, manifests.service, manifests.ingress, manifests.config_map)
    write("chart/templates/all.yaml", *(make(release) for make in makers))
    chart = {"spec": {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": FLUX, "namespace": FLUX}}}
    for name in (f"app-{number:03}" for number in range(applications)):
        write(f"clusters/00/{name}.yaml", manifests.flux_kustomization(name, FLUX, FLUX))
        own = manifests.manifest(*_HELM_RELEASE, name, name, spec={"interval": "1h", "chart": chart})
        write(f"{name}/all.yaml", manifests.namespace(name), own)
    workload.checkout.commit()
    return workload.checkout
