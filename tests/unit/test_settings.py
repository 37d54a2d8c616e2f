"""Reading .fluxdiff.yaml."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from kubectl_fluxdiff.engine.settings import ClusterSettings, Settings, read_settings
from kubectl_fluxdiff.model.controllers import Versions
from kubectl_fluxdiff.model.objects import SOURCE_GROUP, ObjectId
from kubectl_fluxdiff.sources.trees import FolderTree
from kubectl_fluxdiff.support.errors import FluxdiffError

HEAD = "apiVersion: fluxdiff/v1\nkind: Settings\n"
# Users have stored this version, so every later release must read this very text.
VERSION_1 = f"""{HEAD}clusters:
  - path: ./clusters/prod/
    variables: {{region: east, replicas: 03}}
    kubeVersion: 1.30
sources:
  OCIRepository/flux-system/flux-system: .
external: [ConfigMap/flux-system/from-terraform]
hide: [CustomResourceDefinition, "Deployment:/spec/replicas"]
plainSecrets: [apps/dev/**]
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "clusters/prod").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path.parent)

    def read(text):
        (tmp_path / ".fluxdiff.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_settings(FolderTree(tmp_path, tmp_path))

    return read


def test_version_1_is_read_whole_and_numbers_stay_as_written(read):
    assert read(VERSION_1) == Settings(
        {
            "clusters/prod": ClusterSettings(
                "clusters/prod", {"region": "east", "replicas": "03"}, *[Versions(kubernetes="1.30")] * 2
            )
        },
        {ObjectId(SOURCE_GROUP, "OCIRepository", "flux-system", "flux-system"): ""},
        frozenset({"configmap/flux-system/from-terraform"}),
        ("CustomResourceDefinition", "Deployment:/spec/replicas"),
        ("apps/dev/**",),
        searches_checkout=False,
    )


def test_the_published_schema_has_the_same_settings():
    schema = json.loads((Path(__file__).parents[2] / "docs/settings.schema.json").read_text())
    example = yaml.safe_load(VERSION_1)
    jsonschema.validate(example, schema)
    assert schema["properties"].keys() == {*example, "notApplied", "schemas"}


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + VERSION_1.encode(),
        VERSION_1.replace("\n", "\r\n"),
        VERSION_1.encode("utf-16"),
        f"---\n{VERSION_1}---\n",
    ],
    ids=["byte order mark", "CRLF", "UTF-16", "separators"],
)
def test_a_file_as_editors_save_it_reads_the_same(read, saved):
    assert read(saved) == read(VERSION_1)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("kind: Settings\n", 1, "apiVersion must be fluxdiff/v1"),
        (HEAD.replace("v1", "v2"), 1, "newer plugin"),
        (f"{HEAD}cluster: []\n", 3, "did you mean clusters"),
        (f"{HEAD}decrypt: true\n", 3, "not a setting"),
        (f"{HEAD}hide: Secret\n", 3, "must be a list"),
        (f"{HEAD}hide:\n- Deployment:spec\n", 4, "KIND:/json/pointer"),
        (f"{HEAD}external:\n- crossplane\n", 4, "Kind/namespace/name"),
        (f"{HEAD}clusters:\n- variables: {{}}\n", 4, "is missing"),
        (f"{HEAD}clusters:\n- path: nosuch\n", 4, "not a folder"),
        (f"{HEAD}clusters:\n- path: clusters/prod\n- path: clusters/prod/\n", 5, "twice"),
        (f"{HEAD}sources:\n  GitRepository/a/b: clusters/../..\n", 4, "inside the checkout"),
        (f"{HEAD}sources:\n  GitRepository/a/b: /etc\n", 4, "inside the checkout"),
        (f"{HEAD}sources:\n  GitRepository/a/b: link\n", 4, "not a folder"),
        (f"{HEAD}sources:\n  fleet: .\n", 4, "GitRepository/namespace/name"),
        (f"{HEAD}hide: [\n", 4, "invalid YAML"),
    ],
)
def test_a_fault_is_an_error_with_its_line(read, text, line, words):
    with pytest.raises(FluxdiffError, match=words) as raised:
        read(text)
    assert (raised.value.file, raised.value.line) == (".fluxdiff.yaml", line)


def test_a_branch_cannot_drop_a_cluster_hide_a_kind_or_override_a_value(read):
    branch = read(f"{HEAD}hide: [ConfigMap]\nclusters:\n- {{path: clusters, variables: {{a: b}}}}\n")
    merged = branch.for_review(read(VERSION_1))
    assert merged.hide == read(VERSION_1).hide
    assert {path: own.variables for path, own in merged.clusters.items()} == {
        "clusters/prod": {"region": "east", "replicas": "03"},
        "clusters": {},
    }
