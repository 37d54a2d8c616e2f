"""New entries that match nothing, and SOPS files for a key that the cluster seems to lack."""

import pytest

from scripts.testbed.manifests import config_map, deployment, overlay, secret
from tests.support.charts import helm_release, write_chart
from tests.support.review import BASE, SOPS, branch_off

COMPONENT = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
WHOLE = ("--base", "main")


def patch(**target):
    return {"target": target, "patch": "- {op: add, path: /metadata/annotations, value: {a: b}}"}


def deletion(**target):
    return {"target": target, "patch": "{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}"}


def replacement(name):
    target = {"select": {"kind": "Deployment", "name": name}, "fieldPaths": ["spec.template.spec.containers.0.name"]}
    return {"source": {"kind": "ConfigMap", "name": "conf", "fieldPath": "metadata.name"}, "targets": [target]}


def warnings(repo, *flags):
    result = repo.diff(*(flags or BASE))
    assert result.code != 2, result
    return [(problem.get("file"), problem["message"]) for problem in result.problems]


def sought(repo, *flags):
    """What each warning says that no object has."""
    return sorted(message.rpartition(" has ")[2] for _, message in warnings(repo, *flags))


@pytest.fixture
def apps(repo):
    repo.write("apps/objects.yaml", config_map("conf", "shop"), config_map("old", "shop"), deployment("web", "shop"))
    repo.write("apps/kustomization.yaml", overlay("objects.yaml"))
    return repo


def test_each_kind_of_entry_is_judged_as_kustomize_selects(apps):
    branch_off(apps)
    apps.write("apps/copy.yaml", replacement("wbe"))
    fields = {
        "patches": [patch(name="co.*"), deletion(name="old"), patch(name="conf", namespace="other")],
        "patchesJson6902": [patch(version="v1", kind="ConfigMap", name="cnof")],
        "images": [{"name": "example.test/app", "newName": "b"}, {"name": "b", "newTag": "2"}, {"name": "app"}],
        "replacements": [replacement("web"), replacement("shop"), {"path": "copy.yaml"}],
    }
    apps.write("apps/kustomization.yaml", overlay("objects.yaml", **fields))
    assert sought(apps) == [
        "kind ConfigMap, name cnof, version v1",
        "kind Deployment, name shop",
        "kind Deployment, name wbe",
        "name conf, namespace other",
        "the image app",
    ]


def test_the_warning_has_the_line_of_the_entry(apps):
    branch_off(apps)
    apps.write("apps/kustomization.yaml", "resources: [objects.yaml]\nimages:\n- {name: nosuch, newTag: a}\n")
    result = apps.diff(*BASE, "--fail-on", "warning")
    assert (result.code, [(p["file"], p["line"]) for p in result.problems]) == (1, [("apps/kustomization.yaml", 3)])


def test_an_old_entry_costs_no_build_and_no_warning(apps):
    apps.write("apps/kustomization.yaml", overlay("objects.yaml", images=[{"name": "nosuch", "newTag": "one"}]))
    branch_off(apps)
    apps.edit("apps/kustomization.yaml", "one", "two")
    calls = apps.spy_on("kustomize")
    assert warnings(apps, *BASE, "--no-cache") == []
    edited = len(calls())
    apps.edit("apps/kustomization.yaml", "nosuch", "other")
    assert sought(apps, *BASE, "--no-cache") == ["the image other"]
    assert len(calls()) == 2 * edited + 1


def test_a_base_is_judged_whatever_an_overlay_does_next(apps):
    apps.write("top/kustomization.yaml", overlay("../apps", patches=[deletion(name="web")]))
    branch_off(apps, apps.kustomization("top"))
    images = [{"name": "example.test/app", "newTag": "2"}]
    apps.write("apps/kustomization.yaml", overlay("objects.yaml", images=images, patches=[patch(name="nosuch")]))
    assert sought(apps) == ["name nosuch"]


def test_a_component_needs_to_match_in_one_cluster_only(apps):
    apps.write("shared/kustomization.yaml", COMPONENT | {"commonAnnotations": {"a": "b"}})
    apps.write("infra/conf.yaml", config_map("infra", "shop"))
    for name in ("apps", "infra"):
        apps.write(f"clusters/{name}/all.yaml", apps.source, apps.kustomization(name, components=["../shared"]))
    apps.commit()
    apps.git("switch", "--quiet", "--create", "topic")
    patches = [patch(kind="Deployment"), patch(name="infra"), patch(name="nosuch")]
    apps.write("shared/kustomization.yaml", COMPONENT | {"patches": patches})
    assert sought(apps, *WHOLE) == ["name nosuch"]
    assert sought(apps, *WHOLE, "--cluster-path", "clusters/infra") == []


def test_a_spec_is_judged_but_not_what_a_parent_passes_on(apps):
    branch_off(apps)
    apps.write("cluster/apps.yaml", apps.kustomization(patches=[patch(name="web"), patch(name="nosuch")]))
    passed = (
        "- {op: add, path: /spec/patches/-, value: {target: {kind: HelmRelease}, patch: '- {op: remove, path: /a}'}}"
    )
    to_children = {"target": {"kind": "Kustomization"}, "patch": passed}
    apps.write("cluster/kustomization.yaml", overlay("apps.yaml", "source.yaml", patches=[to_children]))
    assert warnings(apps) == [
        ("cluster/apps.yaml", "this patch matches nothing: no object in its build has name nosuch")
    ]


def test_post_renderers_are_judged_with_the_hooks_that_do_not_run(repo):
    hook = deployment("check", image="example.test/check:1")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install"}
    write_chart(repo, deployment("web"), config_map("old"), hook)
    repo.write("apps/release.yaml", helm_release(repo, postRenderStrategy="combined"))
    branch_off(repo)
    images = [{"name": name, "newName": "mirror"} for name in ("example.test/app", "example.test/check", "app")]
    kustomize = {"patches": [patch(name="web"), deletion(name="old"), patch(name="wbe")], "images": images}
    changed = helm_release(repo, postRenderStrategy="combined", postRenderers=[{"kustomize": kustomize}])
    repo.write("apps/release.yaml", changed)
    assert sought(repo) == ["name wbe", "the image app"]


def use_another_key(repo):
    repo.call("age-keygen", "-o", file := repo.folder / "other.key")
    repo.recipient = repo.call("age-keygen", "-y", file).strip()


def test_a_file_for_other_recipients_than_the_untouched_ones(repo):
    for name in ("one", "two"):
        repo.encrypt(f"apps/{name}.yaml", secret(name, "shop", {"k": "canary"}))
    branch_off(repo, repo.kustomization(decryption=SOPS))
    repo.encrypt("apps/same.yaml", secret("same", "shop", {"k": "canary"}))
    use_another_key(repo)
    repo.encrypt("apps/one.yaml", secret("one", "shop", {"k": "canary"}))
    ((file, message),) = warnings(repo)
    assert file == "apps/one.yaml" and "none of the recipients of apps/two.yaml" in message
    repo.encrypt("apps/two.yaml", secret("two", "shop", {"k": "canary"}))
    assert warnings(repo) == []


@pytest.mark.parametrize(("key", "files"), [("age", ["apps/new.yaml"]), ("other", [])])
def test_recipients_are_compared_among_those_that_share_the_key_secret(repo, key, files):
    repo.encrypt("infra/old.yaml", secret("old", "shop", {"k": "canary"}))
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    keys = {"infra": "age", "apps": key}
    branch_off(repo, *(repo.kustomization(n, decryption=SOPS | {"secretRef": {"name": k}}) for n, k in keys.items()))
    use_another_key(repo)
    repo.encrypt("apps/new.yaml", secret("new", "shop", {"k": "canary"}))
    assert [file for file, _ in warnings(repo)] == files


def test_a_kustomization_file_inside_a_chart_is_not_judged_as_a_post_renderer(repo):
    write_chart(repo, config_map("conf"))
    repo.write("apps/web.yaml", helm_release(repo, options={"reconcileStrategy": "Revision"}))
    branch_off(repo)
    repo.write("charts/web/kustomize/kustomization.yaml", overlay("all.yaml", images=[{"name": "a", "newTag": "2"}]))
    assert warnings(repo) == []
