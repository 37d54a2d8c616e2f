"""Build the wheel, an archive for each platform, and the krew manifest."""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubectl_fluxdiff import __version__
from scripts import tools
from scripts.release import PROJECT, archive, krew
from scripts.release.platforms import PLATFORMS


def build(output: Path, release_url: str) -> None:
    output.mkdir(parents=True, exist_ok=True)
    for earlier in output.glob("kubectl[-_]fluxdiff[-_]*"):
        earlier.unlink()
    hatchling = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={output}"]
    subprocess.run(hatchling, cwd=PROJECT, check=True, stdout=subprocess.DEVNULL)
    (wheel,) = output.glob("kubectl_fluxdiff-*.whl")
    archives = {platform: output / f"{archive.PROGRAM}_{platform}.tar.gz" for platform in PLATFORMS}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda platform: archive.build(platform, wheel, archives[platform]), PLATFORMS))
    manifest = output / "fluxdiff.yaml"
    manifest.write_text(krew.manifest(__version__, archives, release_url))
    for file in (wheel, *archives.values(), manifest):
        print(f"{file.stat().st_size / 2**20:5.1f} MiB  {file}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.release", description=__doc__)
    parser.add_argument("--output", type=Path, default=PROJECT / "dist")
    parser.add_argument("--release-url", default="", help="the folder that the archives will be published in")
    arguments = parser.parse_args()
    try:
        build(arguments.output.resolve(), arguments.release_url)
    except tools.SetupError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
