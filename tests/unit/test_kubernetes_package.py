"""Importing our transport is cheap, and leaves the `kubernetes` package usable by the rest of the process."""

import subprocess
import sys

import pytest

TRANSPORT = "import kubectl_fluxdiff.adapters.connection.transport"


def printed(*statements):
    return subprocess.check_output([sys.executable, "-c", "\n".join(statements)], text=True).strip()


def test_the_slow_parts_of_the_package_are_not_loaded():
    loaded = printed(TRANSPORT, "import sys", "print(*sys.modules)").split()
    assert "kubernetes.client.rest" in loaded
    assert not {"kubernetes.config", "kubernetes.stream", "kubernetes.dynamic", "websocket"} & set(loaded)


@pytest.mark.parametrize("package", ["kubernetes", "kubernetes.utils"])
def test_the_package_has_every_name_that_it_has_without_us(package):
    names = printed(f"import {package} as p", "print([name for name in dir(p) if not name.startswith('_')])")
    assert "config" in names or "parse_quantity" in names
    assert printed(TRANSPORT, f"import {package} as p", f"print([n for n in {names} if not hasattr(p, n)])") == "[]"
