"""What the benchmark measures. Each shape yields its results as they come."""

import dataclasses
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scripts.bench.fleet import CLUSTER_PATH, OBJECTS_PER_SERVICE, Fleet
from scripts.bench.latency import delayed
from scripts.bench.measure import Command, in_turn, plugin

ROUND_TRIP_SECONDS = 0.030

# Stands in for kustomize, and logs its wall time.
STOPWATCH = """\
import subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "a") as log:
    print(time.perf_counter() - start, file=log)
sys.exit(code)
"""


@dataclass(frozen=True)
class Finding:
    text: str
    meets_target: bool = True


@dataclass(frozen=True)
class Shape:
    description: str
    measure: Callable[[Path, int], Iterator[Finding]]


def beside_flux(
    folder: Path, runs: int, *, services: int, split: bool, targets: tuple[float, float]
) -> Iterator[Finding]:
    fleet = Fleet(folder, services, split=split)
    ours, theirs = (
        plugin(fleet.checkout, fleet.diff_arguments),
        Command(fleet.checkout, ["flux", *fleet.diff_arguments]),
    )
    with fleet.deployed() as cluster, delayed(cluster.port, ROUND_TRIP_SECONDS) as distant_port:
        ours.seconds()  # fills the byte-code cache
        links = {"loopback": cluster.port, f"{ROUND_TRIP_SECONDS * 1000:.0f} ms": distant_port}
        for (link, port), target in zip(links.items(), targets, strict=True):
            fleet.connect(cluster, port)
            flux, fluxdiff = in_turn([theirs, ours], runs)
            times = f"flux {flux:6.2f} s  fluxdiff {fluxdiff:5.2f} s"
            yield Finding(f"{link:9} {times}  {flux / fluxdiff:5.2f}x (target {target:g}x)", flux / fluxdiff >= target)


def scale(folder: Path, runs: int) -> Iterator[Finding]:
    times = []
    for services in (70, 700):
        fleet = Fleet(folder / str(services), services, split=True)
        diff = plugin(fleet.checkout, fleet.diff_arguments)
        with fleet.deployed():
            memory = diff.peak_mebibytes()
            times.append(diff.median_seconds(runs))
        yield Finding(f"{services:3} services  {times[-1]:6.2f} s  {memory:.0f} MiB (target 400)", memory <= 400)
    growth = times[1] / times[0]
    yield Finding(f"ten times the work takes {growth:.1f} times as long (target 11)", growth <= 11)


def huge(folder: Path, _runs: int) -> Iterator[Finding]:
    for services in (70, 350, 700):
        fleet = Fleet(folder / str(services), services, split=False)
        log, wrapper = fleet.checkout.folder / "kustomize.times", fleet.checkout.folder / "wrapper/kustomize"
        stopwatch = shlex.join([sys.executable, "-IS", "-c", STOPWATCH, str(log), _find("kustomize")])
        wrapper.parent.mkdir()
        wrapper.write_text(f'#!/bin/sh\nexec {stopwatch} "$@"\n')
        wrapper.chmod(0o755)
        fleet.checkout.env["PATH"] = f"{wrapper.parent}:{fleet.checkout.env['PATH']}"
        with fleet.deployed():
            total = plugin(fleet.checkout, fleet.diff_arguments).seconds()
        kustomize = sum(map(float, log.read_text().split()))
        shares = f"in kustomize {kustomize:6.2f} s  outside it {total - kustomize:5.2f} s"
        yield Finding(f"{services * OBJECTS_PER_SERVICE:4} objects  {total:6.2f} s  {shares}")


def kubectl_only(folder: Path, runs: int) -> Iterator[Finding]:
    fleet = Fleet(folder, 70, split=True)
    programs = folder / "programs"
    programs.mkdir()
    for name in ("git", "kubectl"):
        (programs / name).symlink_to(_find(name))
    (programs / "python3").symlink_to(Path(sys.executable).resolve())  # for a zipapp
    usual = plugin(fleet.checkout, fleet.diff_arguments)
    with fleet.deployed():
        usual.seconds()
        fast, slow = in_turn([usual, dataclasses.replace(usual, env={"PATH": str(programs)})], runs)
    yield Finding(f"kustomize {fast:.2f} s  kubectl kustomize {slow:.2f} s")


def check(folder: Path, runs: int) -> Iterator[Finding]:
    checkout = Fleet(folder, 700, split=True).checkout
    yield _offline(dataclasses.replace(plugin(checkout, ["check"]), expected_code=0, expected_text=""), runs)


def base(folder: Path, runs: int) -> Iterator[Finding]:
    checkout = Fleet(folder, 700, split=True).checkout
    yield _offline(plugin(checkout, ["diff", "--base=main", f"--cluster-path={CLUSTER_PATH}"]), runs)


def _offline(command: Command, runs: int) -> Finding:
    memory = command.peak_mebibytes()
    return Finding(f"{command.median_seconds(runs):.2f} s  {memory:.0f} MiB")


def _find(program: str) -> str:
    return shutil.which(program) or sys.exit(f"error: {program} was not found")


BESIDE_FLUX = {
    "single": Shape(
        "one Kustomization, 490 objects", partial(beside_flux, services=70, split=False, targets=(2.5, 20))
    ),
    "split": Shape("71 Kustomizations, 560 objects", partial(beside_flux, services=70, split=True, targets=(2, 18))),
    "small": Shape("7 objects", partial(beside_flux, services=1, split=False, targets=(0.2, 0.75))),
}
SHAPES = {
    **BESIDE_FLUX,
    "scale": Shape("71 and 701 Kustomizations on loopback, with peak memory", scale),
    "huge": Shape("one Kustomization of up to 4,900 objects, once each: kustomize's share and ours", huge),
    "kubectl-only": Shape("71 Kustomizations on loopback, with and without kustomize on PATH", kubectl_only),
    "check": Shape("check of 700 SOPS files, with no key", check),
    "base": Shape("diff --base for one changed file among 701 Kustomizations", base),
}
