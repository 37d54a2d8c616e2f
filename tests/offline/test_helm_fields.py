"""The table of HelmRelease fields covers Flux's CRD."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from kubectl_fluxdiff.kinds.helm.fields import NO_EFFECT, OBEYED


def exported():
    command = ["flux", "install", "--export", "--components=source-controller,helm-controller"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def of_the_controllers():
    if not (folder := os.environ.get("FLUX_CONTROLLERS")):
        pytest.skip("FLUX_CONTROLLERS is not set")
    return "\n---\n".join(file.read_text() for file in Path(folder, "crds").glob("*.yaml"))


def fields(schema, path=()):
    properties = schema.get("items", schema).get("properties")
    if not properties:
        return {".".join(path)}
    return {field for name, inner in properties.items() for field in fields(inner, (*path, name))}


@pytest.mark.parametrize("manifests", [exported, of_the_controllers])
def test_every_field_of_the_crd_is_in_a_list(manifests):
    documents = filter(None, yaml.load_all(manifests(), yaml.CSafeLoader))
    (crd,) = [found for found in documents if found["metadata"]["name"] == "helmreleases.helm.toolkit.fluxcd.io"]
    (stored,) = [version for version in crd["spec"]["versions"] if version["storage"]]

    assert fields(stored["schema"]["openAPIV3Schema"]["properties"]["spec"]) - OBEYED - NO_EFFECT == set()


def test_no_field_is_in_both_lists():
    assert set() == OBEYED & NO_EFFECT
