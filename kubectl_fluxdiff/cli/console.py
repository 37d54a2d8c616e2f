"""Results to stdout; warnings, errors and progress to stderr."""

import contextlib
import io
import os
import sys
import threading
from collections.abc import Iterable
from typing import TextIO

import colorama
from colorama.ansi import clear_line

from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.printers.problems import problem_lines
from kubectl_fluxdiff.printers.terminal import Line, render
from kubectl_fluxdiff.support.errors import FluxdiffError

_ERASE_LINE = "\r" + clear_line()


class Console:
    def __init__(self, colour: str = "auto", *, progress: bool = False) -> None:
        self._colour = colour
        self._shows_progress = progress and _is_terminal(sys.stderr)
        self._progress_on_screen = False
        self._lock = threading.RLock()
        if sys.platform == "win32":
            colorama.just_fix_windows_console()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                # Reconfiguring flushes the stream, which fails again if we are about to report a failed write.
                with contextlib.suppress(OSError):
                    stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    def result(self, output: str | Iterable[Line]) -> None:
        text = output if isinstance(output, str) else render(output, colour=self._is_coloured(sys.stdout))
        try:
            self._write(sys.stdout, text)
        except BrokenPipeError:
            pass  # The reader, such as `head`, has what it wanted.
        except OSError as error:
            raise FluxdiffError(f"cannot write the output: {error.strerror}") from None

    def problems(self, problems: Iterable[Problem]) -> None:
        self.remark(problem_lines(problems))

    def remark(self, lines: Iterable[Line]) -> None:
        with contextlib.suppress(OSError):
            self._write(sys.stderr, render(lines, colour=self._is_coloured(sys.stderr)))

    def progress(self, text: str) -> None:
        """Replace the progress line. Any other output erases it."""
        with self._lock, contextlib.suppress(OSError):
            if self._shows_progress:
                self._write(sys.stderr, text)
                self._progress_on_screen = bool(text)

    def end_progress(self) -> None:
        """Turn progress off for good, because threads that outlive an interrupted run would go on reporting."""
        with self._lock:
            self.progress("")
            self._shows_progress = False

    def _write(self, stream: TextIO | None, text: str) -> None:
        with self._lock:
            if self._progress_on_screen:
                self._progress_on_screen = False
                self._write(sys.stderr, _ERASE_LINE)
            if stream:
                stream.write(text)
                stream.flush()

    def _is_coloured(self, stream: TextIO | None) -> bool:
        return self._colour == "always" or (
            self._colour == "auto" and _is_terminal(stream) and not os.environ.get("NO_COLOR")
        )


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
