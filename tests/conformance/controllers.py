"""Flux's real controllers, as plain processes on loopback beside a `LocalCluster`."""

import os
import shutil
from pathlib import Path

import yaml

from scripts import tools
from scripts.testbed.local_cluster import free_ports

VARIABLE = "FLUX_CONTROLLERS"
OPERATOR = "flux-operator"
PROGRAMS = ("source-controller", "source-watcher", "kustomize-controller", "helm-controller", OPERATOR)
WAITING = "harness-waiting"
"""helm-controller does not see a HelmRelease with this label."""
KINDS = ("GitRepository", "ArtifactGenerator", "Kustomization", "HelmRelease", "ResourceSet")


def programs_for(scenarios):
    """Flux Operator is no part of Flux, so it runs only for the scenarios that have its objects."""
    needs_operator = "fluxcd.controlplane.io" in repr(scenarios)
    return [program for program in PROGRAMS if program != OPERATOR or needs_operator]


def controllers_folder(programs=PROGRAMS):
    """The folder in FLUX_CONTROLLERS. Raises SetupError with everything that it lacks."""
    expected = f"a folder with the programs {', '.join(programs)}, and their CRDs in crds/*.yaml"
    if not os.environ.get(VARIABLE):
        raise tools.SetupError(f"set {VARIABLE} to {expected}")
    folder = Path(os.environ[VARIABLE]).resolve()
    defined = {definition["spec"]["names"]["kind"] for definition in definitions(folder)}
    missing = [f"the program {program}" for program in programs if not shutil.which(program, path=folder)]
    missing += [f"the CRD of {kind}" for kind in KINDS if kind not in defined]
    if missing:
        raise tools.SetupError(f"{folder} lacks {', '.join(missing)}; {VARIABLE} must name {expected}")
    return folder


def definitions(folder):
    documents = (yaml.load_all(file.read_bytes(), yaml.CSafeLoader) for file in sorted(folder.glob("crds/*.yaml")))
    return [obj for found in documents for obj in found if obj and obj["kind"] == "CustomResourceDefinition"]


def start_controllers(cluster, folder, programs=PROGRAMS):
    """They stop with `cluster`, and log into its folder. Each would listen on every interface unless told not to."""
    cluster.define(definitions(folder))
    kubeconfig = cluster.harness_kubeconfig()
    environment = {
        "PATH": os.environ["PATH"],
        "GOGC": os.environ.get("GOGC", "100"),
        "HOME": str(cluster.folder),
        "TMPDIR": str(cluster.folder),
        "KUBECONFIG": str(kubeconfig),
        "RUNTIME_NAMESPACE": "flux-system",
    }

    def start(program, *flags, **variables):
        common = ["--metrics-addr=0", "--health-addr=0", "--enable-leader-election=false", "--concurrent=8"]
        cluster.start(folder / program, *common, "--requeue-dependency=1s", *flags, env=environment | variables)

    for program, port in zip(("source-controller", "source-watcher"), free_ports(2), strict=True):
        storage(cluster, program).mkdir()
        addresses = [f"--storage-{flag}=127.0.0.1:{port}" for flag in ("addr", "adv-addr")]
        start(program, f"--storage-path={storage(cluster, program)}", *addresses)
    start("kustomize-controller", "--feature-gates=ExternalArtifact=true")
    start("helm-controller", "--feature-gates=ExternalArtifact=true", f"--watch-label-selector=!{WAITING}")
    if OPERATOR in programs:
        # The operator refuses to run outside FIPS mode.
        start(OPERATOR, "--web-server-port=0", f"--storage-path={cluster.folder}", GODEBUG="fips140=on")
    cluster.start(
        tools.controller_manager(),
        f"--kubeconfig={kubeconfig}",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
        "--controllers=namespace,garbagecollector,pvc-protection,pv-protection",
        env=environment,
    )


def storage(cluster, program):
    """Where a controller keeps the artifacts that it serves."""
    return cluster.folder / f"{program}-storage"
