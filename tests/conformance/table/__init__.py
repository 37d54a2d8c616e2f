"""The scenarios that `make conformance` proves with the real controllers, and that `make test` runs without them."""

from tests.conformance.table import (
    applying,
    controller_flags,
    decrypting,
    helm_applying,
    helm_rendering,
    pruning,
    resource_sets,
    sources,
    stalls,
)

_SUBJECTS = (
    applying,
    pruning,
    decrypting,
    sources,
    resource_sets,
    stalls,
    helm_rendering,
    helm_applying,
    controller_flags,
)
TABLE = [scenario for subject in _SUBJECTS for scenario in subject.SCENARIOS]
