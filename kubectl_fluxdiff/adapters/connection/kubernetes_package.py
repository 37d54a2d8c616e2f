"""The transport of the `kubernetes` package, without the cost of importing all of it.

Its top package and `kubernetes.utils` load OAuth, websockets and pydantic, which takes longer than a small diff.
Their own code therefore runs only when someone asks for a name that it defines, which we never do.
"""

import importlib.util
import sys
from typing import Any


def _defer(name: str) -> None:
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    if spec is None or (loader := spec.loader) is None:
        return
    module = sys.modules[name] = importlib.util.module_from_spec(spec)

    def run_and_get(attribute: str) -> Any:
        if module.__dict__.pop("__getattr__", None):
            loader.exec_module(module)
        return getattr(module, attribute)

    module.__dict__["__getattr__"] = run_and_get
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


_defer("kubernetes")
_defer("kubernetes.utils")

from kubernetes.client.configuration import Configuration  # noqa: E402
from kubernetes.client.rest import RESTClientObject, should_bypass_proxies  # noqa: E402

__all__ = ["Configuration", "RESTClientObject", "should_bypass_proxies"]
