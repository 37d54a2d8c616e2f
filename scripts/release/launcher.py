"""The zipapp's `__main__`: unpack once, then run the product from the unpacked files.

It stands in for shiv's own, which needs a writable home and loads a dozen modules at every start.
Its syntax is that of Python 3.6, so that an old Python gets as far as the error message.
The release build appends the call of `start`.
"""

import os
import stat
import sys
from importlib.machinery import EXTENSION_SUFFIXES

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any, NoReturn

ARCHIVE = sys.argv[0]


def fail(message: str) -> "NoReturn":
    sys.stderr.write(f"error: {message}\n")
    sys.exit(2)  # 1 would mean that a diff found changes


def check_python(build: "dict[str, Any]") -> None:
    pythons = build["pythons"]
    running = f"{sys.version_info[0]}.{sys.version_info[1]}"
    if running not in pythons:
        fail(
            f"kubectl fluxdiff needs Python {pythons[0]} to {pythons[-1]}, and {sys.executable} is {running};"
            " set FLUXDIFF_PYTHON to another"
        )
    if EXTENSION_SUFFIXES[0] not in build["extension_suffixes"] or os.uname().machine != build["machine"]:
        fail(
            f"this kubectl fluxdiff is built for standard CPython on {build['platform']}, which {sys.executable}"
            " is not; set FLUXDIFF_PYTHON to another, or install with pip"
        )


def unpack(folder: str, repair: bool = False) -> None:
    import zipfile
    from pathlib import Path

    sys.path.append(ARCHIVE)
    from _bootstrap import extract_site_packages  # type: ignore[import-not-found]

    with zipfile.ZipFile(ARCHIVE) as archive:
        names = [name for name in archive.namelist() if name.startswith("site-packages/")]
        damaged = repair and os.path.isdir(folder) and not all(os.path.exists(f"{folder}/{name}") for name in names)
        # shiv's own, which takes a lock and moves the finished folder into place.
        extract_site_packages(archive, Path(folder), force=damaged)


def unpacked_in_cache(build_id: str) -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "")
    cache = cache if os.path.isabs(cache) else os.path.expanduser("~/.cache")
    root = os.environ.get("SHIV_ROOT") or os.path.join(cache, "kubectl-fluxdiff")
    if not os.path.isabs(root):
        raise OSError("a relative folder would land in the user's checkout")
    folder = os.path.join(root, f"zipapp-{build_id}")
    if not os.path.isdir(folder):
        unpack(folder)
    return folder


def unpacked_in_temporary_folder(build_id: str) -> str:
    import tempfile

    root = os.path.join(tempfile.gettempdir(), f"kubectl-fluxdiff-{os.geteuid()}")
    os.makedirs(root, mode=0o700, exist_ok=True)
    # The name is predictable, and we run the code that is in it.
    status = os.lstat(root)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise OSError(f"{root} is not a private folder")
    folder = os.path.join(root, f"zipapp-{build_id}")
    # Cleaners of temporary folders delete old files one by one.
    unpack(folder, repair=True)
    return folder


def launch(build: "dict[str, Any]") -> None:
    check_python(build)
    if not (sys.flags.isolated and sys.flags.no_site):
        # Started as `python kubectl-fluxdiff`, past the header that keeps other packages out of sight.
        os.execv(sys.executable, [sys.executable, "-I", "-S", ARCHIVE, *sys.argv[1:]])
    try:
        folder = unpacked_in_cache(build["id"])
    except OSError:
        try:
            folder = unpacked_in_temporary_folder(build["id"])
        except OSError as error:
            fail(f"kubectl fluxdiff has nowhere to unpack itself: {error}; set SHIV_ROOT to a writable folder")
    # The archive leaves the path, and the standard library stays ahead of the packages.
    sys.path[:] = [*(entry for entry in sys.path if entry != ARCHIVE), os.path.join(folder, "site-packages")]
    try:
        from kubectl_fluxdiff.cli.main import main
    except ImportError as error:
        fail(f"kubectl fluxdiff cannot start: {error}; delete {folder} to have it unpacked again")
    main()


def start(build: "dict[str, Any]") -> None:
    try:
        launch(build)
    except KeyboardInterrupt:
        sys.exit(130)
