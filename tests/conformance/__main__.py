"""Let Flux's real controllers judge the table of scenarios, and generated ones.

FLUX_CONTROLLERS names a folder with the controllers' programs, and their CRDs in crds/.
"""

import argparse
import os
import pprint
import random
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from scripts import tools
from scripts.testbed.local_cluster import LocalCluster
from scripts.testbed.workspace import workspace
from tests.conformance import hand_over
from tests.conformance.controllers import Controllers, controllers_folder, programs_for
from tests.conformance.generator import generate
from tests.conformance.git_server import GitServer
from tests.conformance.release_generator import generate_release, together
from tests.conformance.shrinking import shrink
from tests.conformance.table import TABLE
from tests.conformance.trial import Bench, Verdict
from tests.support.charts import oci_registry

BATCH = 10


def arguments():
    parser = argparse.ArgumentParser("python -m tests.conformance", description=__doc__)
    parser.add_argument("-k", dest="words", action="append", help="only the table's scenarios with this in their name")
    parser.add_argument("--no-table", action="store_true", help="only generated scenarios")
    parser.add_argument("--generate", type=int, default=0, metavar="N", help="also judge N generated scenarios")
    parser.add_argument("--generate-releases", type=int, default=0, metavar="N", help="and N generated release edits")
    parser.add_argument("--split", action="store_true", help="and the hand-over of 70 services that split describes")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first of them; default: fresh")
    parser.add_argument("--shrink", type=int, default=40, metavar="N", help="the attempts to shrink each disagreement")
    parser.add_argument("--jobs", type=int, default=4, metavar="N", help="scenarios at once")
    return parser.parse_args()


def judge_table(bench, scenarios, pool):
    """The number of disagreements. An older Flux refuses the first commit of a scenario about a newer one's fields."""
    failures, tried, controllers = 0, 0, bench.controllers
    scenarios = [s for s in scenarios if s.since <= controllers.flux_version("helm-controller")]
    for flags in sorted({scenario.controller_flags for scenario in scenarios}, reverse=True):
        controllers.use_flags(flags)
        own = [scenario for scenario in scenarios if scenario.controller_flags == flags]
        for scenario, verdict in zip(own, pool.map(bench.try_scenario, own), strict=True):
            if verdict.unfit and not controllers.are_newest:
                print(f"unfit     {scenario.name}: {verdict.unfit[:300]}", flush=True)
                continue
            tried += 1
            failures += report(scenario, verdict.disagreements + [verdict.unfit] * bool(verdict.unfit), verdict.output)
    controllers.use_flags(())
    print(f"table: {tried - failures} of {tried} scenarios agree with the controllers")
    return failures


def verdicts(bench, scenarios, pool):
    """Release edits are tried several at once. Git cannot know of edits by hand, so those with any go together."""
    if not scenarios[0].has_releases:
        return zip(scenarios, pool.map(bench.try_scenario, scenarios), strict=True)
    groups = [[scenario for scenario in scenarios if bool(scenario.drift) is by_hand] for by_hand in (False, True)]
    batches = [group[start : start + BATCH] for group in groups for start in range(0, len(group), BATCH)]
    return (pair for found in pool.map(partial(try_together, bench), batches) for pair in found)


def try_together(bench, batch):
    """Each release gets the lines that name it, and those that name none."""
    whole = bench.try_scenario(together(batch))
    found = []
    for scenario in batch:
        others = [other.name for other in batch if other is not scenario]
        own = [line for line in whole.disagreements if _names(line, scenario.name) or not _names(line, *others)]
        output = "\n".join(line for line in whole.output.splitlines() if not _names(line, *others))
        found.append((scenario, Verdict(own, whole.unfit, output, whole.happened if scenario is batch[0] else [])))
    return found


def _names(line, *names):
    return any(re.search(rf"{name}(?!\d)", line) for name in names)


def judge_generated(bench, generator, count, options, pool):
    """A scenario whose first commit Flux refuses proves nothing, so the next seed takes its place."""
    seed, tried, disagreeing, events = options.seed, 0, [], Counter()
    while tried < count:
        scenarios = [generator(number) for number in range(seed, seed + count - tried)]
        seed += len(scenarios)
        for scenario, verdict in verdicts(bench, scenarios, pool):
            if verdict.unfit:
                print(f"unfit     {scenario.name}: {verdict.unfit[:300]}", flush=True)
                continue
            tried += 1
            events.update(verdict.happened)
            if report(scenario, verdict.disagreements, verdict.output):
                disagreeing.append((scenario, verdict.disagreements[0].partition(":")[0]))
    print(f"seeds {options.seed} to {seed - 1}: {tried - len(disagreeing)} of {tried} agree with the controllers")
    print(f"what happened in them: {', '.join(f'{count} {event}' for event, count in events.most_common())}")

    def smallest(scenario, sort):
        def still_disagrees(smaller):
            return any(line.startswith(sort) for line in bench.try_scenario(smaller).disagreements)

        return shrink(scenario, still_disagrees, options.shrink)

    for scenario in pool.map(lambda found: smallest(*found), disagreeing if options.shrink else ()):
        print(f"\nMend this, and add it to tests/conformance/table:\n{pprint.pformat(scenario, width=120)}")
    return len(disagreeing)


def report(scenario, disagreements, output):
    print(f"{'DISAGREES' if disagreements else 'agrees':9} {scenario.name}", flush=True)
    for line in (*disagreements, *output.splitlines()) if disagreements else ():
        print(f"    {line[:600]}", flush=True)
    return bool(disagreements)


def main():
    options = arguments()
    table = [s for s in TABLE if not options.no_table and any(words in s.name for words in options.words or [""])]
    splits = [hand_over.scenario(), hand_over.scenario("--resourceset")] * options.split
    if not (table or splits or options.generate or options.generate_releases):
        sys.exit("error: no scenario is selected")
    # The servers spend a third of their time collecting garbage otherwise.
    os.environ.setdefault("GOGC", "600")
    with workspace() as folder, ExitStack() as running:
        programs = programs_for(table + splits)
        programs_folder = controllers_folder(programs)
        cluster = running.enter_context(LocalCluster(folder / "cluster"))
        controllers = Controllers(cluster, programs_folder, programs)
        spare = running.enter_context(LocalCluster(folder / "spare")) if table and controllers.are_newest else None
        registry = running.enter_context(oci_registry(tools.registry(), folder)).removeprefix("oci://")
        bench = Bench(folder, cluster, spare, running.enter_context(GitServer(folder / "git")), registry, controllers)
        pool = running.enter_context(ThreadPoolExecutor(options.jobs))
        running.callback(pool.shutdown, cancel_futures=True)
        failures = judge_table(bench, table, pool) if table else 0
        failures += sum(report(split, bench.try_hand_over(split).disagreements, "") for split in splits)
        for generator, count in ((generate, options.generate), (generate_release, options.generate_releases)):
            failures += judge_generated(bench, generator, count, options, pool) if count else 0
        if writes := [request for request in cluster.requests() if request.is_write]:
            sys.exit(f"error: the plugin asked the cluster to write: {writes[0]}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
