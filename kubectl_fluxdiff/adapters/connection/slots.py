"""The limit on requests in flight, each of which needs a connection of its own."""

import threading

_FIRST_SLOTS = 2
_PATIENCE_SECONDS = 0.03


class Slots:
    """Starts with few slots, and adds one for each request that has to wait, until there are `most`.

    A TLS handshake takes as much processor time as several requests, so with a nearby server it is quicker to queue.
    """

    def __init__(self, most: int) -> None:
        self._free = threading.Semaphore(min(most, _FIRST_SLOTS))
        self._unopened = threading.Semaphore(max(0, most - _FIRST_SLOTS))

    def __enter__(self) -> None:
        if not (self._free.acquire(timeout=_PATIENCE_SECONDS) or self._unopened.acquire(blocking=False)):
            self._free.acquire()

    def __exit__(self, *_: object) -> None:
        self._free.release()
