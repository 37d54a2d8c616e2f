"""The workload: services of seven objects each, one of which is a SOPS Secret, and one changed image."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from scripts.testbed import flux_records, manifests
from scripts.testbed.checkout import Checkout
from scripts.testbed.flux_records import Object
from scripts.testbed.local_cluster import LocalCluster

FLUX = "flux-system"
CLUSTER_PATH = "clusters/bench"
OLD_IMAGE, NEW_IMAGE = "example.test/app:1", "example.test/app:2"
SECRET_VALUES = {"username": "benchmark", "password": "made-up-for-the-benchmark"}
OBJECTS_PER_SERVICE = 7


class Workload:
    """A checkout, and what a cluster holds once Flux has applied its last commit."""

    def __init__(self, folder: Path) -> None:
        self.checkout = Checkout(folder, "https://git.example.test/platform/fleet")
        self.source = manifests.git_repository(FLUX, FLUX, self.checkout.url)
        self.prerequisites: list[Object] = []
        self.applied: list[tuple[Object, list[Object]]] = []
        self.revision = ""
        self.diff_arguments: list[str] = []

    @contextmanager
    def deployed(self) -> Iterator[LocalCluster]:
        """A cluster of its own that holds the committed state, so that no shape slows the next."""
        with LocalCluster(self.checkout.folder / "cluster") as cluster:
            cluster.define(self.prerequisites)
            cluster.apply(self.source)
            cluster.set_status(self.source, flux_records.source_status(self.revision))
            for kustomization, objects in self.applied:
                cluster.record_applied(kustomization, objects, self.revision)
            self.connect(cluster, cluster.port)
            yield cluster

    def connect(self, cluster: LocalCluster, port: int) -> None:
        """Have the programs reach `cluster` through a loopback port."""
        kubeconfig = self.checkout.folder / "kubeconfig"
        kubeconfig.write_text(yaml.safe_dump(cluster.kubeconfig_document(f"https://127.0.0.1:{port}")))
        self.checkout.env["KUBECONFIG"] = str(kubeconfig)


class Fleet(Workload):
    """A committed checkout whose working tree has one change.

    With `split`, each service has a Kustomization of its own under a root; otherwise one holds them all.
    """

    def __init__(self, folder: Path, services: int, *, split: bool) -> None:
        super().__init__(folder)
        names = [f"service-{number:03}" for number in range(services)]
        objects = self._write_services(names)
        if split:
            children = [_kustomization(name, f"apps/{name}") for name in names]
            for name, child in zip(names, children, strict=True):
                self.checkout.write(f"{CLUSTER_PATH}/{name}.yaml", child)
            root = manifests.flux_kustomization(FLUX, FLUX, FLUX, path=f"./{CLUSTER_PATH}")
            self.applied = [(root, children), *zip(children, objects, strict=True)]
            self.diff_arguments = ["diff", "kustomization", FLUX, f"--path=./{CLUSTER_PATH}", "--recursive"]
            self.diff_arguments.append(f"--local-sources=GitRepository/{FLUX}/{FLUX}=.")
        else:
            self.checkout.write("apps/kustomization.yaml", manifests.overlay(*names))
            self.applied = [(_kustomization("apps", "apps"), [obj for service in objects for obj in service])]
            self.diff_arguments = ["diff", "kustomization", "apps", "--path=./apps"]
        self.diff_arguments += [f"--namespace={FLUX}", "--progress-bar=false", "--timeout=30m"]
        self.revision = self.checkout.commit()
        self.checkout.edit(f"apps/{names[0]}/workload.yaml", OLD_IMAGE, NEW_IMAGE)

    def _write_services(self, names: list[str]) -> list[list[Object]]:
        # sops runs once: the Secret gets its namespace from the overlay, so every copy is valid.
        first = f"apps/{names[0]}/secret.yaml"
        encrypted = self.checkout.encrypt(first, manifests.secret("login", None, SECRET_VALUES)).read_text()
        objects = []
        for name in names:
            workload = _workload(name)
            overlay = manifests.overlay("workload.yaml", "secret.yaml", namespace=name)
            self.checkout.write(f"apps/{name}/kustomization.yaml", overlay)
            self.checkout.write(f"apps/{name}/workload.yaml", *workload)
            self.checkout.write(f"apps/{name}/secret.yaml", encrypted)
            objects.append([*workload, manifests.secret("login", name, SECRET_VALUES)])
        return objects


def _kustomization(name: str, path: str) -> Object:
    return manifests.flux_kustomization(name, FLUX, FLUX, path=f"./{path}", decryption={"provider": "sops"})


def _workload(name: str) -> list[Object]:
    settings = {f"OPTION_{letter}": f"{name} {letter}" for letter in "ABCDEFGHIJ"}
    return [
        manifests.namespace(name),
        manifests.service_account(name, name),
        manifests.config_map(name, name, settings),
        manifests.deployment(name, name, image=OLD_IMAGE, env=settings),
        manifests.service(name, name),
        manifests.ingress(name, name, host=f"{name}.example.test"),
    ]


def large_definitions(folder: Path, count: int) -> Checkout:
    """One Kustomization of `count` CRDs of about 100 kB each, one of which the working tree changes."""
    checkout = Workload(folder).checkout
    field = {"type": "string", "description": f"Such as {OLD_IMAGE}. " + "Any text will do here. " * 4}
    section = {"type": "object", "properties": {f"field{number}": field for number in range(25)}}
    schema = {"type": "object", "properties": {f"section{number}": section for number in range(20)}}
    for number in range(count):
        definition = manifests.custom_resource_definition(f"Kind{number}", "example.test")
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
        checkout.write(f"{CLUSTER_PATH}/kind{number}.yaml", definition)
    checkout.commit()
    checkout.edit(f"{CLUSTER_PATH}/kind0.yaml", OLD_IMAGE, NEW_IMAGE)
    return checkout
