"""`trace`: from a live object to its owners, its source and its file."""

import re

import pytest

from scripts.testbed import flux_records
from scripts.testbed.manifests import config_map, deployment, manifest, overlay, secret
from tests.support.proxy import FaultProxy, answer

SOURCES = "source.toolkit.fluxcd.io/v1"
OPERATOR = "fluxcd.controlplane.io"
DIGEST = "sha256:" + "a" * 64
CANARY = "Zx9-canary-41"


def blocks(text):
    """Each block's fields, as (name, value) in order."""
    return [re.findall(r"^(\w[\w ]*): *(.*)$", block, re.MULTILINE) for block in text.split("\n---\n")]


def titles(result):
    return ["/".join(block[0]) for block in blocks(result.stdout)]


def field(result, name):
    return [value for block in blocks(result.stdout) for key, value in block if key == name]


def ready(message="done", status="True", reason="Succeeded"):
    condition = {"type": "Ready", "status": status, "reason": reason, "message": message}
    return {"conditions": [condition | {"lastTransitionTime": flux_records.TIMESTAMP}]}


def labelled(site, prefix, name):
    return {f"{prefix}/name": name, f"{prefix}/namespace": site.namespace}


def own(site, obj, *owners):
    references = [
        {"apiVersion": o["apiVersion"], "kind": o["kind"], "name": o["metadata"]["name"], "uid": o["metadata"]["name"]}
        for o in owners
    ]
    site.cluster.apply(obj | {"metadata": obj["metadata"] | {"ownerReferences": references}})
    return obj


def add_source(site, kind, name, revision="1.0.0", **spec):
    interval = {} if kind == "ExternalArtifact" else {"interval": "1m"}
    source = site.cluster.apply(manifest(SOURCES, kind, name, site.namespace, spec=interval | spec))
    status = flux_records.source_status(revision)
    if kind in ("OCIRepository", "ExternalArtifact"):
        status["artifact"]["metadata"] = {
            "org.opencontainers.image.source": "https://git.example.test/origin",
            "org.opencontainers.image.revision": "main@sha1:abc",
        }
    site.cluster.set_status(source, status)
    return {"kind": kind, "name": name}


def helm_release(site, name, **spec):
    return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, site.namespace, spec={"interval": "1m", **spec})


def add_installed(site, release, **status):
    """Give a release a status, and a ConfigMap of its name that it made."""
    name = release["metadata"]["name"]
    site.cluster.set_status(release, ready() | {"lastAttemptedRevision": "1.0.0"} | status)
    site.cluster.apply(config_map(name, site.namespace, labels=labelled(site, "helm.toolkit.fluxcd.io", name)))


def add_applied(site, name, source):
    """A Kustomization of `source`, and a ConfigMap of its name that it applied."""
    by = site.kustomization(name, sourceRef=source, targetNamespace=site.namespace)
    site.cluster.record_applied(by, [config_map(name, site.namespace)], "1.0.0")


def place(site, path, text):
    return f"{path}:{next(n for n, line in enumerate(site.read(path).splitlines(), 1) if text in line)}"


def test_every_block_and_field_of_flux_trace_is_printed_in_its_order(site):
    maker = {"apiVersion": "v1", "kind": "ConfigMap", "name": "git", "namespace": site.namespace}
    git = add_source(site, "GitRepository", "git", url="https://git.example.test/x", ref={"tag": "v1"})
    oci = add_source(site, "OCIRepository", "oci", url="oci://registry.example.test/x", ref={"digest": DIGEST})
    charts = add_source(site, "HelmRepository", "charts", url="https://charts.example.test")
    add_source(site, "HelmChart", "chart", chart="web", version="1.x", sourceRef=charts)
    for source in (git, oci, add_source(site, "ExternalArtifact", "external", sourceRef=maker)):
        add_applied(site, source["name"], source)
    chart = {"spec": {"chart": "web", "sourceRef": charts}}
    release = site.cluster.apply(helm_release(site, "by-chart", chart=chart, targetNamespace="web"))
    add_installed(site, release, helmChart=f"{site.namespace}/chart")
    add_installed(site, site.cluster.apply(helm_release(site, "by-reference", chartRef=oci)))
    arguments = ("trace", "-n", site.namespace, "configmap", "git", "oci", "by-chart", "by-reference", "external")

    theirs = [pair for block in blocks(site.call("flux", *arguments)) for pair in block]
    result = site.run(*arguments)

    assert result.code == 0, result
    assert len(theirs) > 70
    ours = iter(pair for block in blocks(result.stdout) for pair in block)
    assert [pair for pair in theirs if pair not in ours] == []  # `in` consumes `ours`, so the order counts.


def test_sources_that_flux_trace_omits_or_misreads_are_shown(site):
    add_applied(site, "bucket", add_source(site, "Bucket", "files", endpoint="s3.example.test", bucketName="fleet"))
    url, reference = f"https://ada:{CANARY}@git.example.test/x", {"branch": "main", "commit": "0123abc"}
    pinned = add_source(site, "GitRepository", "pinned", url=url, ref=reference)
    chart = add_source(site, "HelmChart", "chart", chart="./web", sourceRef=pinned)
    add_installed(site, site.cluster.apply(helm_release(site, "web", chartRef=chart)))

    result = site.run("trace", "cm/bucket", "cm/web")

    assert titles(result) == [
        *("Object/ConfigMap/bucket", "Kustomization/bucket", "Bucket/files"),
        *("Object/ConfigMap/web", "HelmRelease/web", "HelmChart/chart", "GitRepository/pinned"),
    ]
    assert (field(result, "Bucket Name"), field(result, "Commit"), field(result, "Branch")) == (
        ["fleet"],
        ["0123abc"],
        [],
    )
    assert not result.shows(CANARY)


def test_types_are_named_as_kubectl_and_flux_name_them(site):
    site.cluster.apply(deployment("web", site.namespace))
    spellings = ["deploy", "Deployment", "deployments.apps", "deployment.v1.apps", "deploy.app"]

    by_type = site.run("trace", *(f"{spelling}/web" for spelling in spellings), f"ns/{site.namespace}")
    by_kind = site.run("trace", "web", "--kind=deployment", "--api-version=apps/v1")

    assert field(by_type, "Object") == ["Deployment/web"] * len(spellings) + [f"Namespace/{site.namespace}"]
    assert (by_kind.code, field(by_kind, "Status")) == (1, ["Not managed by Flux"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["deployment"], "TYPE NAME"),
        (["nonesuch/web"], 'resource type "nonesuch"'),
        (["web", "--kind=Deployment"], "go together"),
    ],
)
def test_a_wrong_name_is_an_error(site, words, cause):
    result = site.run("trace", *words)

    assert (result.code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_the_chain_climbs_owners_a_release_and_parents_to_the_root(site):
    release = helm_release(site, "web", chartRef={"kind": "OCIRepository", "name": "gone"})
    root = site.kustomization("root")
    site.deploy(root, site.kustomization(), by=root)
    site.deploy(release)
    web = deployment("web", site.namespace, labels=labelled(site, "helm.toolkit.fluxcd.io", "web"))
    site.cluster.apply(web)
    replicas = own(site, manifest("apps/v1", "ReplicaSet", "web-1", site.namespace, spec=web["spec"]), web)
    own(site, manifest("v1", "Pod", "web-1-x", site.namespace, spec=web["spec"]["template"]["spec"]), replicas)

    result = site.run("trace", "po/web-1-x")

    assert result.code == 0, result
    assert field(result, "Owner") == ["ReplicaSet/web-1", "Deployment/web"]
    assert field(result, "File") == ["apps/helmrelease-web.yaml:1"]
    assert titles(result)[1:] == [
        *("HelmRelease/web", "OCIRepository/gone", "Kustomization/apps", "GitRepository/fleet", "Kustomization/root")
    ]
    assert ("Status", "Not found") in blocks(result.stdout)[2]


def test_resource_sets_and_flux_instances_are_owners(site):
    instance = site.cluster.apply(manifest(f"{OPERATOR}/v1", "FluxInstance", "flux", site.namespace))
    try:
        paused = {f"{OPERATOR}/reconcile": "disabled"}
        tenants = manifest(f"{OPERATOR}/v1", "ResourceSet", "tenants", site.namespace, annotations=paused)
        site.cluster.set_status(instance, ready())
        by = site.kustomization()
        by["metadata"]["labels"] = labelled(site, OPERATOR, "flux")
        site.deploy(tenants, by=by)
        labels = labelled(site, f"resourceset.{OPERATOR}", "tenants")
        site.cluster.apply(config_map("tenant", site.namespace, labels=labels))

        result = site.run("trace", "cm/tenant")
    finally:
        site.cluster.delete(instance)

    assert titles(result)[1:] == [
        "ResourceSet/tenants",
        "Kustomization/apps",
        "GitRepository/fleet",
        "FluxInstance/flux",
    ]
    assert field(result, "File") == ["apps/resourceset-tenants.yaml:1"]
    assert field(result, "Warning") == ["suspended: Flux is not reconciling it"]


def test_cycles_end(site):
    hen, egg = config_map("hen", site.namespace), config_map("egg", site.namespace)
    own(site, hen, egg)
    own(site, egg, hen, config_map("gone"))
    left, right = site.kustomization("left"), site.kustomization("right")
    site.deploy(right, config_map("settings", site.namespace), by=left)
    site.deploy(left, by=right)

    result = site.run("trace", "cm", "hen", "settings")

    assert result.code == 1, result
    assert field(result, "Owner") == ["ConfigMap/egg", "ConfigMap/gone (Not found)"]
    assert field(result, "Kustomization") == ["left", "right"]


def test_what_needs_attention_stands_out(site):
    oci = add_source(site, "OCIRepository", "oci", f"2.0.0@{DIGEST}", url="oci://registry.example.test/x")
    release = helm_release(site, "web", chartRef=oci, suspend=True)
    site.deploy(release)
    add_installed(site, release, lastAttemptedRevisionDigest="sha256:older")
    site.cluster.set_status(site.source, flux_records.source_status("main@sha1:newer"))
    site.cluster.set_status(site.kustomization(), ready("it broke", "False", "BuildFailed"))
    site.cluster.apply(
        config_map("stray", site.namespace, labels=labelled(site, "kustomize.toolkit.fluxcd.io", "apps"))
    )

    result = site.run("trace", "cm/web", "cm/stray", "hr/web", "--color=always")

    warnings = "\n".join(re.findall(r"^\x1b\[33mWarning: +(.*)", result.stdout, re.MULTILINE))
    assert result.code == 0, result
    assert warnings.count("suspended") == 2
    assert "not Ready (BuildFailed)" in warnings
    assert "lags behind its source, which is at main@sha1:newer" in warnings
    assert f"lags behind its source, which is at 2.0.0@{DIGEST}" in warnings
    assert f"its inventory lacks ConfigMap/{site.namespace}/stray" in warnings


def test_a_copied_label_does_not_hide_the_true_manager(site):
    site.deploy(release := helm_release(site, "web", chartRef={"kind": "OCIRepository", "name": "oci"}))
    add_installed(site, release)
    copied = {"metadata": {"labels": labelled(site, "kustomize.toolkit.fluxcd.io", "apps")}}
    site.cluster.patch(config_map("web", site.namespace), copied)

    result = site.run("trace", "cm/web")

    assert titles(result)[1] == "HelmRelease/web"
    assert not field(result, "Warning")


def test_a_forbidden_link_is_shown_and_a_forbidden_owner_leaves_the_answer_unknown(site):
    site.deploy(site.kustomization(), by=site.kustomization("root"))
    site.deploy(config_map("settings", site.namespace))
    own(site, config_map("child", site.namespace), deployment("web"))
    site.grant(["get"], ["configmaps", "kustomizations"])

    link, owner = (site.run("trace", "cm", name, "--context=viewer") for name in ("settings", "child"))

    assert link.code == 0, link
    assert titles(link)[1:] == ["Kustomization/apps", "GitRepository/fleet", "Kustomization/root"]
    assert ("Status", "Forbidden") in blocks(link.stdout)[2]
    assert (owner.code, field(owner, "Owner")) == (2, ["Deployment/web (Forbidden)"])


def test_a_link_that_the_server_fails_to_give_is_an_error(site, cluster):
    site.deploy(config_map("settings", site.namespace))

    with FaultProxy(cluster) as proxy:
        proxy.on("GET", "/gitrepositories/", answer(500))
        result = site.run("trace", "cm/settings", "--server", proxy.url)

    assert result.code == 2
    assert field(result, "Kustomization") == ["apps"]
    assert "Unreadable: injected fault" in field(result, "Status")


def test_files_are_found_through_bases_prefixes_generators_variables_and_lists(site):
    items = [config_map("first"), config_map("listed")]
    site.write("base/all.yaml", config_map("web"), config_map("web-admin"), config_map("${tier}-cache"))
    site.write("base/list.yaml", {"apiVersion": "v1", "kind": "List", "items": items})
    generators = [{"name": name, "literals": ["a=b"]} for name in ("other", "made")]
    site.write("base/kustomization.yaml", overlay("all.yaml", "list.yaml", configMapGenerator=generators))
    site.write("apps/kustomization.yaml", overlay("../base", namePrefix="dev-"))
    made = re.search(r"dev-made-\w+", site.call("kustomize", "build", "apps"))[0]
    names = ["dev-web", "dev-web-admin", "dev-gold-cache", "dev-listed", made, "removed"]
    by = site.kustomization(targetNamespace=site.namespace, postBuild={"substitute": {"tier": "gold"}})
    site.applied(*(config_map(name, site.namespace) for name in names), by=by)

    result = site.run("trace", "cm", *names, cwd="base")

    assert field(result, "File") == [
        *("base/all.yaml:1", "base/all.yaml:8", "base/all.yaml:15", "base/list.yaml:10"),
        place(site, "base/kustomization.yaml", "name: made"),
    ]
    assert field(result, "Note") == ["its file is unknown: the checkout does not define it"]


def test_only_the_patches_that_alter_the_object_are_listed(site):
    def operation(name, op, path, value):
        return {
            "target": {"kind": "Deployment", "name": name},
            "patch": f"- {{op: {op}, path: {path}, value: {value}}}",
        }

    def scaled(name, replicas):
        return manifest("apps/v1", "Deployment", name, spec={"replicas": replicas})

    site.write("base/all.yaml", deployment("web"), deployment("db"))
    site.write("base/kustomization.yaml", overlay("all.yaml", namePrefix="shop-"))
    site.write("apps/scale.yaml", scaled("web", 3))
    site.write("apps/same.yaml", manifest("apps/v1", "Deployment", "web"))
    site.write("apps/db.yaml", scaled("db", 2))
    patches = [
        *({"path": path} for path in ("scale.yaml", "same.yaml", "db.yaml")),
        # The second does not build without the first, which is no sign that either touches web.
        operation("db", "add", "/metadata/labels", "{}"),
        operation("db", "add", "/metadata/labels/tier", "data"),
        operation("shop-w.*", "add", "/spec/paused", "true"),
    ]
    site.write("apps/kustomization.yaml", overlay("../base", patches=patches))
    by = site.kustomization(targetNamespace=site.namespace, patches=[operation("", "add", "/spec/minReadySeconds", 5)])
    site.applied(deployment("shop-web", site.namespace), by=by)

    result = site.run("trace", "deploy/shop-web")

    inline = int(place(site, "apps/kustomization.yaml", "shop-w.*").rpartition(":")[2]) - 2
    assert field(result, "Patch") == [
        *("apps/scale.yaml", f"apps/kustomization.yaml:{inline}"),
        f"spec.patches of Kustomization/{site.namespace}/apps",
    ]


def test_a_file_is_found_through_an_artifact_generator(site):
    group = "source.extensions.fluxcd.io/v1beta1"
    spec = {
        "sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}],
        "artifacts": [{"name": "shop", "copy": [{"from": "@repo/teams/shop/**", "to": "@artifact/apps/"}]}],
    }
    site.cluster.apply(manifest(group, "ArtifactGenerator", "split", site.namespace, spec=spec))
    maker = {"apiVersion": group, "kind": "ArtifactGenerator", "name": "split"}
    source = add_source(site, "ExternalArtifact", "shop", sourceRef=maker)
    site.write("teams/shop/settings.yaml", settings := config_map("settings", site.namespace))
    site.applied(settings, by=site.kustomization(sourceRef=source))

    result = site.run("trace", "cm/settings")

    assert field(result, "File") == ["teams/shop/settings.yaml:1"], result
    assert titles(result)[2:] == ["ExternalArtifact/shop", "ArtifactGenerator/split", "GitRepository/fleet"]


def test_outside_the_checkout_the_chain_prints_without_a_file(site):
    site.deploy(config_map("settings", site.namespace))

    result = site.run("trace", "cm/settings", cwd="../home")

    assert (result.code, result.stderr, field(result, "File")) == (0, "context operator\n", [])
    assert field(result, "Kustomization") == ["apps"]


def test_a_secret_shows_its_keys_and_whether_git_encrypts_it(site):
    names = ("sealed", "plain", "made-7h2k9m5t8c")
    sealed, plain, made = (secret(name, site.namespace, {"token": CANARY, "user": "ada"}) for name in names)
    site.encrypt("apps/sealed.yaml", sealed)
    site.write("apps/plain.yaml", plain)
    site.encrypt("apps/made.env", f"token={CANARY}\nuser=ada\n", fields=None)
    generator = {"name": "made", "namespace": site.namespace, "envs": ["made.env"]}
    site.write("apps/kustomization.yaml", overlay("sealed.yaml", "plain.yaml", secretGenerator=[generator]))
    site.applied(sealed, plain, made, by=site.kustomization(decryption={"provider": "sops"}))
    site.use_key()
    sops_calls = site.spy_on("sops")

    result = site.run("trace", "secret", *names, "-v")

    assert field(result, "Encrypted") == ["yes, with SOPS", "no", "yes, with SOPS"], result
    assert (field(result, "Type"), field(result, "Keys")) == (["Opaque"] * 3, ["token, user"] * 3)
    assert not result.shows(CANARY)
    assert not sops_calls()


@pytest.mark.parametrize("context", ["operator", "viewer"])
def test_status_messages_quote_no_secret(site, context):
    site.cluster.apply(secret("variables", site.namespace, {"password": CANARY}))
    site.cluster.apply(secret("values", site.namespace, {"values.yaml": f"db:\n  password: helm-{CANARY[::-1]}\n"}))
    reference = {"kind": "OCIRepository", "name": "oci"}
    release = helm_release(site, "web", chartRef=reference, valuesFrom=[{"kind": "Secret", "name": "values"}])
    site.deploy(release, by=site.kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "variables"}]}))
    add_installed(site, release, **ready(f"upgrade failed: cannot parse helm-{CANARY[::-1]} as a port", "False"))
    site.cluster.set_status(site.kustomization(), ready(f"dry-run failed: no such host {CANARY}", "False"))
    site.grant(["get"], ["configmaps", "kustomizations", "helmreleases", "gitrepositories"])

    result = site.run("trace", "cm/web", "--context", context)

    assert "upgrade failed: cannot parse" in result.stdout
    assert not result.shows(CANARY)
    assert not result.shows(CANARY[::-1])


def test_a_rejected_value_of_some_other_secret_is_not_quoted(site):
    site.deploy(config_map("settings", site.namespace))
    message = f'Secret/shop/db dry-run failed (Invalid): data[port]: Invalid value: "{CANARY}": not a number'
    site.cluster.set_status(site.kustomization(), ready(message, "False"))

    result = site.run("trace", "cm/settings")

    assert "not a number" in result.stdout
    assert not result.shows(CANARY)


def test_json_and_yaml_hold_the_traces_and_the_problems(site):
    site.deploy(config_map("settings", site.namespace))

    as_json, as_yaml = (site.run("trace", "cm", "settings", "absent", "-o", output) for output in ("json", "yaml"))

    (trace,) = as_json.report["traces"]
    assert (as_json.code, as_yaml.documents) == (2, [as_json.report])
    assert trace["managed"] is True
    assert [link["kind"] for link in trace["chain"]] == ["Kustomization", "GitRepository"]
    assert '"absent" not found' in as_json.problems[0]["message"]
