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


@pytest.mark.parametrize("scenario", TABLE, ids=lambda scenario: scenario.name)
def test_the_prediction_is_what_the_controllers_did(scenario, cluster, registry, tmp_path, request):
    for deployment in deployments(scenario.controller_flags) if scenario.controller_flags else ():
        request.addfinalizer(partial(cluster.delete, cluster.apply(deployment)))
    stage = Stage(tmp_path / "stage", cluster, scenario, f"run-{secrets.token_hex(4)}", registry=registry)
    stage.prepare_cluster()
    stage.write_files(scenario.files)
    record(stage, stage.commit())
    stage.edit_by_hand(scenario.drift)
    stage.write_files(scenario.after)
    stage.commit()
    result = stage.predict()
    assert [*judge.as_expected(scenario, result, stage.namespace), *judge.no_secret(result)] == [], result
    if scenario.changes_secrets:
        keyless = stage.predict(key=False)
        assert (keyless.code == 2, list(judge.no_secret(keyless))) == (scenario.fails, []), keyless
        assert scenario.keyless_says in keyless.output
