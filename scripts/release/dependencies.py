"""Gather a platform's locked dependencies, for every supported Python, into one folder."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import tools
from scripts.release import PROJECT
from scripts.release.platforms import OLDEST_MACOS, PYTHONS, Platform

LOCK = PROJECT / "requirements/archive.txt"
# The asynchronous client is half of the kubernetes package, and nothing imports it.
# Console scripts, and the records that list them, carry this machine's paths.
LEFT_OUT = ("kubernetes/aio", "bin", "*.dist-info/RECORD", ".lock")


def gather(platform: Platform, site_packages: Path) -> None:
    """A package's wheels can share a folder: they differ in compiled modules, whose names carry the ABI."""
    oldest, *others = PYTHONS
    _install(platform, oldest, site_packages)
    for python in others:
        with tempfile.TemporaryDirectory(dir=site_packages.parent) as other:
            _install(platform, python, Path(other))
            for module in Path(other).rglob("*.so*"):
                destination = site_packages / module.relative_to(other)
                destination.parent.mkdir(parents=True, exist_ok=True)
                module.replace(destination)
    for pattern in LEFT_OUT:
        for path in list(site_packages.glob(pattern)):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _install(platform: Platform, python: str, folder: Path) -> None:
    uv = [sys.executable, "-m", "uv", "--quiet", f"--cache-dir={tools.CACHE / 'uv'}"]
    target = [f"--target={folder}", f"--python-platform={platform.target}", f"--python-version={python}"]
    locked = [f"--requirements={LOCK}", "--require-hashes", "--no-deps", "--only-binary=:all:"]
    done = subprocess.run(
        [*uv, "pip", "install", f"--python={sys.executable}", *target, *locked],
        env={**os.environ, "MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise tools.SetupError(f"cannot get the dependencies for Python {python} on {platform}:\n{done.stderr}")
