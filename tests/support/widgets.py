"""A custom kind whose schema has every feature, and an object of it that sets every field."""

from pathlib import Path

import yaml

from kubectl_fluxdiff.support.documents import clone
from scripts.testbed.manifests import manifest

WIDGET_CRD = yaml.load(Path(__file__).with_name("widget_crd.yaml").read_text(), yaml.CSafeLoader)
_SPEC = {
    "size": 2,
    "mode": "slow",
    "ratio": 0.5,
    "enabled": True,
    "note": "abc",
    "word": "ab1",
    "port": "10%",
    "since": "2026-01-02T03:04:05Z",
    "day": "2026-01-02",
    "wait": "5m",
    "blob": "YQ==",
    "range": "10.0.0.0/8",
    "link": "https://example.test",
    "id": "123e4567-e89b-12d3-a456-426614174000",
    "own": "a",
    "bare": {},
    "anything": {"a": [1]},
    "counts": {"a": 1, "b": 2},
    "tags": ["a", "b"],
    "loose": {"inner": {"count": 1}},
    "limits": {"most": 1},
    "template": {"apiVersion": "v1", "kind": "Thing", "spec": {"a": 1}},
    "source": {"file": "a"},
    "address": {"type": "IP", "value": "10.0.0.1"},
    "parts": [{"name": "a", "serial": "1"}, {"name": "a", "side": "right", "serial": "2"}],
    "origin": {"zone": "east", "lease": "1h", "racks": ["a", "b"]},
    "disk": {"class": "a", "label": "a"},
}


def widget(namespace="apps", **spec):
    return manifest("schemas.test/v1", "Widget", "widget", namespace, spec=clone(_SPEC) | spec)
