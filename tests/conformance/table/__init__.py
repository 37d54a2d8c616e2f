"""The scenarios that `make conformance` proves with the real controllers, and that `make test` runs without them."""

from tests.conformance.table import applying, decrypting, pruning, sources

TABLE = [scenario for subject in (applying, pruning, decrypting, sources) for scenario in subject.SCENARIOS]
