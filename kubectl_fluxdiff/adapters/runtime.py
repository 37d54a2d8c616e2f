"""What one run owns outside the process, and gives up on every exit: its time, its folder and its children."""

import contextlib
import logging
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kubectl_fluxdiff.adapters.network import Network
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.support.records import record

log = logging.getLogger(__name__)

# A git hook gets these, and they would send any child's git into the user's repository. They are the names of
# `git rev-parse --local-env-vars` but for GIT_CONFIG_COUNT, which git never sets and by which CI gives it credentials.
_GIT_LOCAL_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_CONFIG_PARAMETERS",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)

# Each of these shells waits for the end of a pipe, which the system closes however its holders die.
_KILL_GROUP = "read -r _; kill -s KILL 0"
_REMOVE_FOLDER = 'read -r _; command -p rm -rf -- "$1"'


@record
class Finished:
    code: int
    stdout: bytes
    stderr: str


class Server:
    """A program that runs until the run ends."""

    def __init__(self, name: str, process: subprocess.Popen[bytes], log_file: Path) -> None:
        self._name = name
        self._process = process
        self._log_file = log_file

    def require_running(self) -> None:
        if (code := self._process.poll()) is not None:
            last_line = self._log_file.read_text(errors="replace").strip().rpartition("\n")[2]
            raise ProgramError(f"{self._name} stopped: {last_line[:300] or f'its exit code is {code}'}")

    def stop(self) -> None:
        _kill(self._process)


class Runtime:
    def __init__(self, timeout: float, network: Network | None = None) -> None:
        self.network = network or Network()
        self.tls_contexts: Once[Any] = Once()
        """Reading the system's authorities is slow, so clients with the same settings share one context."""
        self.unreachable: dict[str, str] = {}
        """Why each host that took no connection failed. It is not tried again in this run."""
        self._started = time.monotonic()
        self.timeout = timeout
        self._lock = threading.Condition()
        self._stagers = 0
        self._overdue = ""
        """The first program that ran out of time. Any that starts afterwards is not to blame."""
        self._closed = False
        self._root: Path | None = None
        self._children: set[subprocess.Popen[bytes]] = set()
        self._watchers: tuple[subprocess.Popen[bytes], subprocess.Popen[bytes]] | None = None

    def remaining(self) -> float:
        """Seconds left of --timeout."""
        return max(0.0, self._started + self.timeout - time.monotonic())

    @contextlib.contextmanager
    def folder(self, files: Mapping[str, bytes] | None = None) -> Iterator[Path]:
        """A private (0700) folder that holds `files` while the block runs."""
        folder = None
        try:
            with self._staging() as root:
                folder = Path(tempfile.mkdtemp(dir=root))
                self._write(str(folder), files or {})
            yield folder
        finally:
            if folder:
                shutil.rmtree(folder, ignore_errors=True)

    def run(
        self,
        command: Sequence[str | Path],
        *,
        stdin: bytes | None = b"",
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        may_prompt: bool = False,
        show_stdout: bool = False,
        show_stderr: bool = False,
        log_arguments: bool = True,
        on_start: Callable[[], None] = lambda: None,
    ) -> Finished:
        """Run a program to its end. `env` adds to our own; `may_prompt` lets it use the terminal, if there is one.

        With `stdin=None` it reads our standard input, and with `show_stdout` and `show_stderr` it writes to ours.
        """
        name = Path(command[0]).name
        log.debug("run %s", shlex.join(map(str, command)) if log_arguments else name)
        inherited = {key: value for key, value in os.environ.items() if key not in _GIT_LOCAL_VARIABLES}
        with self._while_open():
            try:
                child = subprocess.Popen(
                    command,
                    stdin=None if stdin is None else subprocess.PIPE,
                    stdout=None if show_stdout else subprocess.PIPE,
                    stderr=None if show_stderr else subprocess.PIPE,
                    env={**inherited, **(env or {})},
                    cwd=cwd,
                    # Its own session lets us stop its descendants too, but takes the terminal away.
                    start_new_session=not (may_prompt and sys.stdin and sys.stdin.isatty()),
                )
            except FileNotFoundError:
                raise ProgramError(f"{name} was not found; install it and put it on PATH") from None
            except OSError as error:
                raise ProgramError(f"cannot run {name}: {error.strerror}") from None
            self._children.add(child)
        on_start()
        try:
            stdout, stderr = child.communicate(stdin, timeout=self.remaining())
        except subprocess.TimeoutExpired:
            _kill(child)
            self._overdue = late = self._overdue or name
            raise ProgramError(f"{late} timed out: it did not finish within --timeout ({self.timeout:g}s)") from None
        finally:
            with self._lock:
                self._children.discard(child)
        if child.returncode < 0:
            _kill(child)
            raise ProgramError(f"{name} was killed by signal {-child.returncode}")
        return Finished(child.returncode, stdout or b"", (stderr or b"").decode(errors="replace").strip())

    def lasting_folder(self, files: Mapping[str, bytes]) -> Path:
        """A private (0700) folder that holds `files` until the run ends."""
        with self._staging() as root:
            folder = tempfile.mkdtemp(dir=root)
            self._write(folder, files)
        return Path(folder)

    def serve(self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str]) -> "Server":
        """Start a server in a `lasting_folder`, with no environment but `env`.

        It ends with the run, and the run's folder is removed, even if we are killed.
        """
        name = Path(command[0]).name
        log.debug("run %s", shlex.join(map(str, command)))
        try:
            with self._while_open(), open(folder / f"{name}.log", "wb") as output:
                killer, remover = self._watchers = self._watchers or self._watch()
                assert remover.stdin is not None
                child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=env,
                    cwd=folder,
                    process_group=killer.pid,
                    # The server holds this pipe too, so its files are removed only once it can write no more.
                    pass_fds=[remover.stdin.fileno()],
                )
                self._children.add(child)
        except OSError as error:
            raise ProgramError(f"cannot run {name}: {error.strerror}") from None
        return Server(name, child, Path(output.name))

    def _watch(self) -> tuple[subprocess.Popen[bytes], subprocess.Popen[bytes]]:
        """Each shell has a process group of its own, so that it outlives a signal to ours."""

        def shell(script: str) -> subprocess.Popen[bytes]:
            command, nowhere = ["/bin/sh", "-c", script, "sh", str(self._root)], subprocess.DEVNULL
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, env={}, cwd="/", process_group=0
            )
            self._children.add(child)
            return child

        return shell(_KILL_GROUP), shell(_REMOVE_FOLDER)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._children:
                _kill(child)
            self._lock.wait_for(lambda: not self._stagers)
            if self._root:
                shutil.rmtree(self._root, ignore_errors=True)

    @contextlib.contextmanager
    def _staging(self) -> Iterator[Path]:
        """Yield the run's folder, which `close` leaves until the block ends. Other threads go on starting programs."""
        try:
            with self._while_open():
                self._root = self._root or Path(tempfile.mkdtemp(prefix="fluxdiff-", dir=_temporary_folder())).resolve()
                self._stagers += 1
            try:
                yield self._root
            finally:
                with self._lock:
                    self._stagers -= 1
                    self._lock.notify_all()
        except OSError as error:
            raise FluxdiffError(
                f"cannot write to the temporary folder {_temporary_folder()}: {error.strerror}; "
                "make room there or set TMPDIR"
            ) from None

    def _write(self, folder: str, files: Mapping[str, bytes]) -> None:
        for parent in {os.path.dirname(name) for name in files}:
            os.makedirs(os.path.join(folder, parent), exist_ok=True)
        for name, content in files.items():
            if self._closed:
                raise FluxdiffError("interrupted")
            # Stating the buffer size saves a system call, and each such call makes this thread wait for the GIL again.
            with open(os.path.join(folder, name), "wb", buffering=4096) as file:
                file.write(content)

    @contextlib.contextmanager
    def _while_open(self) -> Iterator[None]:
        """Keep other threads from making files or children behind the back of `close`."""
        with self._lock:
            if self._closed:
                raise FluxdiffError("interrupted")
            yield


def _temporary_folder() -> str:
    """Choose the folder as Go does. Python's own search can end in the working directory, which is the checkout."""
    return tempfile.gettempdir() if sys.platform == "win32" else os.environ.get("TMPDIR") or "/tmp"


def _kill(child: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()
