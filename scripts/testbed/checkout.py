"""A scratch git checkout with its own home and age key, shared by the tests, the demo and the benchmark."""

import os
import subprocess
from functools import cached_property
from pathlib import Path

import yaml

from scripts.testbed.flux_records import Object

SECRET_FIELDS = "^(data|stringData)$"


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


class Checkout:
    """A repository at `root`, on branch `main`, whose `origin` is `url`.

    Programs run in `env`, which inherits only PATH: it has no cluster, and no key until `use_key` is called.
    """

    def __init__(self, folder: Path, url: str) -> None:
        self.folder = folder
        self.url = url
        self.root = folder / "checkout"
        self.home = folder / "home"
        self.tmp = folder / "tmp"
        for path in (self.root, self.home, self.tmp):
            path.mkdir(parents=True)
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "KUBECONFIG": str(folder / "no-kubeconfig"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "SOPS_DISABLE_VERSION_CHECK": "1",
            # A server takes seconds to start, so only what is about the scratch cluster asks for one.
            "FLUXDIFF_SCRATCH_CLUSTER": "never",
            # Manifests name hosts that do not exist. No server has this port, so a download never leaves loopback.
            **dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:1"),
            "no_proxy": "127.0.0.1,localhost",
        }
        (self.home / ".gitconfig").write_text("[user]\nname = Example\nemail = dev@example.test\n")
        self.git("init", "--quiet", "--initial-branch=main", "--template=")
        self.git("remote", "add", "origin", url)

    def call(self, *command: str | Path) -> str:
        """Run a program that must succeed in the checkout, and return its stdout."""
        done = subprocess.run(
            command, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr}")
        return done.stdout

    def git(self, *arguments: str) -> str:
        return self.call("git", *arguments).strip()

    def commit(self, message: str = "Change the fleet") -> str:
        """Commit everything, and return the revision as Flux spells it: `main@sha1:...`."""
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return f"{self.git('branch', '--show-current')}@sha1:{self.git('rev-parse', 'HEAD')}"

    def write(self, path: str, *documents: Object | str) -> Path:
        """Write a file of YAML documents. A string is written as it is."""
        texts = [doc if isinstance(doc, str) else yaml.dump(doc, Dumper=_Dumper, sort_keys=False) for doc in documents]
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("---\n".join(texts), encoding="utf-8")
        return file

    def read(self, path: str) -> str:
        return (self.root / path).read_text(encoding="utf-8")

    def edit(self, path: str, old: str, new: str) -> None:
        """Replace the first `old`, which must be there."""
        text = self.read(path)
        if old not in text:
            raise ValueError(f"{path} does not contain {old!r}")
        self.write(path, text.replace(old, new, 1))

    def remove(self, path: str) -> None:
        (self.root / path).unlink()

    def encrypt(self, path: str, *documents: Object | str, fields: str | None = SECRET_FIELDS) -> Path:
        """Encrypt a file with sops, after writing `documents` to it if any. `fields=None` covers every value."""
        if documents:
            self.write(path, *documents)
        selection = [f"--encrypted-regex={fields}"] if fields else []
        self.call("sops", "encrypt", "--in-place", f"--age={self.recipient}", *selection, path)
        return self.root / path

    def use_key(self) -> None:
        """Let the programs that run from now on decrypt."""
        self.env["SOPS_AGE_KEY_FILE"] = str(self.key_file)

    @cached_property
    def key_file(self) -> Path:
        file = self.folder / "age.key"
        self.call("age-keygen", "-o", file)
        return file

    @cached_property
    def recipient(self) -> str:
        return self.call("age-keygen", "-y", self.key_file).strip()
