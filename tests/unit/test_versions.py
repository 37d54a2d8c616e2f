"""Which charts and images a manifest names, and which moves are major."""

import pytest

from kubectl_fluxdiff.model.versions import Versioned, changed_images, chart_of, major_move


def move(old, new):
    return major_move(Versioned("web", old), Versioned("web", new)) or ""


@pytest.mark.parametrize(
    "versions",
    [
        "1.9.3 2.0.0",
        "v0.9.0 v1.0.0",
        "15-alpine 16-alpine",
        "1.2@sha256:ab 2.0@sha256:cd",
        "4.0.1.929 5.0.0.1",
    ],
)
def test_another_major_version(versions):
    assert move(*versions.split()).startswith("moves to another major version")


@pytest.mark.parametrize("versions", ["2.0.0 1.9.0", "1.10.0 1.9.0", "1.2.3-alpine 1.2.2-alpine", "1.2.0 1.2.0-rc.1"])
def test_going_back(versions):
    assert move(*versions.split()).startswith("goes back")


@pytest.mark.parametrize(
    "versions",
    [
        "1.9.0 1.10.0",
        "0.1.0 0.2.0",
        "1.2.3 1.2",
        "1.2.3 v1.2.3",
        "1.2.3 1.2.3-alpine",
        "1.2.3-bookworm 1.2.3-alpine3.20",
        "1.2.0-rc.1 1.2.0",
        "1.0.0+b 1.0.0+a",
        "latest 2.0.0",
        "9f3c2ab 1e4d5f6",
        "9312345 1245678",
        "41-3f9c2ab 42-aa01bc3",
        "1 2",
        "341-alpine 342-alpine",
        "sha256:99 sha256:11",
        "2025.12.4 2026.1.0",
        "20251201 20260101",
        "2025-12-01 2026-01-01",
        "25.12.30 26.01.02",
        "1.x 2.x",
        "^1.0.0 ^2.0.0",
        "*** 2.0.0",
    ],
)
def test_no_alarm(versions):
    assert not move(*versions.split())


def test_a_lone_number_is_a_version_where_the_image_is_known_to_be_tagged_so():
    assert major_move(Versioned("docker.io/postgres", "15"), Versioned("docker.io/postgres", "16"))


def test_the_versions_of_two_different_images_say_nothing():
    assert not major_move(Versioned("redis", "7.0.0"), Versioned("valkey", "8.0.0"))
    assert major_move(Versioned("redis", "7.0.0"), Versioned("mirror.test/library/redis", "8.0.0"))


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("host:5000/web", ("host:5000/web", "")),
        ("host:5000/web:1.2@sha256:ab", ("host:5000/web", "1.2@sha256:ab")),
        ("web@sha256:ab", ("web", "sha256:ab")),
        ({"repository": "web", "tag": 2}, ("web", "2")),
        ({"tag": "1.2.3"}, ("", "1.2.3")),
    ],
)
def test_an_image_is_split_into_name_and_version(image, expected):
    assert list(changed_images({"image": "old"}, {"image": image})) == [(("old", ""), expected)]


@pytest.mark.parametrize(
    ("ref", "version"),
    [({}, "latest"), ({"tag": "1", "semver": "2.x"}, "2.x"), ({"tag": "1", "digest": "sha256:ab"}, "1@sha256:ab")],
)
def test_the_ref_of_an_oci_repository_gives_the_version(ref, version):
    release = {"spec": {"chartRef": {"kind": "OCIRepository", "name": "source"}}}
    assert chart_of(release, lambda _: {"spec": {"url": "oci://host/charts/web", "ref": ref}}) == ("web", version)
