"""What a kustomization lists by URL: we fetch it, and kustomize never does."""

import threading

import pytest
import yaml

from scripts.testbed.manifests import config_map, deployment, overlay
from tests.conformance.git_server import GitServer
from tests.support.result import load_documents
from tests.support.review import BASE, branch_off, messages
from tests.support.servers import Canned
from tests.support.sources import Upstream

BUILD = ("build", "--dry-run", "--path", "apps")
GATE = ("--fail-on", "data-loss")


def served(document):
    return 200, {}, yaml.safe_dump(document).encode()


@pytest.fixture
def files():
    with Canned() as server:
        server.url = f"http://{server.address}"
        for path in ("/short.yaml", "/org/repo/main/long.yaml"):
            server.answers[path] = served(config_map(path.rpartition("/")[2][:-5], "shop"))
        yield server


@pytest.fixture
def upstream(tmp_path):
    with GitServer(tmp_path / "served") as server:
        upstream = Upstream(server, "addon")
        upstream.write("api/conf.yaml", config_map("conf", "shop"))
        generator = [{"name": "made", "literals": ["a=b"]}]
        upstream.write("api/kustomization.yaml", overlay("conf.yaml", configMapGenerator=generator, namePrefix="r-"))
        upstream.write("deploy/kustomization.yaml", overlay("../api"))
        upstream.release("1.0")
        yield upstream


@pytest.fixture
def closed():
    with Canned() as server:
        return f"http://{server.address}"


@pytest.mark.parametrize("metadata", [[], ["originAnnotations", "transformerAnnotations"]])
@pytest.mark.parametrize("base", ["//deploy?ref=1.0", "/api"])
def test_the_result_is_that_of_kustomize_and_then_needs_no_server(repo, files, upstream, metadata, base):
    files.answers["/patch.yaml"] = served(config_map("short", "shop", {"patched": "yes"}))
    files.answers["/app.conf"] = (200, {}, b"A=1\n")
    conf = f"{files.url}/app.conf"
    listed = (upstream.url + base, f"{files.url}/short.yaml", f"{files.url}/org/repo/main/long.yaml")
    generator = [{"name": "own", "files": [conf, f"copy={conf}"], "envs": [conf], "literals": [f"url={conf}"]}]
    fields = {"patches": [{"path": f"{files.url}/patch.yaml"}], "configMapGenerator": generator}
    repo.write("inner/kustomization.yaml", overlay(*listed, **fields))
    repo.write("apps/kustomization.yaml", overlay("../inner", buildMetadata=metadata))
    expected = load_documents(repo.call("kustomize", "build", "apps"))
    files.authorizations.clear()
    builds = repo.spy_on("kustomize")

    assert repo.run(*BUILD).documents == expected
    assert len(files.authorizations) == 4
    upstream.root.rename(upstream.folder / "gone")
    calls = len(builds())
    assert repo.run(*BUILD, "--offline").documents == expected
    assert len(files.authorizations) == 4 and builds()[calls:] == ["version"]


def test_a_file_is_mirrored_and_read_anew_in_each_run(repo, files, closed):
    repo.write("apps/kustomization.yaml", overlay(f"{closed}/short.yaml"))
    for name in ("one", "two"):
        files.answers["/short.yaml"] = served(config_map(name, "shop"))
        assert list(repo.run(*BUILD, "--mirror", f"{closed}={files.url}").objects) == [f"ConfigMap/{name}"]


@pytest.mark.parametrize("address", ["/crds.yaml", "/org/repo//deploy?ref=v1"])
@pytest.mark.parametrize("flags", [[], ["--offline"]])
def test_what_cannot_be_reached_is_not_judged_if_the_change_reaches_it(repo, closed, address, flags):
    repo.write("apps/kustomization.yaml", overlay(closed + address, "../base"))
    repo.write("base/kustomization.yaml", overlay("conf.yaml"))
    for folder in ("base", "other"):
        repo.write(f"{folder}/conf.yaml", config_map(folder, "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("other"))
    for folder, code in (("other", 0), ("base", 1)):
        repo.edit(f"{folder}/conf.yaml", "blue", "red")
        result = repo.diff(*BASE, *GATE, *flags)
        assert (result.code, result.actions) == (code, {"ConfigMap/other": "configured"})
        assert [closed in problem["message"] for problem in result.problems] == [True]
    assert repo.run(*BUILD, *flags).code == 2


@pytest.mark.parametrize("folder", ["apps", "cluster"])
@pytest.mark.parametrize("at_base", [True, False])
def test_a_base_that_only_one_side_lacks_deletes_nothing_and_passes_no_gate(repo, closed, folder, at_base):
    own = ["conf.yaml"] if folder == "apps" else ["apps.yaml", "source.yaml"]
    sides = [overlay(*own), overlay(*own, f"{closed}/crds.yaml")]
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    repo.write(f"{folder}/kustomization.yaml", sides[at_base])
    branch_off(repo)
    repo.write(f"{folder}/kustomization.yaml", sides[not at_base])
    result = repo.diff(*BASE, *GATE)
    assert (result.code, messages(result, "error")) == (1, []), result
    assert "deleted" not in result.actions.values()


def test_an_edit_below_a_cluster_folder_that_cannot_be_built_is_not_judged(repo, closed):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    repo.write("cluster/kustomization.yaml", overlay("apps.yaml", "source.yaml", f"{closed}/flux.yaml"))
    branch_off(repo)
    repo.edit("apps/conf.yaml", "blue", "red")
    result = repo.diff(*BASE, *GATE)
    assert (result.code, result.report["unjudged"]) == (1, ["apps/conf.yaml"]), result


@pytest.mark.parametrize("address", ["/gone.yaml", "/org/gone?ref=v1", "/page.yaml"])
def test_what_the_server_denies_is_an_error(repo, files, address):
    files.answers["/page.yaml"] = (200, {}, b"<html>token: canary-body</html>")
    repo.write("apps/kustomization.yaml", overlay(f"{files.url}/short.yaml"))
    branch_off(repo)
    repo.edit("apps/kustomization.yaml", "/short.yaml", address)
    result = repo.diff(*BASE)
    assert result.code == 2 and "cannot be fetched" in messages(result, "error")[0]
    assert not result.shows("canary-body")


def test_a_page_in_place_of_a_patch_is_not_quoted(repo, files):
    files.answers["/patch.yaml"] = (200, {}, b"<html>canary-body</html>")
    repo.write(
        "apps/kustomization.yaml", overlay(f"{files.url}/short.yaml", patches=[{"path": f"{files.url}/patch.yaml"}])
    )
    result = repo.run(*BUILD)
    assert result.code == 2 and not result.shows("canary-body")


def test_a_link_in_a_remote_base_is_no_fault_of_the_change(repo, upstream):
    (upstream.root / "linked").symlink_to("api")
    upstream.release("2.0")
    repo.write("apps/kustomization.yaml", overlay(f"{upstream.url}//deploy?ref=1.0"))
    branch_off(repo)
    repo.edit("apps/kustomization.yaml", "deploy?ref=1.0", "linked?ref=2.0")
    result = repo.run("diff", *BASE, *GATE)
    assert result.code == 1 and "symbolic link" in result.output


def test_split_refuses_a_remote_base_at_the_top(repo, upstream):
    for folder in "ab":
        repo.write(f"apps/{folder}/conf.yaml", config_map(folder, "shop"))
    repo.write("apps/kustomization.yaml", overlay("a/conf.yaml", "b/conf.yaml", f"{upstream.url}//deploy?ref=1.0"))
    branch_off(repo)
    result = repo.run("split", "apps", "--dry-run", "--cluster-path", "cluster")
    assert result.code == 2 and "it lists a remote base" in result.stderr, result


def test_get_goes_on_without_a_base_that_cannot_be_reached(repo, closed):
    repo.write("apps/kustomization.yaml", overlay(f"{closed}/crds.yaml"))
    branch_off(repo)
    result = repo.run("get", "clusters", "--cluster-path", "cluster")
    assert result.code == 0 and "cluster" in result.stdout and closed in result.stderr, result


def test_a_review_downloads_side_by_side(repo, files):
    everyone = threading.Barrier(3)
    for name in "abc":
        files.answers[f"/{name}.yaml"] = lambda _: served(config_map(f"n{everyone.wait(timeout=20)}", "shop"))
        repo.write(f"{name}/kustomization.yaml", overlay(f"{files.url}/{name}.yaml"))
    branch_off(repo, *map(repo.kustomization, "abc"))
    assert repo.diff(*BASE).code == 0 and not everyone.broken


def test_flux_may_be_told_to_refuse_remote_bases(repo, upstream):
    controller = deployment("kustomize-controller", "flux-system")
    controller["spec"]["template"]["spec"]["containers"][0]["args"] = ["--no-remote-bases=true"]
    repo.write("cluster/controller.yaml", controller)
    repo.write("apps/kustomization.yaml", overlay())
    branch_off(repo)
    repo.write("apps/kustomization.yaml", overlay(f"{upstream.url}//deploy?ref=1.0"))
    assert "--no-remote-bases" in messages(repo.diff(*BASE), "error")[0]


def test_an_object_that_moves_beside_an_unreachable_base_is_not_deleted(repo, closed):
    repo.write("apps/kept.yaml", config_map("kept", "shop"))
    repo.write("apps/moved.yaml", config_map("moved", "shop"))
    repo.write("other/stays.yaml", config_map("stays", "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("other"))
    repo.git("mv", "apps/moved.yaml", "other")
    repo.write("other/kustomization.yaml", overlay("stays.yaml", "moved.yaml", f"{closed}/remote.yaml"))

    result = repo.diff(*BASE)

    assert (result.code, result.actions) == (1, {"ConfigMap/moved": "skipped"}), result


def test_a_redirect_gets_no_login_from_netrc(repo, files):
    (repo.home / ".netrc").write_text("default login me password canary\n")
    files.answers["/moved.yaml"] = (302, {"Location": f"{files.url}/short.yaml"}, b"")
    repo.write("apps/kustomization.yaml", overlay(f"{files.url}/moved.yaml"))

    assert (repo.run(*BUILD).code, files.authorizations) == (0, [None, None])
