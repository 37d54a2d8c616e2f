"""The transport of the `kubernetes` package, without the cost of importing all of it.

Its top package and `kubernetes.utils` load OAuth, websockets and pydantic, which takes longer than a small diff.
"""

from kubectl_fluxdiff.deferred import defer

for package in ("kubernetes", "kubernetes.client", "kubernetes.utils"):
    defer(package)

from kubernetes.client.configuration import Configuration  # noqa: E402
from kubernetes.client.rest import RESTClientObject, should_bypass_proxies  # noqa: E402

__all__ = ["Configuration", "RESTClientObject", "should_bypass_proxies"]
