"""Which address `--mirror` asks in place of another."""

import pytest

from kubectl_fluxdiff.adapters.network import Network
from kubectl_fluxdiff.support.errors import FluxdiffError

NETWORK = Network.of(
    [
        "https://a.test/=https://all.test/a/",
        "https://a.test/stable=https://me:pw@stable.test",
        "oci://r.test=oci://m.test/r",
        "ssh://git@g.test=https://m.test/git",
        "https://g.test=git@m.test:",
    ],
    offline=False,
)


@pytest.mark.parametrize(
    ("url", "routed"),
    [
        ("https://a.test", "https://all.test/a"),
        ("https://a.test/stable/web.tgz?x=1", "https://me:pw@stable.test/web.tgz?x=1"),
        ("https://a.test/stable-old", "https://all.test/a/stable-old"),
        ("https://user:secret@A.test:443/x", "https://all.test/a/x"),
        ("oci://r.test/org/web", "oci://m.test/r/org/web"),
        ("git@g.test:org/repo", "https://m.test/git/org/repo"),
        ("https://g.test/org/repo", "git@m.test:org/repo"),
    ],
)
def test_the_longest_prefix_wins(url, routed):
    assert NETWORK.route(url) == routed


@pytest.mark.parametrize(
    "url", ["https://a.test.b.test", "https://a.test:8443", "https://a.test@b.test", "http://a.test"]
)
def test_a_prefix_ends_at_a_boundary(url):
    assert NETWORK.route(url) == url


@pytest.mark.parametrize("path", ["../private", "x/%2e%2E/%2e%2e/private", ".."])
def test_an_address_cannot_climb_out_of_its_mirror(path):
    with pytest.raises(FluxdiffError, match="would leave its mirror"):
        NETWORK.route(f"https://a.test/{path}")


@pytest.mark.parametrize("entry", ["https://a.test", "a.test=b.test", "https://a.test=file:///tmp", "=https://a.test"])
def test_a_mirror_is_two_addresses(entry):
    with pytest.raises(FluxdiffError, match="takes FROM=TO"):
        Network.of([entry], offline=False)
