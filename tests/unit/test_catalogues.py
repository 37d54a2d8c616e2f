import json

import pytest
import yaml

from kubectl_fluxdiff.forecast.api_server.catalogues import catalogue_at
from kubectl_fluxdiff.forecast.api_server.schemas import Schemas
from kubectl_fluxdiff.model.objects import Kind
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import custom_resource_definition
from tests.support.pools import GROUP, SIZES, pool, pool_crd, pool_schema

POOL = Kind(GROUP, "Pool")
CRDS = [custom_resource_definition("Pool", "other.test"), pool_crd(), custom_resource_definition("PoolSet", GROUP)]
LISTED = {"apiVersion": "v1", "items": CRDS, "kind": "List", "metadata": {"resourceVersion": ""}}


def catalogue(folder, name, content, template=""):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return catalogue_at(f"{folder}{template}", None, folder)


def verdicts(folder, schema, obj):
    found = catalogue(folder, f"{GROUP}/pool_v1.json", json.dumps(schema)).schema(POOL, "v1")
    return {refusal.path[-1]: refusal.certain for refusal in Schemas([], catalogued=found).refusals(obj)}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("deep/crds.yml", yaml.safe_dump_all(CRDS)),
        ("list.yaml", yaml.safe_dump(LISTED)),
        ("crlf.yaml", yaml.safe_dump(LISTED).replace("\n", "\r\n")),
        ("wide.yaml", yaml.safe_dump(LISTED).encode("utf-16")),
        ("list.json", json.dumps(LISTED, indent=4)),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_crds_as_users_save_them(tmp_path, name, content):
    assert catalogue(tmp_path, name, content).crd(POOL)["spec"] == pool_crd()["spec"]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("pool-pools-v1.json", ""),
        ("pool_v1.json", ""),
        ("v1/pool.json", "/{{ .ResourceAPIVersion }}/{{.ResourceKind}}.json"),
    ],
)
def test_other_layouts_of_a_catalogue(tmp_path, name, template):
    assert "spec" in catalogue(tmp_path, name, json.dumps(pool_schema()), template).schema(POOL, "v1")["properties"]


def test_group_cannot_lead_out_of_a_catalogue(tmp_path):
    found = catalogue(tmp_path, "pool_v1.json", json.dumps(pool_schema()))
    assert found.schema(Kind("../a.test", "Pool"), "v1") is None


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("pool_v1.json", '{\n"type": }', 2),
        ("pool_v1.json", "[]", None),
        ("crds.yaml", f"a: b\n---\nkind: CustomResourceDefinition\nspec: Pool: {GROUP}\n", 4),
    ],
)
def test_broken_file_is_named_with_its_line(tmp_path, name, content, line):
    found = catalogue(tmp_path, name, content)
    with pytest.raises(FluxdiffError) as raised:
        found.crd(POOL) or found.schema(POOL, "v1")
    assert (raised.value.file, raised.value.line) == (name, line)


def test_what_a_newer_release_may_allow_is_only_a_warning(tmp_path):
    words, few = {"type": "string", "enum": ["Fast"]}, {"type": "array", "maxItems": 1}
    schema = pool_schema(SIZES | {"mode": words, "pace": words, "zones": few})
    obj = pool(maximun=1, colour="red", mode="fast", pace="Steady", zones=[1, 2]) | {"replicas": 1}

    assert verdicts(tmp_path, schema, obj) == {
        **dict.fromkeys(("maximun", "mode", "replicas"), True),
        **dict.fromkeys(("colour", "pace", "zones"), False),
    }


def test_what_converters_write_is_read_as_the_crd_meant_it(tmp_path):
    free = {"properties": SIZES, "additionalProperties": False, "x-kubernetes-preserve-unknown-fields": True}
    fields = {
        "free": free,
        "referred": {"$ref": "#/definitions/a", "required": ["a"]},
        "nullable": {"type": "string", "nullable": True},
        "optional": {"type": ["string", "null"]},
        "typed": {"type": ["string", "null"]},
        "port": {"oneOf": [{"type": "string"}, {"type": "integer"}]},
    }
    obj = pool(free={"a": 1}, referred={"a": 1}, nullable=None, optional=None, typed=1, port=80)

    assert verdicts(tmp_path, pool_schema(fields), obj) == {"typed": True}
