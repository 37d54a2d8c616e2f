"""The kustomize program, or the one inside kubectl."""

import contextlib
import os
import shutil
import threading
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.support.records import record

_SIGNS_OF_AGE = ('unknown field "sortOptions"', "unknown flag: --load-restrictor")
_NO_PIPES = (
    "this build may hold secrets, which go to kustomize through named pipes so that they never reach the disk, "
    "and this system has no such pipes; run it on Linux or macOS, or under WSL"
)
_MEMORY_PER_INPUT_BYTE = 100
_SMALL_BYTES = 256 * 1024
_EXECUTABLE_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


class BuildError(FluxdiffError):
    """A failure in kustomize's own words. They may quote any input, so they must be sanitized before they are shown."""


@record
class PluginFlags:
    alpha_plugins: bool = False
    exec: bool = False


class Kustomize:
    def __init__(self, runtime: Runtime, plugins: PluginFlags) -> None:
        self._runtime = runtime
        self.plugins = plugins
        self.builds = 0
        self.has_started = threading.Event()
        self.has_started_again = threading.Event()
        self._version: Once[str] = Once()

    @cached_property
    def command(self) -> tuple[str, str]:
        if shutil.which("kustomize"):
            return ("kustomize", "build")
        if shutil.which("kubectl"):
            return ("kubectl", "kustomize")
        raise ProgramError("neither kustomize nor kubectl was found; install one and put it on PATH")

    def version(self) -> str:
        """Return text that tells this program from any other build of it. It is empty if the version is unknown."""

        def ask() -> str:
            try:
                program = self.command[0]
                options = ["--client"] if program == "kubectl" else []
                done = self._runtime.run([program, "version", *options])
                # Every build from source calls itself `(devel)`, so the size of the program counts too.
                size = os.path.getsize(shutil.which(program) or program)
            except (FluxdiffError, OSError):
                return ""
            return f"{size} {done.stdout!r}" if done.code == 0 and done.stdout else ""

        return self._version.get(None, ask)

    @cached_property
    def plugin_home(self) -> Path:
        """Where kustomize looks for exec plugins: the first of these that exists."""
        configured = os.environ.get("KUSTOMIZE_PLUGIN_HOME")
        xdg = os.environ.get("XDG_CONFIG_HOME")
        homes = [configured, xdg and f"{xdg}/kustomize/plugin", "~/.config/kustomize/plugin", "~/kustomize/plugin"]
        candidates = [Path(os.path.expanduser(home)).absolute() for home in homes if home]
        return next((home for home in candidates if home.is_dir()), candidates[0])

    def build(
        self, files: Mapping[str, bytes], folder: str, *, run_plugins: bool = False, piped: Collection[str] = ()
    ) -> bytes:
        """Build `folder` of a private copy that holds `files` and nothing else.

        Each of the `piped` files is a named pipe, so its content never reaches the disk.
        """
        if piped and not hasattr(os, "mkfifo"):
            raise FluxdiffError(_NO_PIPES)
        command = [*self.command, "--load-restrictor", "LoadRestrictionsNone"]
        self.builds += 1
        stored = {f"source/{path}": content for path, content in files.items() if path not in piped}
        with self._runtime.folder(stored) as private, contextlib.ExitStack() as pipes:
            root = private / "source"
            for path in piped:
                pipes.enter_context(_named_pipe(root / path, files[path]))
            environment = {
                "TMPDIR": str(private),
                **_go_tuning(sum(map(len, files.values()))),
                # A crash must end in an exit code, and not in a core file that holds the input.
                "GOTRACEBACK": "single",
                "GIT_ALLOW_PROTOCOL": "https:http:ssh",
                "GIT_TERMINAL_PROMPT": "0",
            }
            if run_plugins:
                command += self._plugin_flags()
                environment["KUSTOMIZE_PLUGIN_HOME"] = str(self.plugin_home)
                for path, content in files.items():
                    if content.startswith(_EXECUTABLE_STARTS):
                        (root / path).chmod(0o700)
            done = self._runtime.run([*command, root / folder], env=environment, on_start=self._note_start)
        if done.code == 0:
            return done.stdout
        if any(sign in done.stderr for sign in _SIGNS_OF_AGE):
            raise ProgramError(f"{command[0]} is too old; install kustomize 5 or kubectl 1.27, or later")
        said = done.stderr.replace(f"{root}/", "").replace(str(root), ".")
        lines = [line for line in said.partition("\ngoroutine ")[0].splitlines() if not line.startswith("# Warning")]
        raise BuildError("\n".join(lines).strip().removeprefix("Error: ") or f"exit status {done.code}")

    def _note_start(self) -> None:
        (self.has_started_again if self.has_started.is_set() else self.has_started).set()

    def _plugin_flags(self) -> list[str]:
        if self.plugins.exec and self.command[0] == "kubectl":
            raise ProgramError("kubectl kustomize has no --enable-exec; install kustomize and put it on PATH")
        return ["--enable-alpha-plugins", "--enable-exec"] if self.plugins.exec else ["--enable-alpha-plugins"]


def _go_tuning(input_bytes: int) -> dict[str, str]:
    """Return the environment that tunes Go's runtime for a build of this size.

    Collecting garbage less often saves a sixth of a large build's time. A small build is cheaper with one thread.
    """
    # Under a limit below what it needs, Go spends half of its time collecting.
    limit = (256 << 20) + _MEMORY_PER_INPUT_BYTE * input_bytes
    environment = {"GOGC": "400", "GOMEMLIMIT": str(limit)}
    if input_bytes < _SMALL_BYTES:
        environment["GOMAXPROCS"] = "1"
    return environment


@contextlib.contextmanager
def _named_pipe(path: Path, content: bytes) -> Iterator[None]:
    done = threading.Event()

    def write() -> None:
        """Serve every reader in turn, because kustomize reads a file once for each overlay that includes it."""
        with contextlib.suppress(OSError):
            while not done.is_set():
                with contextlib.suppress(BrokenPipeError), open(os.open(path, os.O_WRONLY), "wb") as pipe:
                    # The next reader gets a new pipe, so that this one cannot receive the content twice.
                    path.unlink()
                    os.mkfifo(path, 0o600)
                    pipe.write(content)

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(path, 0o600)
    except OSError as error:
        raise FluxdiffError(f"cannot make a named pipe in the temporary folder: {error.strerror}; set TMPDIR") from None
    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield
    finally:
        done.set()
        # The writer is blocked until another reader comes, so open the pipe to let it finish.
        while writer.is_alive() and path.exists():
            with contextlib.suppress(FileNotFoundError):
                os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
            writer.join(0.01)
