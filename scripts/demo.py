"""Show a diff of examples/fleet against a throwaway cluster, and then a merge that is stopped with no cluster."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from scripts.testbed import flux_records
from scripts.testbed.checkout import Checkout
from scripts.testbed.flux_records import Object
from scripts.testbed.local_cluster import LocalCluster
from scripts.testbed.manifests import deployment, secret
from scripts.testbed.workspace import workspace

FLEET = Path(__file__).resolve().parents[1] / "examples/fleet"
CHANGES = FLEET / "changes.patch"
BOOTSTRAP = FLEET / "clusters/demo/flux-system/gotk-sync.yaml"
PULL_SECRET = "base/registry/pull-secret.sops.yaml"
COMMAND = ("kubectl", "fluxdiff", "diff")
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


def expanded(resource_set: Object) -> list[Object]:
    """The example's templates use nothing but `inputs.name`."""
    template = yaml.safe_dump(resource_set["spec"]["resources"])
    texts = (template.replace("<< inputs.name >>", inputs["name"]) for inputs in resource_set["spec"]["inputs"])
    return [obj for text in texts for obj in yaml.safe_load(text)]


def install(release: Object, checkout: Checkout, cluster: LocalCluster) -> None:
    values = checkout.folder / "values.yaml"
    values.write_text(yaml.safe_dump(release["spec"]["values"]))
    name, namespace = release["metadata"]["name"], release["metadata"]["namespace"]
    chart, kubeconfig = release["spec"]["chart"]["spec"]["chart"], cluster.harness_kubeconfig()
    where = ("--namespace", namespace, "--kubeconfig", kubeconfig)
    checkout.call("helm", "install", name, chart, "--values", values, *where)
    # Under Flux, the controller labels these objects, and is their field manager.
    labels = {"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": namespace}
    for obj in filter(None, yaml.safe_load_all(checkout.call("helm", "get", "manifest", name, *where))):
        obj["metadata"]["namespace"] = namespace
        entries = [entry | {"manager": "helm-controller"} for entry in cluster.get(obj)["metadata"]["managedFields"]]
        cluster.patch(obj, {"metadata": {"labels": labels, "managedFields": entries}})
    cluster.set_status(release, {"conditions": [flux_records.ready("InstallSucceeded", "Helm install succeeded")]})


def deploy_fleet(folder: Path, cluster: LocalCluster) -> Checkout:
    source, root = yaml.safe_load_all(BOOTSTRAP.read_text())
    checkout = Checkout(folder, source["spec"]["url"])
    shutil.copytree(FLEET, checkout.root, ignore=shutil.ignore_patterns(CHANGES.name), dirs_exist_ok=True)
    # Built before the encryption, since the cluster holds what Flux has decrypted.
    tree = list(build_tree(checkout, root))
    checkout.encrypt(PULL_SECRET)
    revision = checkout.commit("Add the fleet")
    checkout.git("update-ref", "refs/remotes/origin/main", "HEAD")
    for kustomization, objects in tree:
        cluster.record_applied(kustomization, objects, revision)
        for obj in objects:
            if obj["kind"] == "ResourceSet":
                cluster.record_applied(obj, expanded(obj), revision)
            elif obj["kind"] == "HelmRelease":
                install(obj, checkout, cluster)
    cluster.apply(secret("sops-age", "flux-system", {"age.agekey": "stands for the cluster's key"}))
    cluster.set_status(source, flux_records.source_status(revision))
    checkout.env["KUBECONFIG"] = str(cluster.kubeconfig)
    return checkout


def change_fleet(checkout: Checkout, cluster: LocalCluster) -> None:
    """Edit the checkout, rotate its secret, and scale a Deployment by hand."""
    checkout.git("apply", str(CHANGES))
    checkout.encrypt(PULL_SECRET, (FLEET / PULL_SECRET).read_text().replace("not-a-real", "another-made-up"))
    cluster.patch(deployment("blog", "blog"), {"spec": {"replicas": 5}}, manager="kubectl-edit")


def break_fleet(checkout: Checkout) -> None:
    """Make two mistakes that build, and that only an API server or a look at the references finds."""
    checkout.git("restore", ".")
    resources = "          resources:\n            requests: {memory: 1Gi}\n            limits: {memory: 512Mi}\n"
    checkout.edit("apps/shop/deployment.yaml", "          ports:\n", f"{resources}          ports:\n")
    checkout.edit("apps/shop/service.yaml", "app: shop", "app: store")


def show(checkout: Checkout, *flags: str, expected_code: int) -> None:
    print(f"\n$ git status --short\n{checkout.call('git', 'status', '--short')}")
    print("$", *COMMAND, *flags, flush=True)
    env = checkout.env | {name: os.environ[name] for name in TERMINAL_VARIABLES if name in os.environ}
    del env["FLUXDIFF_SCRATCH_CLUSTER"]
    code = subprocess.run([*COMMAND, *flags], cwd=checkout.root, env=env).returncode
    if code != expected_code:
        sys.exit(f"error: the diff exited with {code}, and should have with {expected_code}")


def main() -> None:
    with workspace() as folder:
        print("Starting etcd and kube-apiserver on loopback, and loading examples/fleet", flush=True)
        with LocalCluster(folder / "cluster") as cluster:
            checkout = deploy_fleet(folder, cluster)
            # A plugin that cannot even start exits with 1 too.
            checkout.call("kubectl", "fluxdiff", "version")
            change_fleet(checkout, cluster)
            show(checkout, expected_code=1)
        print("\nExit code 1 means that it found changes. The cluster is now stopped, and another branch is reviewed.")
        break_fleet(checkout)
        show(checkout, "--base", "main", expected_code=2)
    print("\nExit code 2 fails the required check, so this merge is stopped.")


if __name__ == "__main__":
    main()
