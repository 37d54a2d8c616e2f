"""The entry point, and the one error handler."""

import gc
import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    # Nearly all that a run allocates lives until it ends, so collecting as it grows is wasted time.
    gc.set_threshold(1_000_000, 20, 20)
    # Threads that stage files and read sockets would otherwise wait 5 ms behind a busy one, at every call.
    sys.setswitchinterval(0.001)
    code = run(sys.argv[1:])
    # Everything is flushed and cleaned up by now; threads still waiting on a socket must not hold the exit.
    os._exit(code)


def complete() -> NoReturn:
    sys.argv.insert(1, "__complete")
    main()


def run(arguments: list[str]) -> int:
    try:
        from kubectl_fluxdiff.cli.app import dispatch

        return dispatch(arguments)
    except Exception as error:
        _report(error, arguments)
        return 2


def _report(error: Exception, arguments: list[str]) -> None:
    """These modules load only now, since `--help` and completion need none of them."""
    from kubectl_fluxdiff.cli.arguments import colour_mode
    from kubectl_fluxdiff.cli.console import Console
    from kubectl_fluxdiff.model.problems import Problem
    from kubectl_fluxdiff.support.errors import FluxdiffError

    problem = Problem.of(error) if isinstance(error, FluxdiffError) else Problem.error(_describe_crash(error))
    Console(colour_mode(arguments)).problems([problem])


def _interrupt(number: int, _: object) -> NoReturn:
    """Exit at once. While there is something to clean up, `Session.supervise` installs its own handler instead."""
    try:
        os.write(2, f"error: interrupted by {signal.Signals(number).name}\n".encode())
    finally:
        os._exit(2)


def _describe_crash(error: Exception) -> str:
    """Name the exception's type and where it was raised, but not its text, which may hold a secret."""
    import traceback

    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "kubectl_fluxdiff" in frame.filename]
    places = " < ".join(
        f"{frame.filename.rpartition('kubectl_fluxdiff' + os.sep)[2]}:{frame.lineno}" for frame in frames[:-5:-1]
    )
    return f"internal error, {type(error).__name__} at {places}; please report it"
