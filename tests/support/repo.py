"""One test's checkout, and the product run inside it."""

import contextlib
import hashlib
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from scripts.testbed import manifests
from scripts.testbed.checkout import Checkout
from tests.support.result import Result

INSTALLED_PROGRAM = str(Path(sysconfig.get_path("scripts"), "kubectl-fluxdiff"))
SOURCE_NAME = "fleet"
HANG_SECONDS = 180


class Repo(Checkout):
    """A `Checkout` (write, read, edit, remove, encrypt, use_key, commit, git, call) that runs the product.

    `program` is the command that `run` starts, and `source` is the GitRepository that names this checkout.
    """

    def __init__(self, folder, namespace="flux-system", url=None):
        super().__init__(folder, url or f"https://git.example.test/{namespace}/{SOURCE_NAME}")
        self.namespace = namespace
        self.source = manifests.git_repository(SOURCE_NAME, namespace, self.url)
        self.program = [INSTALLED_PROGRAM]
        self._wrappers = folder / "wrappers"
        self._wrappers.mkdir()
        self._real_path = self.env["PATH"]
        self.env["PATH"] = f"{self._wrappers}{os.pathsep}{self._real_path}"

    def kustomization(self, name="apps", **spec):
        """A Flux Kustomization of this checkout's `./NAME`, with pruning on. Keywords go into its spec."""
        return manifests.flux_kustomization(name, self.namespace, SOURCE_NAME, **spec)

    def run(self, *arguments, cwd=".", env=None, stdin=""):
        """Run the product, and hold it to what every run promises.

        `cwd` is relative to the checkout. `env` adds variables for this run, and a None removes one.
        """
        variables = {name: str(value) for name, value in {**self.env, **(env or {})}.items() if value is not None}
        tmp_before = set(self.tmp.iterdir())
        with self.unchanged(cwd):
            done = subprocess.run(
                [*self.program, *map(str, arguments)],
                cwd=self.root / cwd,
                env=variables,
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                timeout=HANG_SECONDS,
            )
            result = Result(done.returncode, done.stdout, done.stderr)
            assert "Traceback (most recent call last)" not in result.output, result
        assert set(self.tmp.iterdir()) == tmp_before, "the run left temporary files"
        return result

    @contextlib.contextmanager
    def unchanged(self, cwd="."):
        """Fail if the block changes the checkout, the one that `cwd` is in, or any git folder of theirs."""
        start = (self.root / cwd).resolve()
        roots = {
            self.root,
            next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), self.root),
        }
        before = fingerprints(*roots)
        yield
        after = fingerprints(*roots)
        changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
        assert not changed, f"the run changed the checkout: {changed}"

    def diff(self, *arguments, **options):
        """`diff ARGUMENTS -o json`, for `Result.actions` and `Result.report`."""
        return self.run("diff", *arguments, "-o", "json", **options)

    def wrap(self, program, script):
        """Put a shell script first on PATH as `program`. In it, `$REAL` is the program that it hides."""
        real = shutil.which(program, path=self._real_path) or ""
        wrapper = self._wrappers / program
        wrapper.unlink(missing_ok=True)
        wrapper.write_text(f"#!/bin/sh\nREAL={shlex.quote(real)}\n{script}\n")
        wrapper.chmod(0o755)
        return wrapper

    def spy_on(self, program):
        """Record the calls of `program`. Returns a function that lists them, each as one line of arguments."""
        log = self.folder / f"{program}.calls"
        log.touch()
        self.wrap(program, f'printf "%s\\n" "$*" >> {shlex.quote(str(log))}\nexec "$REAL" "$@"')
        return lambda: log.read_text().splitlines()

    def keep_on_path(self, *programs):
        """Leave nothing on PATH but the wrappers and these programs, each a name or a file."""
        folder = self.folder / "only-programs"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for program in programs:
            real = shutil.which(program, path=self._real_path)
            assert real, f"{program} is not installed"
            (folder / Path(program).name).symlink_to(real)
        self.env["PATH"] = f"{self._wrappers}{os.pathsep}{folder}"


def fingerprints(*roots):
    """Every path's mode and hash. A linked worktree's and a submodule's git folders lie elsewhere, and count too."""
    paths = {path for root in roots for path in root.rglob("*")}
    for pointer in [path for path in paths if path.name == ".git" and path.is_file()]:
        own = (pointer.parent / pointer.read_text().removeprefix("gitdir:").strip()).resolve()
        common = own / (own / "commondir").read_text().strip() if (own / "commondir").exists() else own
        paths |= {*own.rglob("*"), *common.resolve().rglob("*")}
    return {str(path): (path.lstat().st_mode, _hash(path)) for path in paths}


def _hash(path):
    if path.is_symlink():
        return path.readlink()
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() and os.access(path, os.R_OK) else None
