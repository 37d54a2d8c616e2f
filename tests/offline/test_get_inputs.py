"""`get values` and `get vars` with no cluster."""

from scripts.testbed.manifests import config_map, overlay, secret
from tests.support.charts import helm_release
from tests.support.review import SOPS, branch_off, messages

CANARY = "Zx9-canary-41"
SOURCES = [{"kind": kind, "name": "more"} for kind in ("ConfigMap", "Secret")]


def get(repo, *arguments):
    result = repo.run("get", *arguments, "--dry-run", "--cluster-path", "cluster", "-o", "json")
    assert result.code == 0 and not result.shows(CANARY), result
    return result


def rows(repo, result):
    """Each name with its value, the kind that it is from, and the first word of its line."""

    def word(item):
        return item["file"] and repo.read(item["file"]).splitlines()[item["line"] - 1].split()[0]

    return {
        item["name"]: (item.get("value"), item["from"].split("/")[0], word(item)) for item in result.report["items"]
    }


def test_values_are_merged_as_flux_merges_them_each_with_its_line(repo):
    ns, targeted = repo.namespace, {"kind": "ConfigMap", "name": "more", "valuesKey": "tag", "targetPath": "image.tag"}
    values = {"size": "large", "image": {"tag": "old"}, "limits": {}, "password": CANARY}
    repo.write("apps/release.yaml", helm_release(repo, values=values, valuesFrom=[*SOURCES, targeted]))
    repo.write("apps/values.txt", "size: small\nzones:\n- east\n")
    repo.encrypt("apps/secret.yaml", secret("more", ns, {"values.yaml": f"login: {CANARY}\non_call: true\n"}))
    generator = {"name": "more", "namespace": ns, "files": ["values.yaml=values.txt"], "literals": ["tag=new"]}
    options = {"configMapGenerator": [generator], "generatorOptions": {"disableNameSuffixHash": True}}
    repo.write("apps/kustomization.yaml", overlay("release.yaml", "secret.yaml", **options))
    branch_off(repo, repo.kustomization(decryption=SOPS))

    sealed = get(repo, "values", "web")
    repo.use_key()

    assert rows(repo, get(repo, "values", "web", "--decrypt")) == {
        "image.tag": ("new", "ConfigMap", "-"),
        "limits": ({}, "HelmRelease", "limits:"),
        "login": ("***", "Secret", "values.yaml:"),
        "on_call": ("***", "Secret", "values.yaml:"),
        "password": ("***", "HelmRelease", "password:"),
        "size": ("large", "HelmRelease", "size:"),
        "zones[0]": ("east", "ConfigMap", "-"),
    }
    assert "login" not in rows(repo, sealed) and "--decrypt" in messages(sealed, "warning")[0]


def test_a_secret_variable_is_hidden_in_values_and_in_keys(repo):
    text = "users:\n  ${short}: admin\nmode: a\nhost: ${long}.test\n"
    release = helm_release(repo, values={"inline": {"${short}": 1}, "url": "x/${long}"}, valuesFrom=SOURCES[:1])
    repo.write("apps/all.yaml", release, config_map("more", repo.namespace, {"values.yaml": text}))
    repo.encrypt("vars/secret.yaml", secret("more", repo.namespace, {"short": "qz-7", "long": CANARY}))
    apps = repo.kustomization(postBuild={"substituteFrom": SOURCES[1:]})
    branch_off(repo, apps, repo.kustomization("vars", decryption=SOPS))

    sealed = get(repo, "values", "web")
    repo.use_key()
    opened = get(repo, "values", "web", "--decrypt")

    shown = {name: row[0] for name, row in rows(repo, opened).items()}
    assert shown == {"host": "***.test", "inline.***": "***", "mode": "a", "url": "x/***", "users.***": "***"}
    assert "qz-7" not in opened.output
    assert rows(repo, sealed)["url"][0] == "x/${long}" and messages(sealed, "warning")


def test_variables_have_the_source_that_wins(repo):
    data = {"zone": "east", "tier": "low", "size": "s", "dsn": f"pg://user:{CANARY}@db"}
    repo.write("vars/plain.yaml", config_map("more", repo.namespace, data))
    repo.encrypt("vars/secret.yaml", secret("more", repo.namespace, {"login": CANARY}))
    post_build = {"substitute": {"tier": "high"}, "substituteFrom": [*SOURCES, {"kind": "ConfigMap", "name": "gone"}]}
    elsewhere = {"kind": "GitRepository", "name": "elsewhere"}
    apps = repo.kustomization(postBuild=post_build, sourceRef=elsewhere)
    branch_off(repo, apps, repo.kustomization("vars", decryption=SOPS))

    result = get(repo, "vars", "apps", "--substitute", "size=xl")

    assert rows(repo, result) == {
        "dsn": ("pg://***@db", "ConfigMap", "dsn:"),
        "login": ("***", "Secret", "login:"),
        "size": ("xl", "the command line", None),
        "tier": ("high", "Kustomization", "tier:"),
        "zone": ("east", "ConfigMap", "zone:"),
    }
    assert "ConfigMap/flux-system/gone is not in the checkout" in messages(result, "warning")[0]


def test_a_name_in_two_namespaces_needs_one_of_them(repo):
    releases = [helm_release(repo, values={"in": ns}) | {"metadata": {"name": "web", "namespace": ns}} for ns in "ab"]
    repo.write("apps/all.yaml", *releases)
    branch_off(repo)

    both, one = (repo.run("get", "values", "web", "--dry-run", "--cluster-path=cluster", *n) for n in ((), ("-n", "b")))

    assert both.code == 2 and "choose one with -n" in both.stderr
    assert [line.split()[:3] for line in one.stdout.splitlines()] == [
        ["NAME", "VALUE", "FROM"],
        ["in", "b", "HelmRelease/b/web"],
    ]
