"""Install the programs that the tests, the demo and the benchmark run, into a cache that clones share.

`python -m scripts.tools` installs all of them and prints the folders to put on PATH.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

# conda-forge package -> the programs we take from it
Packages = Mapping[str, Sequence[str]]

CLIENTS: Packages = {
    "actionlint==1.7.12": ["actionlint"],
    "age==1.3.1": ["age", "age-keygen"],
    "flux==2.8.8": ["flux"],
    "go-sops==3.13.1": ["sops"],
    "kubernetes-client==1.34.3": ["kubectl"],
    "kubernetes-helm==4.2.0": ["helm"],
    "kustomize==5.8.1": ["kustomize"],
}
SERVERS: Packages = {"etcd==3.4.16": ["etcd"], "kubernetes-server==1.34.3": ["kube-apiserver"]}
HELM_3: Packages = {"kubernetes-helm==3.19.0": ["helm"]}

GITEA: Packages = {"gitea==1.25.5": ["gitea"]}
CONFTEST: Packages = {"conftest==0.68.0": ["conftest"]}

REGISTRY = "docker-registry"


class SetupError(Exception):
    """A program could not be had; the message says what to do."""


def cache_folder() -> Path:
    """Where downloads are kept. Deleting it is safe."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubectl-fluxdiff-dev"


# Fixed at import, because tests run with a HOME of their own.
CACHE = cache_folder()


def put_on_path() -> list[Path]:
    """Put the pinned clients, etcd and kube-apiserver first on this process's PATH."""
    # The clients come first: a KUBEBUILDER_ASSETS folder has a kubectl of its own.
    folders = [conda_programs(CLIENTS), _server_folder()]
    os.environ["PATH"] = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    return folders


def helm_3() -> Path:
    """The last major version of helm, which is not on PATH."""
    return conda_programs(HELM_3) / "helm"


def controller_manager() -> Path:
    """kube-controller-manager, which comes in the API server's package and is not on PATH."""
    return conda_programs(SERVERS).parent / "prefix/bin/kube-controller-manager"


def registry() -> Path:
    """A real OCI registry: the one on PATH, else Debian's, unpacked without root and without its service."""
    if found := shutil.which(REGISTRY):
        return Path(found)
    return _cached(REGISTRY, _unpack_registry) / "usr/bin" / REGISTRY


def conda_programs(packages: Packages) -> Path:
    """A folder that holds the packages' listed programs and nothing else."""

    def install(folder: Path) -> None:
        asyncio.run(_install_from_conda_forge(list(packages), folder / "prefix"))
        (folder / "bin").mkdir()
        for programs in packages.values():
            for program in programs:
                (folder / "bin" / program).symlink_to(f"../prefix/bin/{program}")

    pins = hashlib.sha256(repr(sorted(packages.items())).encode()).hexdigest()[:12]
    return _cached(f"conda-{pins}", install) / "bin"


def _server_folder() -> Path:
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if not assets:
        return conda_programs(SERVERS)
    for programs in SERVERS.values():
        for program in programs:
            if not shutil.which(program, path=assets):
                raise SetupError(f"KUBEBUILDER_ASSETS is {assets}, which has no {program}")
    return Path(assets).resolve()


def _cached(name: str, install: Callable[[Path], None]) -> Path:
    """Run `install` once for a folder of the cache, even if several processes ask together."""
    folder = CACHE / name
    finished = folder / ".finished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            # Installed in place, because conda packages embed their prefix.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            finished.touch()
    return folder


async def _install_from_conda_forge(specs: list[str], prefix: Path) -> None:
    import rattler  # not needed once the cache is filled
    from rattler import exceptions

    print(f"Installing from conda-forge: {' '.join(specs)}", file=sys.stderr)
    try:
        gateway = rattler.Gateway(cache_dir=CACHE / "repodata")
        records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=sys.stderr.isatty())
    except (exceptions.GatewayError, exceptions.SolverError, exceptions.InstallerError) as error:
        advice = "\nSet KUBEBUILDER_ASSETS to a folder with etcd and kube-apiserver." if specs == list(SERVERS) else ""
        raise SetupError(f"cannot install {' '.join(specs)}: {error}{advice}") from error


def _unpack_registry(folder: Path) -> None:
    advice = f"put the Distribution project's `registry` program on PATH under the name {REGISTRY}"
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise SetupError(f"the tests need an OCI registry, and there is no apt-get to fetch one: {advice}")
    print(f"Unpacking the Debian package {REGISTRY}", file=sys.stderr)
    # Private lists, because the system's may be empty and only root can update them.
    apt = folder / "apt"
    (apt / "lists/partial").mkdir(parents=True)
    apt_get = ["apt-get", "-qq", "-o", f"Dir::State::Lists={apt / 'lists'}", "-o", f"Dir::Cache={apt}"]
    # One broken third-party source fails the update but not the download.
    update = subprocess.run([*apt_get, "update"], capture_output=True, text=True)
    download = subprocess.run([*apt_get, "download", REGISTRY], cwd=apt, capture_output=True, text=True)
    if download.returncode:
        raise SetupError(f"apt-get cannot download {REGISTRY}: {advice}\n{update.stderr}{download.stderr}")
    subprocess.run(["dpkg-deb", "--extract", next(apt.glob("*.deb")), folder], check=True)
    shutil.rmtree(apt)


def main() -> None:
    try:
        folders = put_on_path()
        helm_3()
        print(os.pathsep.join(map(str, [*folders, registry().parent])))
    except SetupError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
