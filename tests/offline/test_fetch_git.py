"""--fetch for GitRepositories and remote bases, from a real git server."""

import base64
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_fluxdiff.adapters.caches import cache_folder
from kubectl_fluxdiff.adapters.kustomize import Kustomize, PluginFlags
from kubectl_fluxdiff.kustomize.plan import make_plan
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.fetcher import Fetcher
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import config_map, flux_kustomization, git_repository, overlay
from tests.conformance.git_server import GitServer
from tests.support.charts import helm_release
from tests.support.review import BASE, branch_off, messages
from tests.support.servers import Canned
from tests.support.sources import Upstream, contents, resolver

LOGIN = f"Basic {base64.b64encode(b'reader:canary-password').decode()}"


@pytest.fixture
def server(tmp_path):
    with GitServer(tmp_path / "served") as running:
        yield running


@pytest.fixture
def upstream(server):
    return Upstream(server, "addon")


@pytest.fixture
def fetch(repo, runtime):
    """Reads a GitRepository's files, each time as a new run would."""

    def files(url, **spec):
        checkout, source = Checkout(runtime, repo.root), git_repository("addon", "flux-system", url, **spec)
        return contents(resolver(checkout, source, fetcher=Fetcher(runtime)).tree(ObjectId.of(source)))

    return files


def declare(repo, name, url, **ref):
    source = git_repository(name, "flux-system", url, ref=ref)
    repo.write(f"cluster/{name}.yaml", source, flux_kustomization(name, "flux-system", name, path="./deploy"))


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        ({"branch": "main"}, "v2.0.0"),
        ({"tag": "v1.0.0", "branch": "main"}, "v1.0.0"),
        ({"semver": "1.x"}, "v1.10.0"),
        ({"name": "refs/pull/7/head", "tag": "v2.0.0"}, "v1.9.0"),
    ],
)
def test_each_kind_of_ref(upstream, fetch, ref, expected):
    for tag in ("v1.0.0", "v1.10.0", "v1.9.0", "v2.0.0"):
        upstream.release(tag)
    upstream.git("update-ref", "refs/pull/7/head", "HEAD~1")

    assert fetch(upstream.url, ref=ref) == {"version": expected}


def test_of_tags_with_one_version_that_with_the_latest_commit_wins(upstream, fetch):
    for tag, year in (("1.0.0+a", 2021), ("1.0.0+b", 2023), ("v1.0.0", 2022), ("0.9.0", 2024)):
        upstream.env["GIT_COMMITTER_DATE"] = f"{year}-01-01T00:00:00Z"
        upstream.release(tag)

    assert fetch(upstream.url, ref={"semver": "*"}) == {"version": "1.0.0+b"}


def test_a_commit_that_no_ref_points_at(upstream, fetch):
    upstream.write("version", "old")
    commit = upstream.commit().rpartition(":")[2]
    upstream.release("new")

    assert fetch(upstream.url, ref={"commit": commit, "branch": "main"}) == {"version": "old"}


@pytest.mark.parametrize(
    ("ref", "complaint"),
    [
        ({"tag": "v9"}, "has no tag v9"),
        ({"semver": "9.x"}, "has no tag in the range 9.x"),
        ({"commit": "0123abc"}, "all 40 digits"),
        ({"commit": "1" * 40}, "has no commit"),
        ({"name": "--upload-pack=false"}, "has no reference"),
    ],
)
def test_a_ref_that_leads_nowhere(upstream, fetch, ref, complaint):
    upstream.release("v1.0.0")

    with pytest.raises(FluxdiffError, match=f"cannot fetch the source GitRepository/flux-system/addon: .*{complaint}"):
        fetch(upstream.url, ref=ref)


@pytest.mark.parametrize(
    "url",
    ["--upload-pack=false", "ssh://-oProxyCommand=false/a", "ext::false", "file://{}", "{}", "http://127.0.0.1/../a"],
)
def test_a_url_cannot_read_this_machine_or_pass_an_option(repo, upstream, fetch, url):
    calls = repo.spy_on("git")

    with pytest.raises(FluxdiffError, match="safe to fetch"):
        fetch(url.format(upstream.root))

    assert not any("ls-remote" in call or "fetch" in call for call in calls())


def test_ignore_rules_apply_and_links_are_left_out(upstream, fetch):
    upstream.write(".sourceignore", "hidden\n.sourceignore\n")
    upstream.write("hidden", "x")
    (upstream.root / "link").symlink_to(upstream.home / ".gitconfig")
    upstream.release("v1")

    assert fetch(upstream.url) == {"version": "v1"}


@pytest.mark.parametrize(("recurse", "expected"), [(True, {"lib/version": "pinned"}), (False, {})])
def test_submodules_are_fetched_if_the_source_asks(server, upstream, fetch, recurse, expected):
    library = Upstream(server, "library")
    commit = library.release("pinned")
    library.release("later")
    upstream.write(".gitmodules", '[submodule "lib"]\npath = lib\nurl = ../../library/checkout\n')
    upstream.git("add", ".gitmodules")
    upstream.git("update-index", "--add", "--cacheinfo", f"160000,{commit},lib")
    upstream.git("commit", "--message=Add a submodule")

    assert fetch(upstream.url, recurseSubmodules=recurse) == expected


def tree_of(upstream, *lines):
    command = ["git", "mktree"]
    done = subprocess.run(
        command, input="\n".join(lines), cwd=upstream.root, text=True, capture_output=True, check=True
    )
    return done.stdout.strip()


def test_a_path_that_climbs_out_is_refused(upstream, fetch):
    upstream.release("v1")
    tree = tree_of(upstream, f"040000 tree {upstream.git('rev-parse', 'HEAD^{tree}')}\t..")
    upstream.git("update-ref", "HEAD", upstream.git("commit-tree", "-m", "climb", tree))

    with pytest.raises(FluxdiffError, match=r"holds the path \.\."):
        fetch(upstream.url)


def test_folders_that_list_each_other_many_times_meet_a_limit(upstream, fetch, monkeypatch):
    monkeypatch.setattr(limits, "FETCHED_ENTRIES", 1000)
    upstream.release("v1")
    tree = upstream.git("rev-parse", "HEAD^{tree}")
    for _ in range(4):
        tree = tree_of(upstream, *(f"040000 tree {tree}\t{number}" for number in range(10)))
    upstream.git("update-ref", "HEAD", upstream.git("commit-tree", "-m", "grow", tree))

    with pytest.raises(FluxdiffError, match="more files than the limit"):
        fetch(upstream.url)


def test_a_commit_is_downloaded_once(repo, upstream, fetch):
    commit = upstream.release("v1")
    fetch(upstream.url, ref={"tag": "v1"})
    calls = repo.spy_on("git")

    assert fetch(upstream.url, ref={"commit": commit}) == {"version": "v1"}
    assert not any(upstream.url in call for call in calls())


def test_a_branch_that_has_moved_is_not_served_from_the_cache(upstream, fetch):
    upstream.release("v1")
    fetch(upstream.url)
    upstream.release("v2")

    assert fetch(upstream.url) == {"version": "v2"}


def test_one_run_sees_one_revision_of_a_branch(upstream, runtime):
    fetcher, main = Fetcher(runtime), GitRef("branch", "main")
    upstream.release("v1")
    fetcher.git(upstream.url, main, submodules=False).wait()
    upstream.release("v2")

    assert contents(fetcher.git(upstream.url, main, submodules=True)) == {"version": "v1"}


def test_the_cache_is_private_and_holds_no_login(upstream, fetch):
    upstream.release("v1")
    fetch(upstream.url.replace("//", "//reader:canary-password@"))

    files = [path for path in cache_folder("sources").rglob("*") if path.is_file()]
    assert stat.S_IMODE(cache_folder("sources").stat().st_mode) == 0o700
    assert files and not any(b"canary" in path.read_bytes() or b"127.0.0.1" in path.read_bytes() for path in files)


def test_a_damaged_cache_is_fetched_again(upstream, fetch):
    upstream.release("v1")
    fetch(upstream.url)
    (pack,) = cache_folder("sources").rglob("*.pack")
    pack.chmod(0o600)
    pack.write_bytes(pack.read_bytes()[:50])

    assert fetch(upstream.url) == {"version": "v1"}


def test_a_cache_that_cannot_be_written_is_no_error(repo, upstream, fetch):
    upstream.release("v1")
    (repo.home / ".cache").write_text("a file")

    assert fetch(upstream.url) == {"version": "v1"}


def test_runs_side_by_side_share_the_cache(upstream, fetch):
    upstream.release("v1")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fetch, [upstream.url] * 4)) == [{"version": "v1"}] * 4
    assert len(list(cache_folder("sources").iterdir())) == 1


def test_a_relative_cache_home_is_ignored(repo, runtime, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")

    assert cache_folder("sources") == repo.home / ".cache/kubectl-fluxdiff/sources"


def test_the_variables_of_a_git_hook_do_not_send_a_fetch_into_the_checkout(repo, upstream, fetch, monkeypatch):
    upstream.release("v1")
    monkeypatch.setenv("GIT_DIR", str(repo.root / ".git"))
    before = set(repo.root.rglob("*"))

    assert fetch(upstream.url) == {"version": "v1"}
    assert set(repo.root.rglob("*")) == before


def test_the_users_login_goes_to_its_host_and_not_where_that_redirects(repo, fetch):
    path, challenge = "/a/b/info/refs", (401, {"WWW-Authenticate": "Basic"}, b"")
    with Canned() as home, Canned() as other:
        redirect = (302, {"Location": f"http://{other.address}{path}?service=git-upload-pack"}, b"")
        home.answers[path] = lambda request: redirect if request.headers["Authorization"] else challenge
        other.answers[path] = challenge
        (repo.home / ".git-credentials").write_text(f"http://reader:canary-password@{home.address}\n")
        repo.git("config", "--global", "credential.helper", "store")

        with pytest.raises(FluxdiffError, match="git cannot read"):
            fetch(f"http://{home.address}/a/b")

    assert LOGIN in home.authorizations
    assert other.authorizations and LOGIN not in other.authorizations


def test_a_bumped_tag_is_shown_although_another_fetch_fails(repo, server, upstream):
    for tag, names in {"v1": ["kept", "dropped"], "v2": ["kept"]}.items():
        upstream.write("deploy/all.yaml", *(config_map(name, "shop") for name in names))
        upstream.release(tag)
    declare(repo, "addon", upstream.url, tag="v1")
    declare(repo, "gone", f"http://reader:canary-password@{server.address}/gone", tag="v1")
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo)
    for name in ("addon", "gone"):
        repo.edit(f"cluster/{name}.yaml", "tag: v1", "tag: v2")

    result = repo.diff(*BASE, "--fetch", "--verbose")

    assert result.actions == {
        "GitRepository/addon": "configured",
        "GitRepository/gone": "configured",
        "ConfigMap/dropped": "deleted",
    }
    assert [m.partition(":")[0] for m in messages(result, "error")] == [
        "cannot fetch the source GitRepository/flux-system/gone"
    ]
    assert not result.shows("canary-password")


def test_a_bumped_remote_base_that_cannot_be_fetched_is_an_error(repo, server):
    repo.write("apps/kustomization.yaml", overlay(f"{server.url}/gone/repo?ref=v1"))
    branch_off(repo)
    repo.edit("apps/kustomization.yaml", "ref=v1", "ref=v2")

    assert "ref=v2, but it cannot be fetched" in messages(repo.diff(*BASE, "--fetch"), "error")[0]


def test_a_bumped_chart_that_cannot_be_fetched_is_an_error(repo, server):
    source = git_repository("web", "flux-system", f"{server.url}/gone", ref={"tag": "v1"})
    repo.write("apps/web.yaml", source, helm_release(repo, source=("GitRepository", "web")))
    branch_off(repo)
    repo.edit("apps/web.yaml", "tag: v1", "tag: v2")

    assert "cannot fetch the source" in messages(repo.diff(*BASE, "--fetch", "--helm"), "error")[0]


def test_without_the_flag_nothing_is_fetched(repo):
    with Canned() as server:
        repo.write("apps/conf.yaml", config_map("conf", "shop"))
        declare(repo, "addon", f"http://{server.address}/addon", tag="v1")
        branch_off(repo)
        repo.edit("cluster/addon.yaml", "tag: v1", "tag: v2")

        assert "--fetch" in repo.run("diff", *BASE).output
    assert not server.authorizations


def test_a_chart_in_a_fetched_repository(repo, upstream):
    upstream.write("chart/Chart.yaml", {"apiVersion": "v2", "name": "web", "version": "1.0.0"})
    upstream.write("chart/templates/conf.yaml", config_map("of-the-chart", "shop"))
    upstream.release("v1")
    for name, tag in {"web": "v1", "broken": "v9"}.items():
        source = git_repository(name, "flux-system", upstream.url, ref={"tag": tag})
        repo.write(
            f"apps/{name}.yaml", source, helm_release(repo, name, chart="./chart", source=("GitRepository", name))
        )
    branch_off(repo)

    result = repo.run("build", "--dry-run", "--cluster-path", "cluster", "--helm", "--fetch")

    assert "ConfigMap/of-the-chart" in result.objects
    assert "has no tag v9" in result.stderr


def test_a_remote_base_builds_as_kustomize_builds_it_and_then_needs_no_server(repo, upstream):
    upstream.write("base/conf.yaml", config_map("conf", "shop"))
    upstream.write("base/kustomization.yaml", overlay("conf.yaml"))
    upstream.write("deploy/kustomization.yaml", overlay("../base", namePrefix="remote-"))
    commit = upstream.release("v1")
    repo.write("apps/kustomization.yaml", overlay(f"{upstream.url}//deploy?ref={commit}", nameSuffix="-ours"))
    build = ("build", "--dry-run", "--path", "apps")
    by_kustomize = repo.run(*build)
    repo.run(*build, "--fetch")
    upstream.root.rename(upstream.folder / "gone")

    assert repo.run(*build, "--fetch").stdout == by_kustomize.stdout
    assert "ConfigMap/remote-conf-ours" in by_kustomize.objects


@pytest.mark.parametrize(
    ("listed", "complaint"),
    [("../../apps/private.yaml", "nothing outside its source"), ("../version", "in and below its own folder")],
)
def test_a_remote_base_stays_in_its_folder(repo, upstream, runtime, listed, complaint):
    upstream.write("deploy/kustomization.yaml", overlay(listed))
    upstream.release("v1")
    repo.write("apps/private.yaml", config_map("private", "shop"))
    repo.write("apps/kustomization.yaml", overlay(f"{upstream.url}//deploy?ref=v1"))
    files = Checkout(runtime, repo.root).files()

    with pytest.raises(FluxdiffError, match=complaint):
        make_plan(files, "apps", {}, (), Kustomize(runtime, PluginFlags()), lambda: Fetcher(runtime))


def test_sources_and_remote_bases_are_fetched_side_by_side(repo):
    """The server answers no repository until all four have been asked for."""
    everyone = threading.Barrier(4)

    def answer(_):
        everyone.wait(timeout=45)
        return 404, {}, b""

    with Canned() as server:
        server.answers = {f"/{name}/repo/info/refs": answer for name in "abcd"}
        for name in "ab":
            declare(repo, name, f"http://{server.address}/{name}/repo", tag="v1")
        for name in "cd":
            repo.write(f"{name}/kustomization.yaml", overlay(f"http://{server.address}/{name}/repo?ref=v1"))
        branch_off(repo, repo.kustomization("c"), repo.kustomization("d"))

        result = repo.run("build", "--dry-run", "--cluster-path", "cluster", "--fetch")

    assert not everyone.broken
    assert result.stderr.count("git cannot read") == 4


def test_progress_counts_the_sources(upstream, runtime):
    upstream.release("v1")
    said = []

    Fetcher(runtime, said.append).git(upstream.url, GitRef("tag", "v1"), submodules=False).wait()

    assert said == ["fetched 0 of 1 sources", "fetched 1 of 1 sources"]


def test_a_branch_of_our_own_that_the_clone_lacks_is_fetched(repo, upstream, runtime):
    upstream.release("v1")
    upstream.git("branch", "tenant")
    repo.git("remote", "set-url", "origin", upstream.url)
    repo.commit()
    root = git_repository("flux-system", "flux-system", upstream.url)
    tenant = git_repository("tenant", "flux-system", upstream.url, ref={"branch": "tenant"})
    checkout = Checkout(runtime, repo.root)

    sources = resolver(checkout, root, tenant, fetcher=Fetcher(runtime))
    assert contents(sources.tree(ObjectId.of(tenant))) == {"version": "v1"}


def test_a_partial_clone_downloads_nothing_for_another_branch(repo, upstream, runtime):
    upstream.release("v1")
    upstream.git("branch", "tenant")
    upstream.release("v2")
    upstream.git("config", "uploadpack.allowFilter", "true")
    upstream.git("config", "uploadpack.allowAnySHA1InWant", "true")
    repo.git("clone", "--quiet", "--filter=blob:none", upstream.url, "../partial")
    root = git_repository("flux-system", "flux-system", upstream.url)
    tenant = git_repository("tenant", "flux-system", upstream.url, ref={"branch": "tenant"})

    with pytest.raises(FluxdiffError, match="which this clone lacks"):
        resolver(Checkout(runtime, repo.folder / "partial"), root, tenant).tree(ObjectId.of(tenant))
