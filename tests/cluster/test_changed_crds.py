"""A changed CRD judges the objects that the change does not touch."""

import time

import pytest

from kubectl_fluxdiff.forecast.api_server.judging import new_refusals
from kubectl_fluxdiff.forecast.api_server.schemas import Schemas
from tests.support.every_kind import MANAGER, server_refusal
from tests.support.pools import SIZES, pool, pool_crd
from tests.support.review import messages

TIGHTER = {
    "field dropped": {"properties": {"maximum": SIZES["maximum"]}},
    "type changed": {"properties": SIZES | {"min": {"type": "string"}}},
    "limit added": {"properties": SIZES | {"min": {"type": "integer", "minimum": 5}}},
    "enum added": {"properties": SIZES | {"min": {"type": "integer", "enum": [5]}}},
    "field required": {"required": ["maximum"]},
}


@pytest.mark.parametrize("edit", TIGHTER.values(), ids=TIGHTER)
def test_stored_object_is_refused_only_where_the_server_refuses_it(site, edit):
    cluster, group = site.cluster, f"{site.namespace}.test"
    old, new, stored = pool_crd(group=group), pool_crd(group=group, **edit), pool(site.namespace, group=group, min=1)
    cluster.define([old])
    cluster.apply(stored, MANAGER)
    cluster.define([new])
    # The new schema is in force once it refuses to create such an object.
    deadline = time.monotonic() + 30
    while not server_refusal(cluster, pool(site.namespace, name="new", group=group, min=1)):
        assert time.monotonic() < deadline
        time.sleep(0.1)

    (ours,) = new_refusals(stored, stored, Schemas([old]), Schemas([new]), by_helm=False)

    assert ours.certain == (server_refusal(cluster, stored) is not None)


def test_diff_against_a_cluster_names_the_object_that_the_new_crd_refuses(site):
    group, infra = f"{site.namespace}.test", site.kustomization("infra")
    site.cluster.define([crd := pool_crd(group=group)])
    site.write("infra/crd.yaml", crd)
    site.applied(crd, by=infra)
    site.deploy(pool(site.namespace, group=group, min=1), pool(site.namespace, name="fine", group=group, maximum=1))
    site.write("infra/crd.yaml", pool_crd(group=group, **TIGHTER["field dropped"]))

    result = site.diff()

    assert result.code == 2
    assert messages(result, "error") == [
        f"Pool/{site.namespace}/main: it is not edited, but now spec.min is not a known field"
    ]
