"""A seeded generator of fleets with planted secrets, for tests/cluster/test_canary.py.

- `plants`: a secret, what transforms it, and the field that it lands in
- `routes`: where a secret comes from. To add one, write one decorated function
- `histories`: what happened before the merge, and what the merge changes
- `outputs`: the commands that might print a secret
- `fleet`: a seed's choices, built in git and in the cluster
- `leaks`: finding a secret in what a run prints or writes
"""
