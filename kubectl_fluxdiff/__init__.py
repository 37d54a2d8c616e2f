"""Show what Flux CD will do to a cluster, and trace objects back to git."""

from kubectl_fluxdiff import released

__version__ = "0.1.0"

released.install()
