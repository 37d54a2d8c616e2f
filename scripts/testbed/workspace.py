"""What the demo and the benchmark both need before they start."""

import os
import signal
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts import tools


@contextmanager
def workspace() -> Iterator[Path]:
    """A temporary folder, with the pinned programs and this environment's plugin on PATH."""
    # An exception, so that the servers are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        tools.put_on_path()
        os.environ["PATH"] = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
        with tempfile.TemporaryDirectory(prefix="fluxdiff-dev-") as folder:
            yield Path(folder)
    except tools.SetupError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
