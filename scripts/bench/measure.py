"""Time a command in a checkout, and refuse the time of a run that gave the wrong answer."""

import contextlib
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from scripts.bench.fleet import NEW_IMAGE
from scripts.testbed.checkout import Checkout

PLUGIN = shlex.split(os.environ.get("FLUXDIFF", "kubectl-fluxdiff"))
SAMPLE_SECONDS = 0.02


@dataclass(frozen=True)
class Command:
    checkout: Checkout
    arguments: Sequence[str]
    env: dict[str, str] = field(default_factory=dict)
    expected_code: int = 1
    expected_text: str = NEW_IMAGE

    def seconds(self) -> float:
        start = time.perf_counter()
        with self._running() as process:
            # Not wait(timeout), which polls and so rounds the time up.
            process.wait()
            return time.perf_counter() - start

    def with_warm_cache(self) -> "Command":
        """The same command, with a cache that one run of it has filled."""
        warm = replace(self, env={**self.env, "XDG_CACHE_HOME": tempfile.mkdtemp(dir=self.checkout.folder)})
        warm.seconds()
        return warm

    def median_seconds(self, runs: int) -> float:
        return statistics.median(self.seconds() for _ in range(runs))

    def peak_mebibytes(self) -> float:
        """The most memory that the process and its descendants held together. Sampling slows the run."""
        peak = 0
        with self._running() as process:
            root = psutil.Process(process.pid)
            while process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    # The proportional size counts a page that processes share once.
                    tree = [root, *root.children(recursive=True)]
                    peak = max(peak, sum(member.memory_full_info().pss for member in tree))
                time.sleep(SAMPLE_SECONDS)
        return peak / 2**20

    @contextlib.contextmanager
    def _running(self) -> Iterator[subprocess.Popen[bytes]]:
        program = shutil.which(self.arguments[0])
        if not program:
            sys.exit(f"error: {self.arguments[0]} was not found")
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+", encoding="utf-8") as output:
            # An empty cache for each run, unless `env` names another. Only a zipapp's unpacked files are kept.
            caches = {"XDG_CACHE_HOME": cache, "SHIV_ROOT": str(self.checkout.home / "zipapp")}
            process = subprocess.Popen(
                [Path(program).absolute(), *self.arguments[1:]],
                cwd=self.checkout.root,
                env={**self.checkout.env, **caches, **self.env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                yield process
            finally:
                process.kill()
                process.wait()
            output.seek(0)
            text = output.read()
        if process.returncode != self.expected_code or self.expected_text not in text:
            sys.exit(f"error: wrong answer (exit {process.returncode}) from {shlex.join(self.arguments)}\n{text}")


def plugin(checkout: Checkout, arguments: Sequence[str]) -> Command:
    return Command(checkout, [*PLUGIN, *arguments])


def in_turn(commands: Sequence[Command], runs: int) -> list[float]:
    """Each command's median time. They take turns, so that a busy spell slows them alike."""
    rounds = [[command.seconds() for command in commands] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
