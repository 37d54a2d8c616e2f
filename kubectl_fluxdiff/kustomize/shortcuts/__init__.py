"""Cheaper ways to have kustomize print the very bytes that one plain build would.

Each applies only where it can tell that it is exact. If it cannot tell, or if kustomize fails, the plain build runs.
"""
