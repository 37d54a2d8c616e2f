"""Doing things once, and side by side."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 2
_QUICK_SECONDS = 0.002
_WATCH_SECONDS = 0.005
_IDLE_SECONDS = 0.02


class Once(Generic[R]):
    """Keeps each key's result or error. A second caller waits for the first instead of repeating its work."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._results: dict[Hashable, Future[R]] = {}
        self._values: dict[Hashable, R] = {}
        """The results that have been asked for, which can be read again without a lock."""

    def __contains__(self, key: Hashable) -> bool:
        return key in self._results

    def get(self, key: Hashable, compute: Callable[[], R]) -> R:
        if key not in self._values:
            if give := self.promise(key):
                give(compute)
            self._values[key] = self._results[key].result()
        return self._values[key]

    def promise(self, key: Hashable) -> Callable[[Callable[[], R]], None] | None:
        """Reserve a key, and return the function that must then be called with the work to compute it.

        Until that call, `get` waits. Return None if someone else has reserved the key.
        """
        result: Future[R] = Future()
        with self._lock:
            if self._results.setdefault(key, result) is not result:
                return None

        def give(compute: Callable[[], R]) -> None:
            try:
                result.set_result(compute())
            except BaseException as error:
                result.set_exception(error)

        return give


def parallel_map(function: Callable[[T], R], items: Iterable[T], workers: int = 2 * CORES) -> list[R]:
    """Results in the order of `items`. The default suits work that waits for a program half of the time.

    Threads that only compute take twice as long together as one does alone, because they fight over the interpreter.
    So a worker leaves after a quick item unless it is the last, and all come back when the queue stops moving.
    """
    items = list(items)
    if len(items) <= 1 or workers == 1:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}
    waiting = deque(range(len(items)))
    at_work: set[int] = set()

    # Making a `Future` takes longer than most items do, so each worker takes one item after another from the queue.
    def work(worker: int) -> None:
        with contextlib.suppress(IndexError):
            while not errors:
                index, start = waiting.popleft(), time.monotonic()
                try:
                    results[index] = function(items[index])
                except BaseException as error:
                    errors[index] = error
                if len(at_work) > 1 and time.monotonic() - start < _QUICK_SECONDS:
                    break
        at_work.remove(worker)

    with ThreadPoolExecutor(workers) as pool:
        left, started = len(items), []
        while waiting and not errors:
            if not at_work or (left - len(waiting)) * _QUICK_SECONDS < _WATCH_SECONDS:
                for worker in set(range(workers)) - at_work:
                    if waiting:
                        at_work.add(worker)
                        started.append(pool.submit(work, worker))
            left = len(waiting)
            # With every worker at work, there is nothing to watch for until one leaves.
            is_staffed = len(at_work) == workers
            watch = wait(started, return_when=FIRST_COMPLETED) if is_staffed else wait(started, _WATCH_SECONDS)
            started = list(watch.not_done)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def map_when_idle(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """As `parallel_map`, for long items that mostly compute. One starts beside others only while they all wait."""
    running, errors = 0, list[BaseException]()
    turn, finished = threading.Lock(), threading.Condition()

    def when_idle(item: T) -> R:
        nonlocal running
        with turn, finished:
            while running:
                used = time.process_time()
                if not finished.wait(_IDLE_SECONDS) and time.process_time() - used < _IDLE_SECONDS / 2:
                    break
            if errors:
                raise errors[0]
            running += 1
        try:
            return function(item)
        except BaseException as error:
            errors.append(error)
            raise
        finally:
            with finished:
                running -= 1
                finished.notify()

    return parallel_map(when_idle, items, max(2, CORES))


def warm_up(function: Callable[[], object]) -> None:
    """Fill a `Once` in the background. An error is dropped here, because `Once` raises it again for the next caller."""

    def attempt() -> None:
        with contextlib.suppress(Exception):
            function()

    threading.Thread(target=attempt, daemon=True).start()
