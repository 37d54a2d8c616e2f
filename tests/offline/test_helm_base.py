"""`diff --base --helm`: both sides of a release are rendered."""

import json
import random

import pytest

from scripts.testbed.manifests import config_map, custom_resource_definition, deployment, git_repository, secret
from tests.support.charts import SETTINGS, helm_release, settings, write_chart
from tests.support.review import BASE, SOPS, branch_off, changes, messages

COLOUR = settings(colour=".Values.colour")
FROM_SECRET = [{"kind": "Secret", "name": "values"}]
KEPT = config_map("kept", annotations={"helm.sh/resource-policy": "keep"})


def helm_diff(repo, *arguments):
    return repo.diff(*BASE, "--helm", *arguments)


def write_secret_values(repo, text):
    repo.encrypt("apps/values.yaml", secret("values", repo.namespace, {"values.yaml": text}))


def test_an_edit_that_breaks_a_chart_fails_although_its_version_stays(repo):
    write_chart(repo, COLOUR)
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "blue"}))
    branch_off(repo)
    write_chart(repo, '{{ fail "no such colour" }}')
    result = helm_diff(repo)
    assert (result.code, result.actions) == (2, {})
    assert "no such colour" in messages(result, "error")[0] and "raise the version" in messages(result, "warning")[0]


def test_a_failing_chart_fails_alone_and_without_helm_the_releases_are_counted(repo):
    def write_releases(colour):
        names = ("web", "broken")
        releases = [helm_release(repo, name, chart=f"./charts/{name}", values={"colour": colour}) for name in names]
        repo.write("apps/all.yaml", *releases)

    for name in ("web", "broken"):
        write_chart(repo, COLOUR, name=name)
    write_releases("blue")
    branch_off(repo)
    write_releases("red")
    write_chart(repo, '{{ fail "no such colour" }}', name="broken", version="1.1.0")

    result = helm_diff(repo)

    assert result.code == 2
    assert result.actions == dict.fromkeys(("HelmRelease/web", "HelmRelease/broken", "ConfigMap/web"), "configured")
    assert changes(result.entries["ConfigMap/web"]) == {"/data/colour": ("blue", "red")}
    assert ["no such colour" in message for message in messages(result, "error")] == [True]
    assert "2 changed HelmReleases were not rendered" in repo.run("diff", *BASE, "--no-helm").stdout


def test_values_and_charts_reach_a_release_whose_own_files_are_the_same(repo):
    write_chart(repo, COLOUR)
    write_chart(repo, COLOUR, name="edited")
    repo.write("values/all.yaml", config_map("values", repo.namespace, {"values.yaml": "colour: blue"}))
    repo.write("apps/web.yaml", helm_release(repo, valuesFrom=[{"kind": "ConfigMap", "name": "values"}]))
    edited = helm_release(repo, "edited", chart="./charts/edited", options={"reconcileStrategy": "Revision"})
    repo.write("other/web.yaml", edited, helm_release(repo, "idle", chart="./charts/edited"))
    branch_off(repo, *map(repo.kustomization, ("apps", "values", "other")))
    repo.edit("values/all.yaml", "blue", "red")
    write_chart(repo, settings(colour='"green"'), name="edited")

    result = helm_diff(repo)

    assert result.actions == {f"ConfigMap/{name}": "configured" for name in ("values", "web", "edited")}
    assert ["raise the version" in message for message in messages(result, "warning")] == [True]
    assert result.report == helm_diff(repo, "--exhaustive").report
    assert messages(repo.diff(*BASE, "--no-helm"), "warning") == [
        "--no-helm leaves out what the edits to charts/edited change"
    ]


def test_a_release_that_goes_or_moves_is_uninstalled(repo):
    write_chart(repo, COLOUR)
    write_chart(repo, COLOUR, KEPT, name="keeper")
    releases = [helm_release(repo, "gone", chart="./charts/keeper"), helm_release(repo, "suspended", suspend=True)]
    repo.write("apps/all.yaml", *releases, helm_release(repo))
    branch_off(repo)
    repo.write("apps/all.yaml", helm_release(repo, storageNamespace="elsewhere"))

    actions = helm_diff(repo).actions

    assert {label: action for label, action in actions.items() if label.startswith("ConfigMap")} == {
        "ConfigMap/gone": "deleted",
        "ConfigMap/kept": "skipped",
        "ConfigMap/suspended": "skipped",
        "ConfigMap/web": "replaced",
    }


def test_a_chart_that_is_out_of_reach_or_was_broken_does_not_fail_the_branch(repo):
    def write_releases(colour):
        foreign = helm_release(repo, "foreign", source=("GitRepository", "vendor"), values={"colour": colour})
        untouched = helm_release(repo, "untouched", chart="web", source=("HelmRepository", "made-by-hand"))
        vendor = git_repository("vendor", repo.namespace, "https://git.example.test/vendor")
        repo.write("apps/all.yaml", vendor, foreign, untouched, helm_release(repo))

    write_chart(repo, "{{ unclosed")
    write_releases("blue")
    branch_off(repo)
    write_releases("red")
    write_chart(repo, COLOUR)

    result = helm_diff(repo)

    assert (result.code, result.actions) == (1, {"HelmRelease/foreign": "configured", "ConfigMap/web": "created"})
    assert len(messages(result, "warning")) == 3


def test_chart_labels_are_folded_into_one_line(repo):
    labels = {"helm.sh/chart": "web-{{ .Chart.Version }}"}
    web = deployment("web", labels=labels)
    web["spec"]["template"]["metadata"]["labels"] |= labels
    templates = [web, *(config_map(name, labels=labels) for name in ("one", "two"))]
    write_chart(repo, *templates)
    repo.write("apps/web.yaml", helm_release(repo))
    branch_off(repo)
    write_chart(repo, *templates, version="1.1.0")

    result = repo.run("diff", *BASE, "--helm")

    assert result.code == 1
    assert result.stdout.count("helm.sh/chart") == 1
    assert "relabels 3 objects: helm.sh/chart web-1.0.0 → web-1.1.0" in result.stdout
    assert "labels change on its pods too" in result.stdout
    assert "configmap/" not in result.stdout


def test_generated_values_are_no_changes_and_hide_none(repo):
    random = settings(password="randAlphaNum 16", made='now | date "2006-01-02 15:04"', ca='(genCA "ca" 1).Cert')
    lines = 'print "colour=" .Values.colour "\\nsalt=" (randAlpha 16) "\\n"'
    file = settings(file=lines).replace("{{ .Release.Name }}", "file")
    sealed = settings(file=f"{lines} | b64enc").replace("ConfigMap", "Secret")
    write_chart(repo, random, file, sealed)
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "blue"}))
    branch_off(repo)
    repo.edit("apps/web.yaml", "blue", "red")

    result = helm_diff(repo)

    assert result.actions == dict.fromkeys(("HelmRelease/web", "ConfigMap/file", "Secret/web"), "configured")
    assert changes(result.entries["ConfigMap/file"]) == {
        "/data/file": ("colour=blue\n(generated by the chart)\n", "colour=red\n(generated by the chart)\n")
    }
    assert "3 objects have values that a chart generates afresh" in repo.run("diff", *BASE, "--helm").stdout


def test_hooks_and_the_crds_folder_are_compared(repo):
    def write(version, scope, *hooks):
        write_chart(repo, *(config_map(n, data={"v": version}, annotations=hook) for n in hooks), version=version)
        repo.write("charts/web/crds/all.yaml", custom_resource_definition("Widget", "example.test", scope=scope))

    hook = {"helm.sh/hook": "pre-upgrade"}
    write("1.0.0", "Namespaced", "migrate", "retired")
    repo.write("apps/web.yaml", helm_release(repo, upgrade={"crds": "CreateReplace"}))
    branch_off(repo)
    write("1.1.0", "Cluster", "migrate")

    assert helm_diff(repo).actions == {
        "ConfigMap/migrate": "configured",
        "ConfigMap/retired": "skipped",
        "CustomResourceDefinition/widgets.example.test": "configured",
    }


@pytest.mark.parametrize("output", ["text", "json", "markdown", "flux"])
def test_secret_values_are_hidden_in_every_disguise(repo, output):
    template = settings(
        plain=".Values.token",
        encoded='print "user:" .Values.token | b64enc | b64enc',
        loud='.Values.token | upper | replace "-" "_"',
        pin=".Values.pin",
        file='print "token=" .Values.token "\\nsalt=" (randAlpha 9)',
    )
    write_chart(repo, template)
    write_secret_values(repo, "{token: canary-old, pin: 731905}")
    repo.write("apps/web.yaml", helm_release(repo, valuesFrom=FROM_SECRET))
    branch_off(repo, repo.kustomization(decryption=SOPS))
    write_secret_values(repo, "{token: canary-new, pin: 842016}")
    repo.use_key()

    result = repo.run("diff", *BASE, "--helm", "--decrypt", "--verbose", "-o", output)

    assert result.code == 1
    assert "configmap/" in result.stdout.lower() or '"ConfigMap"' in result.stdout
    assert not [text for text in ("canary", "CANARY", "ZFhObGNq", "731905", "842016") if text in result.output]


def test_a_charts_error_does_not_quote_a_secret(repo):
    failures = {
        "always": '{{ fail (print "the token " (.Values.token | b32enc) " has expired") }}',
        "sometimes": '{{ if hasPrefix "canary" .Values.token }}{{ fail (.Values.token | b32enc) }}{{ end }}',
    }
    write_secret_values(repo, "token: canary-token")
    branch_off(repo, repo.kustomization(decryption=SOPS))
    for name, template in failures.items():
        write_chart(repo, template, name=name)
        repo.write(f"apps/{name}.yaml", helm_release(repo, name, chart=f"./charts/{name}", valuesFrom=FROM_SECRET))
    repo.use_key()

    result = helm_diff(repo, "--decrypt")

    always, sometimes = messages(result, "error")
    assert "the token *** has expired" in always
    assert "templates/objects.yaml:1 fails on a secret value" in sometimes
    assert "MNQW4YLS" not in result.output


def test_without_the_key_encrypted_values_are_unknown_and_delete_nothing(repo):
    def write(colour, token):
        inline = helm_release(repo, values={"colour": colour, "token": token})
        repo.encrypt("apps/inline.yaml", inline, fields="^token$")
        write_secret_values(repo, f"token: {token}")

    write_chart(repo, settings(colour=".Values.colour", token=".Values.token | b64enc"))
    optional = f"{{{{ if .Values.enabled }}}}\n{SETTINGS}{{{{ end }}}}\n"
    write_chart(repo, optional, name="optional")
    write("blue", "canary-old")
    whole = helm_release(repo, "whole", chart="./charts/optional", valuesFrom=FROM_SECRET, values={"enabled": True})
    repo.write("apps/whole.yaml", whole)
    branch_off(repo, repo.kustomization(decryption=SOPS))
    write("red", "canary-new")
    repo.edit("apps/whole.yaml", "enabled: true", "other: true")

    result = helm_diff(repo)

    assert result.code == 1
    assert changes(result.entries["ConfigMap/web"])["/data/colour"] == ("blue", "red")
    assert "data.token re-encrypted" in result.entries["ConfigMap/web"]["message"]
    assert result.actions["ConfigMap/whole"] == "skipped"
    assert any("--decrypt" in message for message in messages(result, "warning"))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "helm was not found"),
        ("echo 'Error: unknown flag: --no-hooks' >&2; exit 1", "helm is too old"),
        ("kill -9 $$", "helm was killed"),
        ("exec sleep 600", "helm timed out"),
    ],
)
def test_a_helm_that_does_not_work_is_an_error_that_deletes_nothing(repo, script, cause):
    write_chart(repo, COLOUR)
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "blue"}))
    branch_off(repo)
    repo.edit("apps/web.yaml", "blue", "red")
    repo.keep_on_path("git", "kustomize", "sleep")
    if script:
        repo.wrap("helm", script)

    result = helm_diff(repo, "--timeout=5s")

    assert result.code == 2 and cause in result.stderr, result
    assert ("timed out" in cause and not result.stdout) or result.actions == {"HelmRelease/web": "configured"}


@pytest.mark.parametrize("field", ["targetNamespace", "releaseName", "chart"])
def test_a_release_whose_identity_becomes_unknown_is_not_judged(repo, field):
    write_chart(repo, COLOUR)
    repo.write("apps/web.yaml", helm_release(repo))
    branch_off(repo, repo.kustomization(postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "outside"}]}))
    repo.write("apps/web.yaml", helm_release(repo, **{field: "${UNKNOWN}"}))

    result = repo.diff(*BASE, "--fail-on", "deleted")

    assert (result.code, result.actions) == (1, {"HelmRelease/web": "configured"}), result
    assert [owner["name"] for owner in result.report["unjudgedOwners"]] == ["web"]


@pytest.mark.parametrize(("ignored", "code"), [("docs/\n", 0), ("", 2)])
def test_what_helm_ignores_takes_no_room_in_its_record(repo, ignored, code):
    folder = write_chart(repo, COLOUR)
    repo.write("charts/web/.helmignore", ignored)
    (folder / "docs").mkdir()
    (folder / "docs/manual.pdf").write_bytes(random.Random(1).randbytes(1_500_000))
    repo.write("apps/web.yaml", helm_release(repo))
    branch_off(repo)
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "red"}))

    assert repo.diff(*BASE, "--fail-on", "warning").code == code


@pytest.mark.parametrize(("more", "is_rendered"), [({}, True), ({"$ref": "other.json"}, False)])
def test_a_schema_may_have_a_path_as_its_id_but_reads_no_file(repo, more, is_rendered):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo)
    write_chart(repo, COLOUR)
    schema = {"properties": {"colour": {"$id": "/properties/colour", **more}}}
    repo.write("charts/web/values.schema.json", json.dumps(schema))
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "red"}))

    result = repo.diff(*BASE)

    assert ("ConfigMap/web" in result.actions, "outside the chart" in result.output) == (is_rendered, not is_rendered)


@pytest.mark.parametrize(("flux", "text"), [("2.7", "line\n"), ("2.9", "line")])
def test_under_helm_3_a_text_that_ends_a_template_gets_a_newline(repo, flux, text):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo)
    folder = write_chart(repo, config_map("last"))
    (folder / "templates/a.yaml").write_text(f"{SETTINGS}  text: |\n    line")
    repo.write("apps/web.yaml", helm_release(repo))

    entry = repo.diff(*BASE, "--flux-version", flux).entries["ConfigMap/web"]

    assert entry["manifest"]["data"] == {"text": text}


@pytest.mark.parametrize(("flux", "action"), [("2.7", "skipped"), ("2.9", "unchanged")])
def test_git_cannot_tell_whether_helm_3_has_dropped_a_key_with_no_value_yet(repo, flux, action):
    write_chart(repo, COLOUR, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: blank}\ndata:\n  key:\n")
    repo.write("apps/web.yaml", helm_release(repo, values={"colour": "blue"}))
    branch_off(repo)
    repo.edit("apps/web.yaml", "blue", "red")

    assert repo.diff(*BASE, "--flux-version", flux).entries["ConfigMap/blank"]["action"] == action
