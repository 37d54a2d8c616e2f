"""A whole repository: finding its Kustomizations, and what passes between them."""

import json

import pytest

from kubectl_fluxdiff.sources.git.addresses import repository_of
from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, deployment, manifest, secret
from tests.support.sops import SOPS

FROM_MAP = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}


def deploy_tree(site, **children):
    """`root` has applied a child for each keyword, which gives the child's objects and then, if any, its spec."""
    specs = {name: site.kustomization(name, **(rest[1] if len(rest) > 1 else {})) for name, rest in children.items()}
    site.deploy(*specs.values(), by=site.kustomization("root"))
    for name, (objects, *_) in children.items():
        site.write(f"{name}/.keep", "")
        site.deploy(*objects, by=specs[name])


def diff(site, *arguments, **options):
    """Other tests' Kustomizations share the cluster, but not the namespace."""
    return site.diff("-n", site.namespace, *arguments, **options)


@pytest.mark.parametrize(
    "url",
    [
        "git@Git.Example.test:team/fleet.git",
        "ssh://git@git.example.test:2222/team/fleet",
        "https://u:p@git.example.test/team/fleet.git/",
    ],
)
def test_one_repository_has_many_spellings(url):
    assert (
        repository_of(url)
        == repository_of("https://git.example.test/team/fleet")
        != repository_of(url.replace("fleet", "fleet2"))
    )


def test_no_arguments_diffs_this_checkout_from_any_folder_and_lists_the_rest(site):
    ns = site.namespace
    site.cluster.apply(manifests.git_repository("other", ns, "https://git.example.test/other"))
    other = {"sourceRef": {"kind": "GitRepository", "name": "other"}}
    deploy_tree(site, b=([config_map("b", ns)],), a=([config_map("a", ns)],), foreign=([config_map("c", ns)], other))
    for name, folder in (("a", "a"), ("b", "b"), ("c", "foreign")):
        site.edit(f"{folder}/configmap-{name}.yaml", "blue", "red")
    result = site.diff(cwd="a")
    assert (result.code, result.actions) == (1, {"ConfigMap/a": "configured", "ConfigMap/b": "configured"})
    ours = [entry for entry in result.report["kustomizations"] if entry["namespace"] == ns]
    assert [entry["name"] for entry in ours] == ["root", "a", "b", "foreign"]
    assert f"--local-sources GitRepository/{ns}/other=PATH" in ours[3]["skipped"]
    assert len(diff(site, f"--local-sources=GitRepository/{ns}/other=.").actions) == 3


def test_finding_nothing_is_an_error_that_says_what_was_sought(site):
    site.deploy(config_map("conf", site.namespace))
    site.git("remote", "set-url", "origin", "https://user:password@git.example.test/a-fork")
    result = site.run("diff", "-n", site.namespace)
    assert result.code == 2 and "git.example.test/a-fork" in result.stderr and "password" not in result.stderr


def test_labels_select_kustomizations(site):
    for name in ("a", "b"):
        kustomization = site.kustomization(name)
        kustomization["metadata"]["labels"] = {"team": name}
        site.applied(by=kustomization)
        site.write(f"{name}/conf.yaml", config_map(name, site.namespace))
    assert diff(site, "-l", "team in (b,c),!old").actions == {"ConfigMap/b": "created"}


def test_a_child_has_the_spec_that_its_parent_renders_even_when_named_alone(site):
    deploy_tree(site, apps=([deployment("web", site.namespace)],))
    patch = json.dumps([{"op": "add", "path": "/spec/images", "value": [{"name": "example.test/app", "newTag": "2"}]}])
    site.write(
        "root/kustomization.yaml",
        manifests.overlay("kustomization-apps.yaml", patches=[{"target": {"name": "apps"}, "patch": patch}]),
    )
    assert diff(site, "apps").actions == {"Deployment/web": "configured"}
    site.write("root/kustomization.yaml", "resources: [absent.yaml]\n")
    fallback = diff(site, "apps")
    assert (fallback.code, fallback.actions) == (0, {}) and "live spec was used" in fallback.stderr


def test_a_new_child_shows_its_contents_where_a_sibling_makes_room(site):
    ns, new = site.namespace, f"{site.namespace}-new"
    deploy_tree(site, infra=([],))
    site.write("root/apps.yaml", site.kustomization("apps", postBuild=FROM_MAP))
    site.write("infra/all.yaml", manifests.namespace(new), config_map("vars", ns, {"name": "web"}))
    site.write("apps/web.yaml", deployment("${name}", new))
    whole = diff(site)
    assert whole.code == 1 and whole.actions["Deployment/web"] == "created" and len(whole.actions) == 4
    assert diff(site, "apps").actions == {"Deployment/web": "created"}


def test_a_removed_child_takes_its_descendants_along_by_their_policies(site):
    ns = site.namespace
    grandchild = site.kustomization("grandchild")
    deploy_tree(
        site,
        mirror=([config_map("mirror", ns), grandchild],),
        orphan=([config_map("orphan", ns)], {"deletionPolicy": "Orphan"}),
        unpruned=([config_map("unpruned", ns)], {"prune": False}),
        delete=([config_map("delete", ns)], {"prune": False, "deletionPolicy": "Delete"}),
        suspended=([config_map("suspended", ns)], {"suspend": True}),
        accountless=([config_map("accountless", ns)], {"serviceAccountName": "gone"}),
    )
    site.deploy(config_map("deep", ns), by=grandchild)
    site.git("rm", "-r", "--quiet", ".")
    site.write("root/.keep", "")
    for arguments in ([], ["root"]):
        result = diff(site, *arguments)
        deleted = {
            label for label, action in result.actions.items() if action == "deleted" and label.startswith("ConfigMap")
        }
        assert (result.code, deleted) == (1, {"ConfigMap/mirror", "ConfigMap/delete", "ConfigMap/deep"})
    assert diff(site, "delete").actions == {"ConfigMap/delete": "deleted"}


def test_a_renamed_child_moves_its_objects(site):
    deploy_tree(site, apps=([config_map("conf", site.namespace)],))
    site.write("root/kustomization-apps.yaml", site.kustomization("shop", path="./apps"))
    result = diff(site)
    assert result.actions == {
        "Kustomization/shop": "created",
        "Kustomization/apps": "deleted",
        "ConfigMap/conf": "moved",
    }
    assert "deleted and recreated" in result.stderr


def test_a_move_is_no_deletion_from_either_end(site):
    deploy_tree(site, a=([config_map("shared", site.namespace)],), b=([],))
    site.git("mv", "a/configmap-shared.yaml", "b/")
    for arguments in ([], ["a"], ["b"]):
        result = diff(site, *arguments)
        assert result.actions == {"ConfigMap/shared": "moved"} and "reconciles first" in result.stderr


def test_two_claims_on_one_object_are_a_warning(site):
    deploy_tree(site, a=([],), b=([config_map("shared", site.namespace)],))
    site.write("a/shared.yaml", config_map("shared", site.namespace))
    for arguments in ([], ["a"]):
        result = diff(site, *arguments)
        assert list(result.entries)[-1] == "ConfigMap/shared" and "both claim it" in result.stderr
        assert "moved" not in result.actions.values()


def test_changed_variables_reach_their_users_even_when_those_are_named_alone(site):
    ns = site.namespace
    deploy_tree(
        site, infra=([config_map("vars", ns, {"tag": "1"})],), apps=([deployment("web", ns)], {"postBuild": FROM_MAP})
    )
    site.edit("apps/deployment-web.yaml", "app:1", "app:${tag}")
    site.edit("infra/configmap-vars.yaml", "'1'", "'2'")
    assert diff(site, "apps").entries["Deployment/web"]["changes"][0]["to"] == "example.test/app:2"
    site.remove("infra/configmap-vars.yaml")
    result = diff(site)
    assert (result.code, result.actions) == (2, {"ConfigMap/vars": "deleted"}) and "will not exist" in result.stderr


def test_encrypted_variables_come_from_the_cluster_and_a_new_one_stays_unknown(site):
    ns = site.namespace
    from_secret = {"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}}
    deploy_tree(
        site,
        infra=([secret("vars", ns, {"a": "canary"})], {"decryption": SOPS}),
        apps=([config_map("conf", ns, {"a": "canary"})], from_secret),
    )
    site.encrypt("infra/secret-vars.yaml", secret("vars", ns, {"a": "canary", "b": "canary"}))
    site.write("apps/configmap-conf.yaml", config_map("conf", ns, {"a": "${a}", "b": "x-${b}"}))
    result = diff(site, "apps")
    assert result.entries["ConfigMap/conf"]["changes"] == [{"op": "add", "path": "/data/b", "to": "x-${b}"}]
    assert [variable["name"] for variable in result.report["unknownVariables"]] == ["b"]


def test_variables_that_may_not_be_read_give_neither_a_false_change_nor_their_values(site):
    ns = site.namespace
    site.cluster.apply(secret("vars", ns, {"host": "canary"}))
    site.write(
        "apps/all.yaml",
        config_map("same", ns, {"url": "https://${host}/a"}),
        config_map("other", ns, {"url": "https://${host}/b"}),
    )
    live = [config_map(name, ns, {"url": "https://canary/a"}) for name in ("same", "other")]
    site.applied(*live, by=site.kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]}))
    site.grant(["get", "list"], ["configmaps", "kustomizations", "gitrepositories"])
    result = site.diff("apps", "--context=viewer")
    assert result.actions == {"ConfigMap/other": "configured"} and not result.shows("canary")
    assert result.report["caveats"]["unknownVariable"] == 2


def test_a_broken_parent_deletes_no_child_and_hides_no_result(site):
    deploy_tree(site, apps=([config_map("conf", site.namespace)],))
    site.write("root/kustomization-apps.yaml", "kind: [\n")
    site.edit("apps/configmap-conf.yaml", "blue", "red")
    result = diff(site)
    assert (result.code, result.actions) == (2, {"ConfigMap/conf": "configured"})


def test_kustomizations_that_apply_themselves_or_each_other_end(site):
    a, b, own = (site.kustomization(name) for name in ("a", "b", "own"))
    site.deploy(b, by=a)
    site.deploy(a, by=b)
    site.deploy(own, by=own)
    assert diff(site).report["summary"] == {"unchanged": 3}


def test_a_resource_sets_kustomizations_are_found_and_its_own_change_gets_a_note(site):
    ns = site.namespace
    made = site.kustomization("tenant")
    made["metadata"]["labels"] = {
        f"resourceset.fluxcd.controlplane.io/{key}": value for key, value in (("name", "set"), ("namespace", ns))
    }
    site.deploy(manifest("fluxcd.controlplane.io/v1", "ResourceSet", "set", ns, spec={"inputs": ["a"]}))
    site.deploy(config_map("conf", ns), by=made)
    site.edit("apps/resourceset-set.yaml", "- a", "- b")
    site.edit("tenant/configmap-conf.yaml", "blue", "red")
    assert diff(site).actions["ConfigMap/conf"] == "configured"
    assert "not expanded" in site.diff("ks", "apps").entries["ResourceSet/set"]["message"]


@pytest.mark.parametrize("subfolder", ["", "kubernetes/"])
def test_the_artifact_of_a_live_flux_instance_is_the_checkout_that_declares_it(site, subfolder):
    ns = site.namespace
    sync = {"kind": "OCIRepository", "name": ns, "url": "oci://registry.example.test/fleet", "path": "./site"}
    instance = manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", ns, spec={"sync": sync})
    site.cluster.apply(instance)
    site.applied(by=site.kustomization(path="./apps", sourceRef={"kind": "OCIRepository", "name": ns}))
    site.write(f"{subfolder}site/flux.yaml", instance)
    site.write(f"{subfolder}apps/conf.yaml", config_map("conf", ns))
    try:
        assert site.diff("ks", "apps").actions == {"ConfigMap/conf": "created"}
    finally:
        site.cluster.delete(instance)


def test_a_live_artifact_generator_is_followed(site):
    ns = site.namespace
    artifact = {"name": "shop", "copy": [{"from": "@repo/services/shop/**", "to": "@artifact/"}]}
    spec = {"sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}], "artifacts": [artifact]}
    site.cluster.apply(manifest("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split", ns, spec=spec))
    site.applied(by=site.kustomization(path="./", sourceRef={"kind": "ExternalArtifact", "name": "shop"}))
    site.write("services/shop/conf.yaml", config_map("conf", ns))
    assert diff(site).actions == {"ConfigMap/conf": "created"}
    artifact["copy"].append({"from": "@repo/extra.yaml", "to": "@artifact/"})
    site.cluster.apply(manifest("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split", ns, spec=spec))
    site.write("extra.yaml", config_map("extra", ns))
    assert len(diff(site, "apps", "--path=services/shop").actions) == 2


def test_an_object_that_may_have_moved_to_a_broken_kustomization_is_not_deleted(site):
    ns = site.namespace
    deploy_tree(site, a=([config_map("moving", ns), config_map("going", ns)],), b=([],))
    site.git("mv", "a/configmap-moving.yaml", "b/")
    site.remove("a/configmap-going.yaml")
    site.write("b/broken.yaml", "kind: [\n")
    assert diff(site, "a").actions == {"ConfigMap/moving": "failed", "ConfigMap/going": "deleted"}


def test_a_named_child_sees_optional_variables_that_a_sibling_creates(site):
    optional = {"substitute": {"x": "y"}, "substituteFrom": [{"kind": "ConfigMap", "name": "vars", "optional": True}]}
    deploy_tree(site, infra=([],), apps=([config_map("conf", site.namespace)], {"postBuild": optional}))
    site.edit("apps/configmap-conf.yaml", "blue", "${colour:=blue}")
    site.write("infra/vars.yaml", config_map("vars", site.namespace, {"colour": "red"}))
    assert diff(site, "apps").actions == {"ConfigMap/conf": "configured"}


def test_rotated_variables_that_are_not_decrypted_are_a_warning_for_their_users(site):
    variables = secret("vars", site.namespace, {"a": "short"})
    from_secret = {"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}}
    deploy_tree(site, infra=([variables], {"decryption": SOPS}), apps=([], from_secret))
    site.encrypt("infra/secret-vars.yaml", secret("vars", site.namespace, {"a": "much longer"}))
    assert f"only --decrypt shows what that does to {site.namespace}/apps" in diff(site, "apps").stderr


def test_a_mistyped_spec_is_an_error_and_deletes_nothing(site):
    deploy_tree(site, apps=([config_map("conf", site.namespace)],))
    site.write("root/kustomization-apps.yaml", site.kustomization(prune="false"))
    site.remove("apps/configmap-conf.yaml")
    result = diff(site, "apps")
    assert (result.code, result.actions) == (2, {}) and "spec.prune must be true or false" in result.stderr


@pytest.fixture
def self_managed(site):
    root, apps = site.kustomization("root"), site.kustomization()
    site.deploy(root, site.source, apps, by=root)
    site.deploy(config_map("conf", site.namespace), by=apps)
    site.edit("apps/configmap-conf.yaml", "blue", "red")
    return site


def test_a_root_that_breaks_or_repoints_itself_says_so(self_managed):
    self_managed.edit("root/kustomization-root.yaml", "./root", "./typo")
    broken = diff(self_managed)
    assert (broken.code, broken.actions) == (
        2,
        {"ConfigMap/conf": "configured"},
    ) and "cannot build typo" in broken.stderr
    self_managed.edit("root/kustomization-root.yaml", "./typo", "./root")
    self_managed.edit("root/gitrepository-fleet.yaml", "git.example.test", "elsewhere.example.test")
    assert diff(self_managed).actions == {"GitRepository/fleet": "configured"}


def test_a_root_that_prunes_itself_takes_everything_along(self_managed):
    self_managed.remove("root/kustomization-root.yaml")
    result = diff(self_managed)
    assert set(result.actions.values()) == {"deleted"} and len(result.entries) == 4
