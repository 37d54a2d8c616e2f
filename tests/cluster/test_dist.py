"""What `make dist` builds, installed the way krew and pip install it."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kubectl_fluxdiff import __version__
from scripts.release import PROJECT, krew
from scripts.release.platforms import PLATFORMS, PYTHONS
from scripts.testbed import manifests
from tests.support.pythons import find_python

# One worker runs them all, so that the release is built once.
pytestmark = pytest.mark.xdist_group("dist")


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "scripts.release", f"--output={folder}"], cwd=PROJECT, check=True)
    return folder


@pytest.fixture(scope="module")
def manifest(dist):
    return yaml.safe_load((dist / "fluxdiff.yaml").read_text())


@pytest.fixture(scope="module")
def krew_link(dist, manifest, tmp_path_factory):
    """Do as `kubectl krew install` does: select, verify, unpack and link."""
    (here,) = [p for p in PLATFORMS if (p.os, p.machine) == (sys.platform, os.uname().machine)]
    entry = entry_for(manifest, here)
    assert sha256(archive_of(dist, here)) == entry["sha256"]
    root = tmp_path_factory.mktemp("krew root")
    store = root / "store/fluxdiff" / manifest["spec"]["version"]
    store.mkdir(parents=True)
    subprocess.run(["tar", "-xzf", archive_of(dist, here), "-C", store], check=True)
    link = root / "bin/kubectl-fluxdiff"
    link.parent.mkdir()
    link.symlink_to(store / entry["bin"])
    return link


@pytest.fixture(scope="module")
def install(krew_link, tmp_path_factory):
    """Leave a `Repo` with the plugin, kubectl, git and one Python. The unpacked files are shared unless `fresh`."""
    shared = tmp_path_factory.mktemp("unpacked")

    def install_in(repo, python=sys.executable, fresh=False):
        python3 = repo.folder / "python3"
        python3.symlink_to(python)
        repo.keep_on_path("kubectl", "git", python3, krew_link)
        repo.program = ["kubectl", "fluxdiff"]
        if not fresh:
            repo.env["SHIV_ROOT"] = str(shared)

    return install_in


def archive_of(dist, platform):
    return dist / f"kubectl-fluxdiff_{platform}.tar.gz"


def entry_for(manifest, platform):
    labels = {"os": platform.os, "arch": platform.arch}
    (entry,) = [entry for entry in manifest["spec"]["platforms"] if entry["selector"] == {"matchLabels": labels}]
    return entry


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def change_an_image(site):
    site.deploy(manifests.deployment("web", site.namespace, image="example.test/app:1"))
    site.edit("apps/deployment-web.yaml", "app:1", "app:2")


def assert_finds_the_change(site):
    result = site.diff("kustomization", "apps")
    assert (result.code, result.actions) == (1, {"Deployment/web": "configured"}), result


def assert_starts(result):
    assert result.code == 0 and __version__ in result.stdout, result


def assert_refuses(result, *phrases):
    assert (result.code, result.stdout) == (2, ""), result
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ") and all(phrase in line for phrase in phrases), result


class TestManifest:
    def test_passes_krews_validation(self, manifest):
        # The rules of krew's internal/index/validation and cmd/validate-krew-manifest.
        spec = manifest["spec"]
        assert manifest["apiVersion"] == "krew.googlecontainertools.github.com/v1alpha2"
        assert (manifest["kind"], manifest["metadata"]) == ("Plugin", {"name": "fluxdiff"})
        assert re.fullmatch(r"v\d+\.\d+\.\d+(-[\w.]+)?", spec["version"])
        assert re.fullmatch(r".{1,50}", spec["shortDescription"])
        assert [set(entry) for entry in spec["platforms"]] == [{"selector", "uri", "sha256", "bin"}] * len(PLATFORMS)

    def test_says_what_must_be_on_path(self, manifest):
        caveats = manifest["spec"]["caveats"]
        assert f"python3, version {PYTHONS[0]} to {PYTHONS[-1]}" in caveats
        assert all(program in caveats for program in ("git", "kustomize", "sops", "helm"))

    @pytest.mark.parametrize("platform", PLATFORMS, ids=str)
    def test_names_the_archive_that_was_built(self, dist, manifest, platform):
        entry, archive = entry_for(manifest, platform), archive_of(dist, platform)
        assert (entry["uri"], entry["sha256"]) == (archive.as_uri(), sha256(archive))

    def test_takes_a_release_url(self, dist):
        archives = {platform: archive_of(dist, platform) for platform in PLATFORMS}
        published = yaml.safe_load(krew.manifest("1.2.3", archives, "https://example.test/v1.2.3/"))
        for platform, archive in archives.items():
            assert entry_for(published, platform)["uri"] == f"https://example.test/v1.2.3/{archive.name}"


@pytest.mark.parametrize("platform", PLATFORMS, ids=str)
def test_an_archive_is_small_and_holds_compiled_modules_for_its_platform(dist, platform):
    archive = archive_of(dist, platform)
    assert archive.stat().st_size <= 30 * 2**20
    with tarfile.open(archive) as tar:
        assert {entry.name: entry.mode for entry in tar} == {"kubectl-fluxdiff": 0o755, "LICENSE": 0o644}
        zipapp = zipfile.ZipFile(tar.extractfile("kubectl-fluxdiff"))
        # The processor, as the header of an ELF or a Mach-O file gives it.
        offset, processor = {
            "linux_amd64": (18, b"\x3e\x00"),
            "linux_arm64": (18, b"\xb7\x00"),
            "darwin_amd64": (4, b"\x07\x00\x00\x01"),
            "darwin_arm64": (4, b"\x0c\x00\x00\x01"),
        }[str(platform)]
        names = [f"site-packages/pydantic_core/_pydantic_core{suffix}" for suffix in platform.extension_suffixes]
        for name in names:
            assert zipapp.open(name).read(32)[offset:].startswith(processor), name


class TestZipapp:
    @pytest.mark.parametrize("version", PYTHONS)
    def test_diffs_with_only_kubectl_to_render(self, site, install, version):
        change_an_image(site)
        install(site, find_python(version))
        assert_finds_the_change(site)

    def test_too_old_a_python_gets_one_line_and_a_way_out(self, repo, install):
        install(repo, find_python("3.10"))
        assert_refuses(repo.run("version"), "needs Python 3.11", "is 3.10", "FLUXDIFF_PYTHON")
        assert_starts(repo.run("version", env={"FLUXDIFF_PYTHON": sys.executable}))

    def test_no_python_gets_one_line(self, repo, install):
        install(repo)
        (repo.folder / "python3").unlink()
        assert_refuses(repo.run("version"), "python3 was not found")

    def test_another_platforms_archive_gets_one_line(self, repo, dist):
        foreign = next(platform for platform in PLATFORMS if platform.os != sys.platform)
        repo.call("tar", "-xzf", archive_of(dist, foreign), "-C", repo.folder)
        repo.program = [repo.folder / "kubectl-fluxdiff"]
        assert_refuses(repo.run("version", env={"FLUXDIFF_PYTHON": sys.executable}), f"{foreign.os}/{foreign.arch}")

    def test_unpacks_once_even_when_started_twice_and_caches_byte_code(self, repo, install):
        install(repo, fresh=True)
        repo.env["PYTHONDONTWRITEBYTECODE"] = "1"  # as in many container images
        with ThreadPoolExecutor() as pool:
            for result in pool.map(repo.run, ["version", "version"]):
                assert_starts(result)
        (unpacked,) = (repo.home / ".cache/kubectl-fluxdiff").glob("zipapp-*")
        assert list(unpacked.glob("site-packages/kubectl_fluxdiff/cli/__pycache__/main.*.pyc"))
        before = {path: path.stat().st_mtime_ns for path in unpacked.rglob("*")}
        assert_starts(repo.run("version"))
        assert {path: path.stat().st_mtime_ns for path in unpacked.rglob("*")} == before
        # A crash can leave a file empty.
        next(unpacked.glob("site-packages/kubectl_fluxdiff/cli/__pycache__/main.*.pyc")).write_bytes(b"")
        assert_starts(repo.run("version"))

    def test_starts_with_an_unwritable_home_and_survives_a_cleaner(self, repo, install, tmp_path):
        install(repo, fresh=True)
        # Not a folder, since permissions do not stop root.
        homeless = {"HOME": os.devnull, "TMPDIR": tmp_path}
        assert_starts(repo.run("version", env=homeless))
        (module,) = tmp_path.glob("kubectl-fluxdiff-*/zipapp-*/site-packages/kubectl_fluxdiff/support/errors.py")
        module.unlink()
        assert_starts(repo.run("version", env=homeless))

    def test_runs_no_code_from_a_temporary_folder_that_others_can_write(self, repo, install, tmp_path):
        install(repo, fresh=True)
        planted = tmp_path / f"kubectl-fluxdiff-{os.geteuid()}"
        planted.mkdir()
        planted.chmod(0o777)
        repo.program = ["kubectl-fluxdiff"]  # kubectl has its own complaint about this home
        assert_refuses(repo.run("version", env={"HOME": os.devnull, "TMPDIR": tmp_path}), "private", "SHIV_ROOT")

    @pytest.mark.parametrize("through_python", [False, True], ids=["as a plugin", "as an argument of python"])
    def test_ignores_the_systems_packages(self, site, install, krew_link, tmp_path, through_python):
        change_an_image(site)
        site.call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "system")
        (system_packages,) = tmp_path.glob("system/lib/*/site-packages")
        (tmp_path / "pythonpath").mkdir()
        for folder, module in [
            (system_packages, "yaml"),
            (tmp_path / "pythonpath", "kubernetes"),
            (site.root, "typer"),
        ]:
            (folder / f"{module}.py").write_text("raise SystemExit('the wrong package was imported')\n")
        python = str(tmp_path / "system/bin/python")
        install(site)
        site.env.update(FLUXDIFF_PYTHON=python, PYTHONPATH=str(tmp_path / "pythonpath"))
        if through_python:
            site.program = [python, krew_link]
        assert_finds_the_change(site)

    @pytest.mark.parametrize("pythonpath", [None, "/the/users/own"])
    def test_a_credential_helper_gets_only_the_users_pythonpath(self, site, install, pythonpath):
        change_an_image(site)
        install(site)
        api, seen = "client.authentication.k8s.io/v1", site.folder / "seen"
        token = site.cluster.tokens["operator"]
        credential = f'{{"apiVersion": "{api}", "kind": "ExecCredential", "status": {{"token": "{token}"}}}}'
        site.wrap("login", f"echo \"${{PYTHONPATH-unset}}\" > '{seen}'\necho '{credential}'")
        config = yaml.safe_load(site.kubeconfig.read_text())
        helper = {"apiVersion": api, "command": "login", "interactiveMode": "Never"}
        config["users"] = [{"name": "operator", "user": {"exec": helper}}]
        site.kubeconfig.write_text(yaml.safe_dump(config))
        site.env["PYTHONPATH"] = pythonpath
        assert_finds_the_change(site)
        assert seen.read_text().strip() == (pythonpath or "unset")

    def test_the_documented_completion_script_completes(self, repo, install):
        install(repo)
        (script,) = re.findall(r"<<'EOF'\n(#!/bin/sh\n.*?)EOF", (PROJECT / "docs/install.md").read_text(), re.DOTALL)
        repo.wrap("kubectl_complete-fluxdiff", script)
        repo.program = ["kubectl", "__complete", "fluxdiff"]
        assert repo.run("tra").stdout.split()[0] == "trace"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Returns a function that installs the project, in place of any earlier copy, into an empty virtual environment."""
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", f"--python={folder / 'bin/python'}", "--quiet"]
    constraints = f"--constraint={PROJECT / 'requirements/dev.txt'}"

    def pip_install(requirement):
        subprocess.run([*pip, "uninstall", "--yes", "kubectl-fluxdiff"], cwd=folder, check=True)
        subprocess.run([*pip, "install", "--no-compile", constraints, requirement], cwd=folder, check=True)
        return folder / "bin"

    return pip_install


class TestPip:
    def test_the_wheel_diffs_from_outside_the_checkout(self, site, dist, environment):
        (wheel,) = dist.glob("*.whl")
        assert {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()} == {
            "kubectl_fluxdiff",
            f"kubectl_fluxdiff-{__version__}.dist-info",
        }
        programs = environment(wheel)
        change_an_image(site)
        site.program = [programs / "kubectl-fluxdiff"]
        assert_finds_the_change(site)
        site.program = [programs / "kubectl_complete-fluxdiff"]
        assert site.run("tra").stdout.split()[0] == "trace"

    def test_installs_from_a_git_url(self, repo, environment):
        # A repository made from the working tree, so that uncommitted changes are tested too.
        for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
            shutil.copy(PROJECT / name, repo.root)
        for name in ("kubectl_fluxdiff", "scripts"):
            shutil.copytree(PROJECT / name, repo.root / name)
        repo.commit()
        repo.program = [environment(f"git+{repo.root.as_uri()}") / "kubectl-fluxdiff"]
        assert_starts(repo.run("version", cwd=repo.home))


@pytest.mark.parametrize("lock", ["archive.txt", "dev.txt"])
def test_the_lock_satisfies_the_declared_dependencies(lock):
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", (PROJECT / "requirements" / lock).read_text(), re.MULTILINE))
    for declared in tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]:
        requirement = Requirement(declared)
        pinned = pins.get(canonicalize_name(requirement.name))
        assert pinned and pinned in requirement.specifier, f"{declared} is not locked: run make lock"
