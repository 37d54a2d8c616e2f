"""The table of scenarios with no controller. `make conformance` proves its expectations, and the records laid here."""

import secrets
from functools import partial

import pytest

from tests.conformance import judge
from tests.conformance.controllers import deployments
from tests.conformance.recording import record
from tests.conformance.stage import Stage
from tests.conformance.table import TABLE
from tests.support.charts import oci_registry


@pytest.fixture(scope="module")
def registry(registry_program, tmp_path_factory):
    with oci_registry(registry_program, tmp_path_factory.mktemp("registry")) as url:
        yield url.removeprefix("oci://")


def staged(scenario, cluster, registry, tmp_path):
    stage = Stage(tmp_path / "stage", cluster, scenario, f"run-{secrets.token_hex(4)}", registry=registry)
    stage.prepare_cluster()
    stage.write_files(scenario.files)
    record(stage, stage.commit())
    stage.edit_by_hand(scenario.drift)
    stage.write_files(scenario.after)
    stage.commit()
    return stage


@pytest.mark.parametrize("scenario", TABLE, ids=lambda scenario: scenario.name)
def test_the_prediction_is_what_the_controllers_did(scenario, cluster, registry, tmp_path, request):
    for deployment in deployments(scenario.controller_flags) if scenario.controller_flags else ():
        request.addfinalizer(partial(cluster.delete, cluster.apply(deployment)))
    stage = staged(scenario, cluster, registry, tmp_path)
    result = stage.predict()
    assert [*judge.as_expected(scenario, result, stage.namespace), *judge.no_secret(result)] == [], result
    if scenario.changes_secrets:
        keyless = stage.predict(key=False)
        assert (keyless.code == 2, list(judge.no_secret(keyless))) == (scenario.fails, []), keyless
        assert scenario.keyless_says in keyless.output


def test_an_older_flux_forgets_an_object_that_it_may_not_delete(cluster, registry, tmp_path):
    scenario = next(scenario for scenario in TABLE if "may not delete cannot prune" in scenario.name)
    result = staged(scenario, cluster, registry, tmp_path).predict("--flux-version=2.8")
    assert (result.code, result.actions) == (1, {"ConfigMap/conf": "skipped", "ConfigMap/new": "created"})
    assert "forgets it; delete it by hand" in result.output
