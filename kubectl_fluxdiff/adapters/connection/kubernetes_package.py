"""The transport of the `kubernetes` package, without the cost of importing all of it.

Its top package and `kubernetes.utils` load OAuth, websockets and pydantic, which takes longer than a small diff.
They are registered here without being run, so that each module we name loads only what it needs.
"""

import importlib.util
import sys

for _name in ("kubernetes", "kubernetes.utils"):
    if _name not in sys.modules and (_spec := importlib.util.find_spec(_name)):
        sys.modules[_name] = importlib.util.module_from_spec(_spec)

from kubernetes.client.configuration import Configuration  # noqa: E402
from kubernetes.client.rest import RESTClientObject, should_bypass_proxies  # noqa: E402

__all__ = ["Configuration", "RESTClientObject", "should_bypass_proxies"]
