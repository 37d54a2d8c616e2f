"""Load examples/fleet into a throwaway cluster, change the checkout, and show the diff."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from scripts import flux_records
from scripts.checkout import Checkout
from scripts.flux_records import Object
from scripts.local_cluster import LocalCluster
from scripts.manifests import secret
from scripts.workspace import workspace

FLEET = Path(__file__).resolve().parents[1] / "examples/fleet"
CHANGES = FLEET / "changes.patch"
BOOTSTRAP = FLEET / "clusters/demo/flux-system/gotk-sync.yaml"
TERMINAL_VARIABLES = ("TERM", "NO_COLOR", "COLUMNS")


def build_tree(checkout: Checkout, kustomization: Object) -> Iterator[tuple[Object, list[Object]]]:
    """Each Kustomization with its objects, parents first. flux builds them, so the plugin is not its own judge."""
    file = checkout.folder / "kustomization-to-build.yaml"
    file.write_text(yaml.safe_dump(kustomization))
    name, path = kustomization["metadata"]["name"], kustomization["spec"]["path"]
    built = checkout.call("flux", "build", "ks", name, f"--path={path}", f"--kustomization-file={file}", "--dry-run")
    objects = [obj for obj in yaml.safe_load_all(built) if obj]
    yield kustomization, objects
    children = [obj for obj in objects if obj["kind"] == "Kustomization" and obj["metadata"]["name"] != name]
    for child in sorted(children, key=lambda child: "dependsOn" in child["spec"]):
        yield from build_tree(checkout, child)


def deploy_fleet(folder: Path, cluster: LocalCluster) -> Checkout:
    source, root = yaml.safe_load_all(BOOTSTRAP.read_text())
    checkout = Checkout(folder, source["spec"]["url"])
    shutil.copytree(FLEET, checkout.root, ignore=shutil.ignore_patterns(CHANGES.name), dirs_exist_ok=True)
    # Built before the encryption, since the cluster holds what Flux has decrypted.
    tree = list(build_tree(checkout, root))
    for file in checkout.root.rglob("*.sops.yaml"):
        checkout.encrypt(str(file.relative_to(checkout.root)))
    revision = checkout.commit("Add the fleet")
    for kustomization, objects in tree:
        cluster.record_applied(kustomization, objects, revision)
    cluster.apply(secret("sops-age", "flux-system", {"age.agekey": "stands for the cluster's key"}))
    cluster.set_status(source, flux_records.source_status(revision))
    return checkout


def main() -> None:
    with workspace() as folder:
        print("Starting etcd and kube-apiserver on loopback, and loading examples/fleet", flush=True)
        with LocalCluster(folder / "cluster") as cluster:
            checkout = deploy_fleet(folder, cluster)
            # A plugin that cannot even start exits with 1 too.
            checkout.call("kubectl", "fluxdiff", "version")
            checkout.git("apply", str(CHANGES))
            print(f"\n$ git status --short\n{checkout.call('git', 'status', '--short')}")
            print("$ kubectl fluxdiff diff", flush=True)
            terminal = {name: os.environ[name] for name in TERMINAL_VARIABLES if name in os.environ}
            env = {**checkout.env, **terminal, "KUBECONFIG": str(cluster.kubeconfig)}
            code = subprocess.run(["kubectl", "fluxdiff", "diff"], cwd=checkout.root, env=env).returncode
    if code != 1:
        sys.exit(f"error: the diff exited with {code}; it should have found changes and exited with 1")
    print("\nThe diff exited with 1, which means that it found changes. The servers are stopped.")


if __name__ == "__main__":
    main()
