"""A GitRepository's `sparseCheckout`, `include` and `suspend`."""

import pytest

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.model.objects import ObjectId, source_id
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver
from kubectl_fluxdiff.sources.store import SourceStore
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import config_map, git_repository, manifest
from tests.support.review import BASE, branch_off

FILES = ["apps-old/c.yaml", "apps.yaml", "apps/a.yaml", "apps/sub/b.yaml", "shared/d.yaml"]


@pytest.fixture(autouse=True)
def files(repo):
    for path in FILES:
        repo.write(path, config_map(path[-6], "shop"))


def sources(repo, *declared):
    world = World(None, KnownSecrets())
    world.declarations.replace(ObjectId("", "", "", ""), {ObjectId.of(c): RenderedObject(c) for c in declared})
    return SourceResolver(Checkout(Runtime(60), repo.root), SourceStore(), RecordedInputs(world, Reads()), Locations())


def source(repo, name, **spec):
    return git_repository(name, "flux-system", repo.url, **spec)


def artifact(repo, **spec):
    main = source(repo, "main", **spec)
    return sources(repo, main, source(repo, "lib")).tree(ObjectId.of(main))


def include(from_path, to_path, name="lib"):
    return [{"repository": {"name": name}, "fromPath": from_path, "toPath": to_path}]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("apps", ["apps/a.yaml", "apps/sub/b.yaml", "apps-old/c.yaml", "apps.yaml"]),
        ("./apps/", ["apps/a.yaml", "apps/sub/b.yaml"]),
        ("apps/sub", ["apps/sub/b.yaml"]),
    ],
)
def test_a_sparse_checkout_takes_what_starts_with_the_text(repo, listed, expected):
    assert list(artifact(repo, sparseCheckout=[listed]).walk()) == expected


def test_a_sourceignore_outside_a_sparse_checkout_has_no_effect(repo):
    repo.write(".sourceignore", "d.yaml\n")
    repo.write("shared/.sops.yaml", "")
    assert list(artifact(repo, sparseCheckout=["shared"]).walk()) == ["shared/d.yaml"]


@pytest.mark.parametrize("listed", ["gone", "app", "/apps"])
def test_a_sparse_checkout_of_nothing_breaks_the_source(repo, listed):
    with pytest.raises(FluxdiffError, match=f"main: spec.sparseCheckout lists {listed},"):
        artifact(repo, sparseCheckout=["shared", listed])


@pytest.mark.parametrize(
    ("from_path", "to_path", "added"),
    [("shared", "x/y", "x/y/d.yaml"), ("shared", "", "lib/d.yaml"), ("apps.yaml", "shared/e.yaml", "shared/e.yaml")],
)
def test_an_include_is_not_limited_by_the_sparse_checkout(repo, from_path, to_path, added):
    tree = artifact(repo, sparseCheckout=["apps/sub"], include=include(from_path, to_path))
    assert list(tree.walk()) == ["apps/sub/b.yaml", added]


def test_an_included_file_replaces_a_file(repo):
    assert b"name: d" in artifact(repo, include=include("shared/d.yaml", "apps/a.yaml")).read("apps/a.yaml")


def test_the_includers_rules_apply_to_included_files(repo):
    assert artifact(repo, ignore="/x/a.yaml", include=include("apps", "x")).entries("x").keys() == {"sub"}


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        (include("gone", "x"), "takes gone from lib"),
        (include("shared", "apps"), "apps exists already"),
        (include("shared", "apps", "elsewhere"), "apps exists already"),
        (include("shared", "."), "the root exists already"),
        (include("shared", "apps.yaml"), "apps.yaml exists already"),
        (include("shared", "apps.yaml/x"), "apps.yaml exists already"),
        (include("shared", "x") * 2, "x exists already"),
    ],
)
def test_an_include_that_breaks_the_source(repo, entry, complaint):
    with pytest.raises(FluxdiffError, match=complaint):
        artifact(repo, include=entry)


def test_a_broken_source_deletes_nothing(repo):
    repo.source["spec"]["sparseCheckout"] = ["apps", "shared"]
    branch_off(repo)
    repo.git("rm", "-r", "shared", "apps/a.yaml")
    result = repo.diff(*BASE)
    assert (result.code, result.actions) == (2, {}) and "lists shared" in result.stderr


@pytest.mark.parametrize("paused", ["split", "main", "lib", "unused", None])
def test_a_suspension_anywhere_on_the_way_is_found(repo, paused):
    spec = {
        "sources": [{"alias": name, "kind": "GitRepository", "name": name} for name in ("main", "unused")],
        "artifacts": [{"name": "out", "copy": [{"from": "@main/apps/**", "to": "@artifact/"}]}],
    }
    annotations = {"source.extensions.fluxcd.io/reconcile": "Disabled" if paused == "split" else "enabled"}
    group = "source.extensions.fluxcd.io/v1beta1"
    found = sources(
        repo,
        manifest(group, "ArtifactGenerator", "split", "flux-system", spec=spec, annotations=annotations),
        source(repo, "main", suspend=paused == "main", include=include("shared", "x")),
        *(source(repo, name, suspend=paused == name) for name in ("lib", "unused")),
    ).suspended(source_id({"kind": "ExternalArtifact", "name": "out"}, "flux-system"))
    assert (found and found.name) == (None if paused == "unused" else paused)
