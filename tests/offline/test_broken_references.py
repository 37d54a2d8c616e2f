"""What applies and then does not work: the risks `dangling` and `outage`. One run judges a case in each namespace."""

import copy

import pytest

from scripts.testbed.manifests import config_map, deployment, ingress, manifest, namespace, secret, service
from tests.support.charts import helm_release
from tests.support.repo import Repo
from tests.support.review import BASE, SOPS, branch_off

RBAC = "rbac.authorization.k8s.io"


def web(pod=None, replicas=1, label="web", **container):
    obj = deployment("web", replicas=replicas)
    obj["spec"]["template"]["metadata"]["labels"]["role"] = label
    obj["spec"]["template"]["spec"] |= pod or {}
    obj["spec"]["template"]["spec"]["containers"][0] |= container
    return obj


def reading(kind, name, key="colour", **more):
    return web(env=[{"name": "A", "valueFrom": {f"{kind}KeyRef": {"name": name, "key": key, **more}}}])


def selecting(role):
    obj = service("web")
    obj["spec"]["selector"] = {"role": role}
    return obj


def on_port(number):
    obj = service("web")
    obj["spec"]["ports"][0]["port"] = number
    return obj


def binding(role):
    subjects = [{"kind": "Group", "name": "staff"}]
    reference = {"apiGroup": RBAC, "kind": "Role", "name": role}
    return manifest(f"{RBAC}/v1", "RoleBinding", "readers", roleRef=reference, subjects=subjects)


def autoscaler(target):
    spec = {"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)


def external_secret(name, store="vault"):
    spec = {"secretStoreRef": {"name": store}, "target": {"name": name}, "dataFrom": [{"extract": {"key": "a"}}]}
    return manifest("external-secrets.io/v1", "ExternalSecret", "fetched", spec=spec)


SETTINGS, READER = config_map("settings"), manifest(f"{RBAC}/v1", "Role", "reader", rules=[])
STORE = manifest("external-secrets.io/v1", "SecretStore", "vault", spec={})
CLAIMING = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}

# Each case has its objects before, its objects after, and the risk with some of its words.
CASES = {
    "misspelt-name": (
        [SETTINGS, web()],
        [SETTINGS, reading("configMap", "setings")],
        "dangling: did you mean settings",
    ),
    "misspelt-key": ([SETTINGS, web()], [SETTINGS, reading("configMap", "settings", "color")], "dangling: key color"),
    "key-goes": (
        [SETTINGS, reading("configMap", "settings")],
        [config_map("settings", data={"size": "1"}), reading("configMap", "settings")],
        "dangling: the key colour goes",
    ),
    "no-claim": ([web()], [web(CLAIMING)], "dangling: PersistentVolumeClaim"),
    "no-account": ([web()], [web({"serviceAccountName": "runner"})], "dangling: ServiceAccount"),
    "no-port": ([web(), on_port(81)], [web(), on_port(81), ingress("web")], "dangling: port 80"),
    "port-goes": ([web(), on_port(80), ingress("web")], [web(), on_port(81), ingress("web")], "dangling: port 80 goes"),
    "no-role": ([READER], [READER, binding("raeder")], "dangling: did you mean reader"),
    "no-target": ([web(replicas=None)], [web(replicas=None), autoscaler("webb")], "dangling: did you mean web"),
    "no-store": ([STORE], [STORE, external_secret("login", "valt")], "dangling: did you mean vault"),
    "operators-secret-renamed": (
        [STORE, external_secret("login"), reading("secret", "login")],
        [STORE, external_secret("account"), reading("secret", "login")],
        "dangling: its Secret login",
    ),
    "no-replicas": ([web()], [web(replicas=0)], "outage: no replicas"),
    "against-autoscaler": ([web(replicas=None), autoscaler("web")], [web(), autoscaler("web")], "outage: against"),
    "selector-moves": ([web(), selecting("web")], [web(), selecting("api")], "outage: matches no pods"),
    "labels-move": ([web(), selecting("web")], [web(label="api"), selecting("web")], "outage: loses its pods"),
    "sound": ([SETTINGS, web()], [SETTINGS, reading("configMap", "settings")], None),
    "optional": ([web()], [reading("configMap", "extra", optional=True)], None),
    "missing-before": ([reading("secret", "by-hand")], [reading("secret", "by-hand") | {"extra": 1}], None),
    "made-by-operator": ([STORE, web()], [STORE, external_secret("login"), reading("secret", "login")], None),
    "both-move": ([web(), selecting("web")], [web(label="api"), selecting("api")], None),
    "was-stopped": ([web(replicas=0)], [web(replicas=0, image="example.test/app:1.1")], None),
    "autoscaled": ([web(replicas=None)], [web(replicas=None), autoscaler("web")], None),
}


def placed(name, objects):
    objects = copy.deepcopy(objects)
    for obj in objects:
        obj["metadata"]["namespace"] = name
    return namespace(name), *objects


def risks(result, name):
    entries = (entry for section in result.report["kustomizations"] for entry in section["objects"])
    reasons = (entry.get("riskReasons", {}) for entry in entries if entry.get("namespace") == name)
    return [(risk, reason) for own in reasons for risk, reason in own.items() if risk in ("dangling", "outage")]


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("references") / "repo")
    for name, (before, _, _) in CASES.items():
        repo.write(f"{name}/all.yaml", *placed(name, before))
    branch_off(repo, *map(repo.kustomization, CASES))
    for name, (_, after, _) in CASES.items():
        repo.write(f"{name}/all.yaml", *placed(name, after))
    return repo.diff(*BASE)


@pytest.mark.xdist_group("references")
@pytest.mark.parametrize("name", CASES)
def test_a_risk_is_marked_once_and_only_where_something_breaks(review, name):
    expected = [CASES[name][2].split(": ")] if CASES[name][2] else []
    found = risks(review, name)
    assert [risk for risk, _ in found] == [risk for risk, _ in expected], found
    assert all(words in reason for (_, reason), (_, words) in zip(found, expected, strict=True)), found


def test_the_keys_of_an_encrypted_secret_are_known_in_a_kustomization_that_the_change_does_not_touch(repo):
    repo.encrypt("secrets/login.yaml", secret("login", "shop", {"password": "canary"}))
    repo.write("apps/all.yaml", *placed("shop", [web()]))
    branch_off(repo, repo.kustomization(), repo.kustomization("secrets", decryption=SOPS))
    repo.write("apps/all.yaml", *placed("shop", [reading("secret", "login", "pasword")]))

    result = repo.diff(*BASE, "--fail-on", "dangling")

    assert result.code == 1 and "did you mean password" in risks(result, "shop")[0][1]


@pytest.mark.parametrize("provider", ["chart", "settings"])
def test_what_an_unrendered_chart_may_make_or_the_settings_excuse_is_not_dangling(repo, provider):
    repo.write("apps/all.yaml", *placed(repo.namespace, [SETTINGS, web()]))
    if provider == "chart":
        repo.write("apps/release.yaml", helm_release(repo, "database", source=("HelmRepository", "charts")))
    else:
        external = [f"Secret/{repo.namespace}/database-login"]
        repo.write(".fluxdiff.yaml", {"apiVersion": "fluxdiff/v1", "kind": "Settings", "external": external})
    branch_off(repo)
    codes = []
    for name in ("database-login", "other"):
        repo.write("apps/all.yaml", *placed(repo.namespace, [SETTINGS, reading("secret", name)]))
        codes.append(repo.diff(*BASE, "--fail-on", "dangling").code)

    assert codes == [0, 1]
