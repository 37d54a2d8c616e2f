"""Which field we name for a change that the server refuses. tests/cluster/test_immutable.py checks the verdicts."""

import pytest

from kubectl_fluxdiff.forecast.api_server.immutable import immutable_changes
from kubectl_fluxdiff.support.documents import dotted
from kubectl_fluxdiff.support.unknown import Cause, Unknown
from scripts.testbed.manifests import deployment, manifest, secret
from tests.support.every_kind import SAMPLES, body_places, edited, sample
from tests.support.widgets import WIDGET_CRD, widget


def job(image):
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": image}]}
    return manifest("batch/v1", "Job", "a", spec={"template": {"spec": pod}})


def claim(size):
    return manifest("v1", "PersistentVolumeClaim", "a", spec={"resources": {"requests": {"storage": size}}})


def instance(name):
    return manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", spec={"sync": {"name": name}})


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        (deployment("web"), deployment("other"), ["spec.selector"]),
        (deployment("web"), deployment("web", replicas=2), []),
        (job("app:1"), job("app:2"), ["spec.template.spec.containers[0].image"]),
        (claim("1Gi"), claim("1G"), ["spec.resources.requests.storage"]),
        (claim("1G"), claim("1Gi"), []),
        (secret("a", None, {"a": "b"}, immutable=True), secret("a", None, {"a": "c"}, immutable=True), ["data"]),
        (secret("a", None, {"a": "b"}, immutable=True), secret("a", data={"a": "b"}, immutable=True), []),
        (instance("a"), instance("b"), ["spec.sync.name"]),
        (widget(), widget(disk={"class": "b"}), ["spec.disk.class"]),
    ],
)
def test_field_that_cannot_change_is_named(old, new, fields):
    assert [dotted(path) for path in immutable_changes(old, new, WIDGET_CRD)] == fields


def test_unknown_value_proves_no_change():
    unknown, flagged = Unknown(Cause.ENCRYPTED, "ENC[...]"), []
    for obj in (widget(), *(sample(index, "apps") for index in range(len(SAMPLES)))):
        for path, _ in body_places(obj):
            hidden = edited(obj, path, unknown)
            if immutable_changes(obj, hidden, WIDGET_CRD) or immutable_changes(hidden, obj, WIDGET_CRD):
                flagged.append(f"{obj['kind']} {dotted(path)}")
    assert flagged == []
