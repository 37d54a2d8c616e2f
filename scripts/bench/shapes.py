"""What the benchmark measures. Each shape yields its results as they come."""

import dataclasses
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scripts.bench import growth
from scripts.bench.applications import Applications, with_charts
from scripts.bench.fleet import CLUSTER_PATH, FLUX, OBJECTS_PER_SERVICE, OLD_IMAGE, Fleet, Workload, large_definitions
from scripts.bench.latency import delayed
from scripts.bench.measure import PLUGIN, Command, in_turn, plugin
from scripts.testbed.checkout import Checkout
from scripts.testbed.local_cluster import LocalCluster
from scripts.testbed.manifests import flux_kustomization

ROUND_TRIP_SECONDS = 0.030
APPLICATIONS = 75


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
    return _diffs(Fleet(folder, services, split=split), runs, targets)


def real(folder: Path, runs: int) -> Iterator[Finding]:
    workload = Applications(folder, APPLICATIONS)
    checkout, cluster_path = workload.checkout, "--cluster-path=clusters/00"
    theirs = Command(checkout, ["flux", *workload.flux_build_arguments], expected_code=0)
    build = dataclasses.replace(plugin(checkout, ["build", "--dry-run", cluster_path]), expected_code=0)
    review = plugin(checkout, ["diff", "--base=main", "--no-helm", cluster_path])
    ours = {
        "build, empty cache": (build, 1.0),
        "build, warm cache": (build.with_warm_cache(), 2.0),
        "review, empty cache": (review, 2.0),
        "review, warm cache": (review.with_warm_cache(), 2.0),
    }
    flux, *times = in_turn([theirs, *(command for command, _ in ours.values())], runs)
    for (label, (_, target)), seconds in zip(ours.items(), times, strict=True):
        yield _speed_up(label, flux, seconds, target)


def real_cluster(folder: Path, runs: int) -> Iterator[Finding]:
    return _diffs(Applications(folder, APPLICATIONS), runs, (None, None))


def clusters(folder: Path, runs: int) -> Iterator[Finding]:
    checkouts = [Applications(folder / str(count), APPLICATIONS, clusters=count).checkout for count in (1, 10)]
    reviews = [plugin(checkout, ["diff", "--base=main", "--no-helm"]) for checkout in checkouts]
    reviews[0].seconds()
    one, ten = in_turn(reviews, runs)
    yield Finding(
        f"one cluster {one:.2f} s  ten clusters {ten:.2f} s  {ten / one:.1f} times as long (target 3)", ten <= 3 * one
    )


def _diffs(workload: Workload, runs: int, targets: tuple[float | None, float | None]) -> Iterator[Finding]:
    """`targets` are for an empty cache, on loopback and at a distance."""
    ours = plugin(workload.checkout, [*workload.diff_arguments, "--no-helm"])
    theirs = Command(workload.checkout, ["flux", *workload.diff_arguments])
    with workload.deployed() as cluster, delayed(cluster.port, ROUND_TRIP_SECONDS) as distant_port:
        again = ours.with_warm_cache()  # This also fills the byte-code cache.
        links = {"loopback": cluster.port, f"{ROUND_TRIP_SECONDS * 1000:.0f} ms": distant_port}
        for (link, port), target in zip(links.items(), targets, strict=True):
            workload.connect(cluster, port)
            flux, cold, warm = in_turn([theirs, ours, again], runs)
            yield _speed_up(f"{link}, empty cache", flux, cold, target)
            yield _speed_up(f"{link}, warm cache", flux, warm, None)


def _speed_up(label: str, flux: float, ours: float, target: float | None) -> Finding:
    text = f"{label:22} flux {flux:6.2f} s  fluxdiff {ours:5.2f} s  {flux / ours:5.2f}x"
    return Finding(text) if target is None else Finding(f"{text} (target {target:g}x)", flux / ours >= target)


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
    yield Finding(f"ten times the work takes {growth:.1f} times as long (target 12)", growth <= 12)


def huge(folder: Path, _runs: int) -> Iterator[Finding]:
    for services, target in ((70, None), (700, 5.0)):
        fleet = Fleet(folder / str(services), services, split=False)
        diff = plugin(fleet.checkout, fleet.diff_arguments)
        with fleet.deployed():
            diff.seconds()
            flux, ours = in_turn([Command(fleet.checkout, ["flux", *fleet.diff_arguments]), diff], 1)
        yield _speed_up(f"{services * OBJECTS_PER_SERVICE} objects", flux, ours, target)


def crds(folder: Path, runs: int) -> Iterator[Finding]:
    review = plugin(large_definitions(folder, 100), ["diff", "--base=main", f"--cluster-path={CLUSTER_PATH}"])
    yield _offline(review, runs)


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


def scratch(folder: Path, runs: int) -> Iterator[Finding]:
    def seconds_to_ready(number: int) -> float:
        cluster, start = LocalCluster(folder / f"alone-{number}", has_flux=False), time.perf_counter()
        with cluster:
            return time.perf_counter() - start

    checkout = Fleet(folder, 70, split=True).checkout
    review = ["diff", "--base=main", f"--cluster-path={CLUSTER_PATH}"]
    without = plugin(checkout, [*review, "--scratch-cluster=never"])
    judged = dataclasses.replace(plugin(checkout, [*review, "--scratch-cluster=auto"]), expected_text="a scratch API")
    memory = judged.peak_mebibytes() - without.peak_mebibytes()
    alone = statistics.median(map(seconds_to_ready, range(runs)))
    plain, longer = in_turn([without, judged], runs)
    times = (longer - plain) / alone
    text = f"the programs alone {alone:.2f} s  a review {plain:.2f} s, and with them {longer:.2f} s"
    yield Finding(f"{text}: {times:.2f} times as much is added (target 1.5)", times <= 1.5)
    yield Finding(f"{memory:.0f} MiB are added (target 500)", memory <= 500)


def validate(folder: Path, runs: int) -> Iterator[Finding]:
    checkout = with_charts(folder, APPLICATIONS)
    build = Command(checkout, [*PLUGIN, "build", "--dry-run", "--helm"], expected_code=0, expected_text=OLD_IMAGE)
    audit = Command(
        checkout, [*PLUGIN, "validate", "--scratch-cluster=always"], expected_code=0, expected_text="0 errors"
    )
    built, judged = in_turn([build, audit], runs)
    text = f"build --helm {built:.2f} s  validate {judged:.2f} s  {judged / built:.1f} times as long (target 2)"
    yield Finding(text, judged <= 2 * built)


def status(folder: Path, runs: int) -> Iterator[Finding]:
    workload, counts = Workload(folder), []
    workload.revision = workload.checkout.commit()
    ours = Command(workload.checkout, [*PLUGIN, "status"], expected_code=0, expected_text="all is well")
    theirs = Command(workload.checkout, ["flux", "get", "all", "-A"], expected_code=0, expected_text="app-699")
    with workload.deployed() as cluster, delayed(cluster.port, ROUND_TRIP_SECONDS) as distant_port:
        workload.connect(cluster, distant_port)
        for numbers in (range(70), range(70, 700)):
            for number in numbers:
                cluster.record_applied(flux_kustomization(f"app-{number}", FLUX, FLUX), [], workload.revision)
            position = cluster.audit_position()
            ours.seconds()
            counts.append(len(cluster.requests(since=position)))
        flux, seconds = in_turn([theirs, ours], runs)
    yield _speed_up("700 Kustomizations", flux, seconds, 1)
    yield Finding(f"{counts[0]} requests for 70, and {counts[1]} for 700", counts[1] <= counts[0])


def html(folder: Path, runs: int) -> Iterator[Finding]:
    from playwright.sync_api import sync_playwright

    checkout, report = growth.secret_variables(folder, 5000), folder / "report.html"
    plugin(checkout, ["diff", "--base=main", f"--html-file={report}"]).seconds()
    with sync_playwright() as playwright:
        browser, times = playwright.chromium.launch(executable_path=_find("chromium")), []
        for _ in range(runs):
            page, start = browser.new_page(), time.perf_counter()
            page.goto(report.as_uri())
            page.get_by_text("5001 of 5001 objects").wait_for()
            times.append(time.perf_counter() - start)
    yield Finding(f"it opens in {statistics.median(times):.2f} s (target 2)", statistics.median(times) <= 2)


def growing(folder: Path, runs: int, *, make: Callable[[Path, int], Checkout], size: int) -> Iterator[Finding]:
    reviews = [plugin(make(folder / str(count), count), ["diff", "--base=main"]) for count in (size // 2, size)]
    half, whole = in_turn(reviews, runs)
    yield Finding(
        f"{size // 2}: {half:.2f} s  {size}: {whole:.2f} s  {whole / half:.1f} times (target 2.2)", whole <= 2.2 * half
    )


def _offline(command: Command, runs: int) -> Finding:
    memory = command.peak_mebibytes()
    return Finding(f"{command.median_seconds(runs):.2f} s  {memory:.0f} MiB")


def _find(program: str) -> str:
    return shutil.which(program) or sys.exit(f"error: {program} was not found")


BESIDE_FLUX = {
    "single": Shape("one Kustomization, 490 objects", partial(beside_flux, services=70, split=False, targets=(3, 25))),
    "split": Shape("71 Kustomizations, 560 objects", partial(beside_flux, services=70, split=True, targets=(3, 25))),
    "small": Shape("7 objects", partial(beside_flux, services=1, split=False, targets=(0.4, 1.2))),
    "real": Shape("75 applications with no cluster, beside flux's build of them all", real),
    "real-cluster": Shape("the same applications against a cluster", real_cluster),
}
SHAPES = {
    **BESIDE_FLUX,
    "scale": Shape("71 and 701 Kustomizations on loopback, with peak memory", scale),
    "huge": Shape("one Kustomization of 490 and of 4,900 objects, once each, beside flux", huge),
    "crds": Shape("diff --base for one changed file among 100 large CRDs", crds),
    "clusters": Shape("diff --base for one cluster, and for ten that share their applications", clusters),
    "kubectl-only": Shape("71 Kustomizations on loopback, with and without kustomize on PATH", kubectl_only),
    "check": Shape("check of 700 SOPS files, with no key", check),
    "base": Shape("diff --base for one changed file among 701 Kustomizations", base),
    "scratch": Shape("what the scratch cluster adds to a review of one changed Deployment", scratch),
    "validate": Shape("validate of 75 applications with charts, beside build --helm", validate),
    "status": Shape("status of 700 Kustomizations at 30 ms, beside flux get all -A", status),
    "html": Shape("the HTML report of 5,000 changed objects in Chromium", html),
    "removals": Shape("half of the applications are removed", partial(growing, make=growth.removals, size=700)),
    "fleet": Shape(
        "clusters that patch all of their Kustomizations", partial(growing, make=growth.patched_clusters, size=16)
    ),
    "chain": Shape("a new chain of dependsOn", partial(growing, make=growth.chain, size=1000)),
    "variables": Shape(
        "objects with a secret variable each", partial(growing, make=growth.secret_variables, size=2000)
    ),
}
