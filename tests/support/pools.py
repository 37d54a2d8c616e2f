"""A small custom kind, for the tests of where its schema comes from."""

from scripts.testbed.manifests import custom_resource_definition, manifest

GROUP = "pools.example.test"
SIZES = {"min": {"type": "integer"}, "maximum": {"type": "integer"}}


def pool_schema(properties=SIZES, **keywords):
    return {"type": "object", "properties": {"spec": {"type": "object", "properties": properties, **keywords}}}


def pool_crd(properties=SIZES, *, group=GROUP, **keywords):
    crd = custom_resource_definition("Pool", group)
    crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": pool_schema(properties, **keywords)}
    return crd


def pool(namespace="flux-system", *, name="main", group=GROUP, **spec):
    return manifest(f"{group}/v1", "Pool", name, namespace, spec=spec)
