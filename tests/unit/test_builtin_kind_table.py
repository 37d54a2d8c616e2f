"""What the table of built-in kinds tells about a kind."""

import pytest

from kubectl_fluxdiff.gocompat.scalars import SCALARS
from kubectl_fluxdiff.model.builtin_kinds import builtin_kind, builtin_kinds, fields_of, is_cluster_scoped
from kubectl_fluxdiff.model.objects import CRD, Kind


@pytest.mark.parametrize(("version", "lifecycle"), [("v1beta1", ((1, 8), (1, 25))), ("v1", ((1, 21), None))])
def test_each_version_has_its_own_lifecycle(version, lifecycle):
    entry = builtin_kind({"apiVersion": f"batch/{version}", "kind": "CronJob"})
    assert (entry.introduced, entry.removed) == lifecycle


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Kind("", "Namespace"), True),
        (Kind("bus.example.test", "Namespace"), False),
        (Kind("apps", "Deployment"), False),
        (CRD, True),
        (Kind("cert-manager.io", "ClusterIssuer"), True),
        (Kind("example.test", "ClusterIssuer"), False),
    ],
)
def test_the_scope_of_a_kind_depends_on_its_group(kind, expected):
    assert is_cluster_scoped(kind) is expected


def test_every_type_that_a_kind_reaches_is_defined():
    pending = {entry.struct for versions in builtin_kinds().values() for entry in versions}
    seen = set(SCALARS)
    while pending:
        seen.add(struct := pending.pop())
        pending |= {field.type.lstrip("*[]{}") for field in fields_of(struct).values()} - seen
    assert len(seen) > 900
