"""Show what Flux CD will do to a cluster, and trace objects back to git."""

__version__ = "0.2.0"
