"""Flux's real controllers, as plain processes on loopback beside a `LocalCluster`."""

import os
import shutil
from pathlib import Path

import yaml

from kubectl_fluxdiff.model import flux_releases
from scripts import tools
from scripts.testbed.local_cluster import free_ports
from scripts.testbed.manifests import controller

VARIABLE = "FLUX_CONTROLLERS"
OPERATOR = "flux-operator"
PROGRAMS = ("source-controller", "source-watcher", "kustomize-controller", "helm-controller", OPERATOR)
WAITING = "harness-waiting"
"""helm-controller does not see a HelmRelease with this label."""
KINDS = ("GitRepository", "ArtifactGenerator", "Kustomization", "HelmRelease", "ResourceSet")

NEWEST = {"kustomize-controller": "1.9.4", "helm-controller": "1.6.2"}
"""The versions of the programs, unless versions.yaml in their folder gives others."""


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


class Controllers:
    """They stop with `cluster`, and log into its folder. Each would listen on every interface unless told not to."""

    def __init__(self, cluster, folder, programs=PROGRAMS):
        self._cluster, self._folder = cluster, folder
        file = folder / "versions.yaml"
        self.versions = NEWEST | (yaml.safe_load(file.read_text()) if file.exists() else {})
        cluster.define(definitions(folder))
        kubeconfig = cluster.harness_kubeconfig()
        self._environment = {
            "PATH": os.environ["PATH"],
            "GOGC": os.environ.get("GOGC", "100"),
            "HOME": str(cluster.folder),
            "TMPDIR": str(cluster.folder),
            "KUBECONFIG": str(kubeconfig),
            "RUNTIME_NAMESPACE": "flux-system",
        }
        for program, port in zip(("source-controller", "source-watcher"), free_ports(2), strict=True):
            storage(cluster, program).mkdir()
            addresses = [f"--storage-{flag}=127.0.0.1:{port}" for flag in ("addr", "adv-addr")]
            self._start(program, f"--storage-path={storage(cluster, program)}", *addresses)
        self._flags = None
        self.use_flags(())
        if OPERATOR in programs:
            # The operator refuses to run outside FIPS mode.
            self._start(OPERATOR, "--web-server-port=0", f"--storage-path={cluster.folder}", GODEBUG="fips140=on")
        cluster.start(
            tools.controller_manager(),
            f"--kubeconfig={kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            "--controllers=namespace,garbagecollector,pvc-protection,pv-protection",
            env=self._environment,
        )

    @property
    def are_newest(self):
        return self.flux_version("kustomize-controller")[:2] == flux_releases.NEWEST[:2]

    def flux_version(self, program):
        return flux_releases.release_with(program, flux_releases.parsed(self.versions[program]))

    def use_flags(self, flags):
        """Start two of them again with a scenario's `controller_flags`. The plugin reads those in Deployments."""
        if flags != self._flags:
            self._flags = flags
            for deployment in deployments(flags, self.versions):
                name = deployment["metadata"]["name"]
                own = [f"--watch-label-selector=!{WAITING}"] * (name == "helm-controller")
                self._start(name, *deployment["spec"]["template"]["spec"]["containers"][0]["args"], *own)
                self._cluster.apply(deployment)

    def _start(self, program, *flags, **variables):
        common = ["--metrics-addr=0", "--health-addr=0", "--enable-leader-election=false", "--concurrent=8"]
        command = [self._folder / program, *common, "--requeue-dependency=1s", *flags]
        self._cluster.start(*command, env=self._environment | variables)


def deployments(flags, versions=NEWEST):
    """`flags` are pairs of a controller and one of its flags."""
    return [
        controller(
            name, version, "--feature-gates=ExternalArtifact=true", *(flag for own, flag in flags if own == name)
        )
        for name, version in versions.items()
    ]


def storage(cluster, program):
    """Where a controller keeps the artifacts that it serves."""
    return cluster.folder / f"{program}-storage"
