"""The parts of tests/conformance that need no controller."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from scripts.testbed.manifests import config_map, custom_resource_definition
from scripts.tools import SetupError
from tests.conformance.controllers import KINDS, PROGRAMS, VARIABLE, controllers_folder
from tests.conformance.generator import generate
from tests.conformance.scenario import ByHand, Encrypted, Scenario
from tests.conformance.shrinking import shrink


def test_a_seed_gives_the_same_scenario_whatever_came_before():
    forwards = [generate(seed) for seed in range(30)]
    assert forwards == [generate(seed) for seed in reversed(range(30))][::-1]


def test_a_seed_gives_the_same_scenario_in_another_process():
    """Python orders a set of strings anew in each process."""
    program = "from tests.conformance.generator import generate; print([generate(seed) for seed in range(30)])"
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=os.environ | {"PYTHONHASHSEED": order}
        )
        for order in "12"
    )
    assert first == second


def test_different_seeds_give_different_fleets():
    assert len({repr(generate(seed).before) for seed in range(30)}) == 30


def culprit(colour):
    return Encrypted(config_map("culprit", data={"colour": colour, "size": "1"}, labels={"tier": "a"}))


LARGE = Scenario(
    "large",
    {"apps/culprit.yaml": culprit("blue"), "apps/edited.yaml": config_map("a"), "infra/idle.yaml": config_map("b")},
    {"apps/culprit.yaml": culprit("red"), "apps/edited.yaml": None},
    drift=(ByHand("patch", config_map("a")),),
)


def test_shrinking_keeps_only_what_the_disagreement_needs():
    small = shrink(LARGE, lambda scenario: "'red'" in repr(scenario.after), attempts=100)
    before, after = (Encrypted(config_map("culprit", data={"colour": colour})) for colour in ("blue", "red"))
    assert small == Scenario(
        "large", {"apps/culprit.yaml": before, "apps/.keep": "", "infra/.keep": ""}, {"apps/culprit.yaml": after}
    )


def test_shrinking_stops_after_its_attempts_and_repeats_none():
    tried = []
    assert shrink(LARGE, tried.append, attempts=4) == LARGE
    assert len({repr(scenario) for scenario in tried}) == len(tried) == 4


@pytest.fixture
def programs(tmp_path, monkeypatch):
    for program in PROGRAMS:
        (tmp_path / program).touch(0o755)
    (tmp_path / "crds").mkdir()
    for kind in KINDS:
        (tmp_path / f"crds/{kind}.yaml").write_text(yaml.safe_dump(custom_resource_definition(kind, "example.test")))
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    return tmp_path.resolve()


def test_a_complete_folder_of_controllers_is_accepted(programs):
    assert controllers_folder() == programs


def test_each_missing_program_and_crd_is_named(programs):
    (programs / "helm-controller").unlink()
    (programs / "crds/ResourceSet.yaml").unlink()
    with pytest.raises(SetupError, match=f"lacks the program helm-controller, the CRD of ResourceSet; {VARIABLE}"):
        controllers_folder()


def test_without_the_variable_the_message_says_what_to_set(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    with pytest.raises(SetupError, match=f"set {VARIABLE} to a folder with the programs source-controller"):
        controllers_folder()
