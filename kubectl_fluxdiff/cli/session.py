"""One run of a command. It holds the console and the cluster, and cleans up however the run ends."""

import logging
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.network import Network
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.cli.arguments import moment, seconds
from kubectl_fluxdiff.cli.console import Console
from kubectl_fluxdiff.cli.options import GeneralOptions
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sops.history import FileHistory
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.revisions import Revisions
from kubectl_fluxdiff.sources.objects import flux_namespace
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError

if TYPE_CHECKING:
    from kubectl_fluxdiff.sources.fetcher import Fetcher

T = TypeVar("T")

_GRACE_SECONDS = 1.0
"""The work gets this much extra time to report its own time-out, because that message names the cause."""
_NO_TIMEOUT = 7 * 24 * 3600.0
_ENDING_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if sys.platform != "win32":
    _ENDING_SIGNALS.append(signal.SIGQUIT)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it is ignored, and must stay so.
        _ENDING_SIGNALS.append(signal.SIGHUP)


class Session:
    def __init__(
        self, options: GeneralOptions, *, base: str | None = None, since: str | None = None, merges: bool = False
    ) -> None:
        """`base` and `since` are the flags of those names, and `Checkout` describes `merges`."""
        self.options = options
        self._revisions = Revisions.of(base, options.revision, None if since is None else moment("--since", since))
        self._revisions = replace(self._revisions, has_untracked=options.untracked)
        self._merges = merges
        self._fetcher: Once[Fetcher] = Once()
        self.console = Console(options.color, progress=options.progress_bar and not options.verbose)
        timeout = min(seconds("--timeout", options.timeout) or _NO_TIMEOUT, _NO_TIMEOUT)
        self.runtime = Runtime(timeout, Network.of(options.mirror or (), offline=options.offline))
        self.secrets = KnownSecrets(history=FileHistory(lambda: self.checkout))
        logger = logging.getLogger("kubectl_fluxdiff")
        logger.setLevel(logging.DEBUG if options.verbose else logging.WARNING)
        logger.handlers = [_SanitizedLog(self.console, self.secrets)]

    @cached_property
    def cluster(self) -> Cluster:
        from kubectl_fluxdiff.adapters.connection.kubeconfig import ConnectionFlags, load_connection

        options = self.options
        names = {field.name for field in fields(ConnectionFlags)}
        flags = replace(
            ConnectionFlags(**{name: value for name, value in vars(options).items() if name in names}),
            as_groups=tuple(options.as_group or ()),
            request_timeout=seconds("--request-timeout", options.request_timeout) or None,
        )
        return Cluster(load_connection(flags), self.runtime, options.concurrency)

    def cluster_of(self, context: str) -> Cluster:
        """Another context of the same kubeconfig. A flag such as --token is for the first cluster alone."""
        from kubectl_fluxdiff.adapters.connection.kubeconfig import ConnectionFlags, load_connection

        timeout = self.cluster.connection.request_timeout
        flags = ConnectionFlags(self.options.kubeconfig, context, request_timeout=timeout)
        return Cluster(load_connection(flags), self.runtime, self.options.concurrency)

    def context_lines(self) -> list[Line]:
        """Names the context that the run has used. It goes to stderr where scripts read the columns of stdout."""
        context = self.cluster.connection.context if "cluster" in vars(self) else ""
        return [Line(f"context {context}")] if context else []

    @cached_property
    def checkout(self) -> Checkout:
        return Checkout(self.runtime, Path.cwd(), self._revisions, merges=self._merges)

    def fetcher(self) -> "Fetcher":
        def make() -> "Fetcher":
            from kubectl_fluxdiff.sources.fetcher import Fetcher

            return Fetcher(self.runtime, self.console.progress)

        return self._fetcher.get(None, make)

    def namespaces(self, cluster: Cluster | None) -> tuple[str, ...]:
        """The namespaces in which to look for a name, in order."""
        if self.options.namespace:
            return (self.options.namespace,)
        flux = flux_namespace()
        context = cluster.connection.namespace if cluster else None
        return tuple(dict.fromkeys((context, flux) if context else (flux, "default")))

    def supervise(self, work: Callable[[], T]) -> T:
        """Work in another thread, so that this one is free to end the run on a signal or at --timeout."""
        result: Future[T] = Future()

        def attempt() -> None:
            try:
                result.set_result(work())
            except FluxdiffError as error:
                error.message = Gate(self.secrets).message(error.message)
                result.set_exception(error)
            except BaseException as error:
                result.set_exception(error)

        def interrupt(number: int, _: object) -> None:
            _handle_signals(signal.SIG_IGN)
            raise FluxdiffError(f"interrupted by {signal.Signals(number).name}")

        earlier_handlers = {number: signal.getsignal(number) for number in _ENDING_SIGNALS}
        try:
            _handle_signals(interrupt)
            threading.Thread(target=attempt, daemon=True).start()
            if not wait([result], self.runtime.remaining() + _GRACE_SECONDS).done:
                raise FluxdiffError(f"timed out after {self.runtime.timeout:g}s; raise --timeout")
            return result.result()
        finally:
            _handle_signals(signal.SIG_IGN)
            self.runtime.close()
            self.console.end_progress()
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)


def _handle_signals(handler: Callable[[int, object], None] | signal.Handlers) -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, handler)


class _SanitizedLog(logging.Handler):
    def __init__(self, console: Console, secrets: KnownSecrets) -> None:
        super().__init__()
        self._console = console
        self._secrets = secrets

    def emit(self, record: logging.LogRecord) -> None:
        message = self._secrets.hide_in_message(record.getMessage())
        if record.levelno >= logging.WARNING:
            self._console.problems([Problem.warning(message)])
        else:
            self._console.remark([Line(f"{record.relativeCreated / 1000:7.3f}s {message}")])
