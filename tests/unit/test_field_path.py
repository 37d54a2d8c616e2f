"""The paths that `trace --field` takes."""

import pytest

from kubectl_fluxdiff.model.field_report import NoValue
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.trace.field_path import anchored, parse, spelled, value_at

POD = {
    "labels": {"app.kubernetes.io/name": "shop", "a~b": "tilde"},
    "containers": [
        {"name": "proxy", "image": "proxy:1"},
        {"name": "app", "image": "app:1", "args": ["-v", "-x"], "ports": [{"port": 80}, {"port": 443, "tls": True}]},
    ],
    "empty": None,
}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("containers[app].image", "app:1"),
        (".containers[1].image", "app:1"),
        ("/containers/1/image", "app:1"),
        ("containers.1.args[1]", "-x"),
        ("containers[app].ports[port=443].tls", True),
        ('labels["app.kubernetes.io/name"]', "shop"),
        ("labels['app.kubernetes.io/name']", "shop"),
        ("labels[app.kubernetes.io/name]", "shop"),
        (r"labels.app\.kubernetes\.io/name", "shop"),
        ("labels.app.kubernetes.io/name", "shop"),
        ("/labels/app.kubernetes.io~1name", "shop"),
        ("/labels/a~0b", "tilde"),
        ("{.containers[1].image}", "app:1"),
        ('{$.containers[?(@.name=="app")].ports[?(@.port == 443)].tls}', True),
        ("empty", None),
        ("containers[db].image", NoValue.UNSET),
        ("containers[2]", NoValue.UNSET),
        ("containers[app].image.tag", NoValue.UNSET),
    ],
)
def test_a_path_finds_its_value(path, value):
    assert value_at(POD, anchored(parse(path), POD)) == value


@pytest.mark.parametrize("path", ["", ".", "spec..replicas", "spec.", "a[b", "a[]", "a]b", "a[b]c", 'a["b]'])
def test_a_malformed_path_is_refused_with_examples(path):
    with pytest.raises(FluxdiffError, match=r"spec\.replicas"):
        parse(path)


def test_an_index_follows_its_item_when_the_list_is_reordered():
    selector = anchored(parse("/containers/1/image"), POD)

    assert value_at({"containers": POD["containers"][::-1]}, selector) == "app:1"


def test_items_of_one_name_keep_their_indexes():
    document = {"env": [{"name": "A", "value": "first"}, {"name": "A", "value": "second"}]}

    assert value_at(document, anchored(parse("env[1].value"), document)) == "second"


def test_an_item_is_found_before_its_name_is_substituted():
    written = {"containers": [{"name": "${app}-init", "image": "a"}, {"name": "${app}-web", "image": "b"}]}

    assert value_at(written, parse("containers[shop-web].image")) == "b"


@pytest.mark.parametrize("path", ["containers[app].args[0]", 'labels["app.kubernetes.io/name"]'])
def test_a_path_is_spelled_as_it_is_read(path):
    assert spelled(anchored(parse(path), POD), POD) == path
