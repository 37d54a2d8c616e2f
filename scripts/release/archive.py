"""Build one platform's tar.gz: the zipapp and the licence."""

import gzip
import io
import json
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from scripts.release import PROJECT, dependencies
from scripts.release.platforms import PYTHONS, Platform

PROGRAM = "kubectl-fluxdiff"
# Without their compiled modules, pydantic does not load and PyYAML is slow.
COMPILED_MODULES = ("pydantic_core/_pydantic_core", "yaml/_yaml")

# A script instead of a shebang, which cannot pass options portably. -I and -S hide the system's packages
# and every PYTHON* variable from us, while the programs that we run get the environment unchanged.
# Given the zipapp itself, Python would list its thousands of files at every start, which adds 7% to a short run.
# So a copy of the launcher follows this header, and Python reads only that.
HEADER = """\
#!/bin/sh
command -v "${{FLUXDIFF_PYTHON:-python3}}" >/dev/null && exec "${{FLUXDIFF_PYTHON:-python3}}" -I -S \\
  -c 'import sys; del sys.argv[0]; exec(open(sys.argv[0], "rb").read({end})[{start}:])' "$0" "$@"
echo "error: kubectl fluxdiff needs Python {oldest} to {newest}, and ${{FLUXDIFF_PYTHON:-python3}} was not found" >&2
exit 2
"""
HEADER_BYTES = 512


def build(platform: Platform, product_wheel: Path, target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        site_packages, plain = Path(scratch, "site-packages"), Path(scratch, "plain.pyz")
        dependencies.gather(platform, site_packages)
        with zipfile.ZipFile(product_wheel) as wheel:
            wheel.extractall(site_packages)
        _require_compiled_modules(site_packages, platform)
        options = ["--reproducible", "--uncompressed", f"--site-packages={site_packages}", f"--output-file={plain}"]
        subprocess.run([sys.executable, "-m", "shiv", *options], check=True)
        zipapp = _with_our_launcher(plain, platform)
    _write_tar(target, [(PROGRAM, 0o755, zipapp), ("LICENSE", 0o644, (PROJECT / "LICENSE").read_bytes())])


def _require_compiled_modules(site_packages: Path, platform: Platform) -> None:
    for module in COMPILED_MODULES:
        for suffix in platform.extension_suffixes:
            if not (site_packages / f"{module}{suffix}").exists():
                raise FileNotFoundError(f"the wheels for {platform} have no {module}{suffix}")


def _with_our_launcher(plain: Path, platform: Platform) -> bytes:
    with zipfile.ZipFile(plain) as source:
        files = {name: source.read(name) for name in source.namelist()}
    build = {
        "id": json.loads(files["environment.json"])["build_id"][:16],
        "platform": f"{platform.os}/{platform.arch}",
        "machine": platform.machine,
        "pythons": PYTHONS,
        "extension_suffixes": platform.extension_suffixes,
    }
    launcher = Path(__file__).with_name("launcher.py").read_bytes() + f"\n\nstart({build!r})\n".encode()
    files["__main__.py"] = launcher
    header = HEADER.format(start=HEADER_BYTES, end=HEADER_BYTES + len(launcher), oldest=PYTHONS[0], newest=PYTHONS[-1])
    zipapp = io.BytesIO()
    zipapp.write(header.encode().ljust(HEADER_BYTES, b"\n") + launcher)
    with zipfile.ZipFile(zipapp, "w") as archive:
        for name, content in sorted(files.items()):
            # A fixed date and mode, so that the same sources give the same checksum.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return zipapp.getvalue()


def _write_tar(target: Path, files: list[tuple[str, int, bytes]]) -> None:
    with gzip.GzipFile(target, "wb", mtime=0) as compressed, tarfile.open(fileobj=compressed, mode="w") as tar:
        for name, mode, content in files:
            entry = tarfile.TarInfo(name)
            entry.mode, entry.size = mode, len(content)
            tar.addfile(entry, io.BytesIO(content))
