"""The scenarios that `make conformance` proves with the real controllers, and that `make test` runs without them."""

from tests.conformance.table import applying, decrypting, pruning, resource_sets, sources, stalls

TABLE = [
    scenario
    for subject in (applying, pruning, decrypting, sources, resource_sets, stalls)
    for scenario in subject.SCENARIOS
]
