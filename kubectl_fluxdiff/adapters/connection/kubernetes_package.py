"""The transport of the `kubernetes` package, without the cost of importing all of it.

Its top package and `kubernetes.utils` load OAuth, websockets and pydantic, which takes longer than a small diff.
"""

import importlib.util
import sys
from types import ModuleType


def _defer(name: str) -> None:
    """Register a package without running its `__init__`, which then runs when one of its own names is first used."""
    if name in sys.modules or not (spec := importlib.util.find_spec(name)):
        return
    package: ModuleType = importlib.util.module_from_spec(spec)

    def load(attribute: str) -> object:
        assert spec and spec.loader
        del package.__getattr__
        spec.loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    sys.modules[name] = package
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)


for package in ("kubernetes", "kubernetes.client", "kubernetes.utils"):
    _defer(package)

from kubernetes.client.configuration import Configuration  # noqa: E402
from kubernetes.client.rest import RESTClientObject, should_bypass_proxies  # noqa: E402

__all__ = ["Configuration", "RESTClientObject", "should_bypass_proxies"]
