"""How many requests may be in flight."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_fluxdiff.adapters.connection.pool import Slots


@pytest.mark.parametrize("most", [1, 2, 5])
def test_slow_requests_get_every_slot_and_no_more(most):
    slots, entered = Slots(most), threading.Semaphore(0)
    finish = threading.Event()

    def request():
        with slots:
            entered.release()
            finish.wait(30)

    with ThreadPoolExecutor(most + 1) as pool:
        for _ in range(most + 1):
            pool.submit(request)
        assert all(entered.acquire(timeout=30) for _ in range(most))
        one_too_many = entered.acquire(timeout=0.2)
        finish.set()
        assert not one_too_many and entered.acquire(timeout=30)
