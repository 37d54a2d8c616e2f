"""Time the plugin on a throwaway cluster, and exit with 1 if a target is missed.

FLUXDIFF names the program to measure; the default is the installed kubectl-fluxdiff.
"""

import argparse
import sys

from scripts.bench.shapes import BESIDE_FLUX, SHAPES
from scripts.testbed.workspace import workspace


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.bench",
        description=__doc__,
        epilog="shapes:\n" + "\n".join(f"  {name:14}{shape.description}" for name, shape in SHAPES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"default: {' '.join(BESIDE_FLUX)}")
    parser.add_argument("--runs", type=int, default=3, help="each time is the median of this many (default: 3)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.shapes if name not in SHAPES]:
        parser.error(f"no such shape: {', '.join(unknown)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")

    all_met = True
    for name in arguments.shapes or BESIDE_FLUX:
        with workspace() as folder:
            print(f"{name}: {SHAPES[name].description}", flush=True)
            for finding in SHAPES[name].measure(folder, arguments.runs):
                print(f"  {finding.text}{'' if finding.meets_target else '  MISSED'}", flush=True)
                all_met &= finding.meets_target
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
