"""For every built-in kind that the server serves, we send what the real flux sends.

The objects are made from the server's OpenAPI, so they owe nothing to our own table of Go types.
"""

import json
from typing import NamedTuple

import pytest

from kubectl_fluxdiff.compare.normalise import normalise, without_undeclared
from kubectl_fluxdiff.model.builtin_kinds import is_cluster_scoped
from kubectl_fluxdiff.model.objects import CRD, ObjectId, owner_labels
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.support.documents import dotted
from scripts.testbed import manifests
from tests.support.proxy import FaultProxy, answer

# What Kubernetes 1.34 serves by default, without CustomResourceDefinition. Each version of a kind counts.
COVERED_KINDS = 57
SHAPES = ("minimal", "hollow", "empty", "zero", "null", "filled")
ZEROS = {"string": "", "integer": 0, "boolean": False}
# Where Go respells a type, its sample is not in the canonical spelling.
SAMPLES = {
    "string": "text",
    "integer": 7,
    "boolean": True,
    "byte": "dGV4\ndA==",
    "IntOrString": "http",
    "Quantity": "0.5",
    "Time": "2026-01-02T03:04:05.6+02:00",
    "MicroTime": "2026-01-02T03:04:05.000006+02:00",
    "RawExtension": {"anything": ""},
    "FieldsV1": {"f:spec": {}},
}
NAMED_ZEROS = {"IntOrString": 0, "Quantity": 0, "Time": None, "MicroTime": None, "RawExtension": {}, "FieldsV1": {}}


class Served(NamedTuple):
    api_version: str
    kind: str
    namespaced: bool
    schema: dict
    schemas: dict


@pytest.fixture(scope="module")
def served(cluster):
    """The kinds that can be applied, apart from those of CRDs."""
    definitions = cluster.request("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")["items"]
    custom = {definition["spec"]["group"] for definition in definitions}
    groups = [group for group in cluster.request("GET", "/apis")["groups"] if group["name"] not in custom]
    kinds = []
    for api_version in ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]:
        root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
        document = cluster.request("GET", f"/openapi/v3{root}")
        schemas = document["components"]["schemas"]
        for resource in cluster.request("GET", root)["resources"]:
            if "patch" in resource["verbs"] and "/" not in resource["name"]:
                group, _, version = api_version.rpartition("/")
                gvk = {"group": group, "version": version, "kind": resource["kind"]}
                (schema,) = (s for s in schemas.values() if gvk in s.get("x-kubernetes-group-version-kind", ()))
                kinds.append(Served(api_version, resource["kind"], resource["namespaced"], schema, schemas))
    return kinds


def sample(schema, shape, schemas):
    """A value for `schema`.

    A `hollow` one has every struct and no scalar. An `empty` one has empty lists and maps. In the other shapes each
    list and map has one item, and every scalar is `zero`, `null` or `filled`.
    """
    if reference := schema.get("allOf", [schema])[0].get("$ref"):
        name = reference.rpartition("/")[2]
        if (short := name.rpartition(".")[2]) in NAMED_ZEROS:
            return {"filled": SAMPLES[short], "null": None}.get(shape, NAMED_ZEROS[short])
        return sample(schemas[name], shape, schemas)
    if "properties" in schema:
        fields = {key: sample(child, shape, schemas) for key, child in schema["properties"].items()}
        return {key: value for key, value in fields.items() if shape != "hollow" or isinstance(value, dict | list)}
    if schema.get("type") == "array":
        return [] if shape == "empty" else [sample(schema["items"], shape, schemas)]
    if schema.get("type", "object") == "object":
        item = schema.get("additionalProperties")
        return {"key": sample(item, shape, schemas)} if item and shape != "empty" else {}
    if shape == "filled":
        return SAMPLES.get(schema.get("format"), SAMPLES[schema["type"]])
    return None if shape == "null" else ZEROS[schema["type"]]


def build(kind, shape, namespace):
    body = {} if shape == "minimal" else sample(kind.schema, shape, kind.schemas)
    # kustomize reads the object's own metadata, so only nested metadata, as in a pod template, takes every shape.
    metadata = {"name": f"{shape}-{kind.api_version.rpartition('/')[2]}"}
    metadata |= {"namespace": namespace} if kind.namespaced else {}
    return body | {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}


def sent_by_flux(site, objects):
    """The body of each dry-run of `flux diff`. Most objects are invalid, so the proxy refuses them all itself."""
    # kustomize rejects incomplete references in the kinds that it knows, so a variable gives the kind after the build.
    site.applied(by=site.kustomization(postBuild={"substitute": {obj["kind"]: obj["kind"] for obj in objects}}))
    documents = (json.dumps(obj | {"kind": f"${{{obj['kind']}}}"}) for obj in objects)
    site.write("apps/all.yaml", "\n---\n".join(documents))
    with FaultProxy(site.cluster) as proxy:
        proxy.on("PATCH", "", answer(400))
        kubeconfig = proxy.kubeconfig(site.folder / "proxied", like=site.kubeconfig)
        flags = ["--path=apps", "--progress-bar=false", "--kube-api-qps=1000", f"--kubeconfig={kubeconfig}"]
        site.program = ["flux"]
        result = site.run("diff", "kustomization", "apps", f"--namespace={site.namespace}", *flags)
    bodies = {ObjectId.of(body): body for body in (json.loads(seen.body) for seen in proxy.seen("PATCH"))}
    assert bodies.keys() == set(map(ObjectId.of, objects)), result.stderr[-2000:]
    for body in bodies.values():
        # The server ignores this field in an apply, so we leave it out.
        body["metadata"].pop("creationTimestamp", None)
    return bodies


def sent_by_us(site, obj):
    labels = owner_labels(ObjectId.of(site.kustomization()))
    rendered = RenderedObject(obj | {"metadata": obj["metadata"] | {"labels": labels}})
    return normalise(without_undeclared(rendered)[0].content)


def differences(theirs, ours, path=()):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs.keys() | ours.keys():
            yield from differences(theirs.get(key, "<absent>"), ours.get(key, "<absent>"), (*path, key))
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(*pair, (*path, index))
    elif json.dumps(theirs) != json.dumps(ours):
        yield dotted(path), theirs, ours


def disagreements(site, objects):
    """Each place where flux and we send different values, as (kind, field, flux's value, ours) in JSON."""
    bodies = sent_by_flux(site, objects)
    return {
        (obj["kind"], field, json.dumps(theirs), json.dumps(ours))
        for obj in objects
        for field, theirs, ours in differences(bodies[ObjectId.of(obj)], sent_by_us(site, obj))
    }


def test_every_kind_is_sent_as_flux_sends_it(site, served):
    # The flux program links Helm, which adds the Go type of CRDs to client-go's scheme. The controller does not.
    kinds = [kind for kind in served if kind.kind != CRD.name]
    objects = [build(kind, shape, site.namespace) for kind in kinds for shape in SHAPES]
    assert sorted(disagreements(site, objects)) == []
    assert len(kinds) == COVERED_KINDS


def test_odd_values_are_sent_as_flux_sends_them(site):
    numbers = ["0", "1", "+1", "-1", "01", "8", "1.", ".5", "1.5", "1.500", "0.1234567891", "1000", "1024", "1536"]
    numbers += ["12345678901", "9" * 19, "1." + "0" * 20]
    suffixes = ["", "n", "m", "k", "G", "E", "Ki", "Mi", "Ei", "e0", "e3", "E4", "e-2", "e-12", "e+21"]
    quantities = [number + suffix for number in numbers for suffix in suffixes] + [2, 0.1, 1e-7, 1e21, " 1 ", "Mi"]
    specs = [("ResourceQuota", {"hard": {f"q{index}": quantity for index, quantity in enumerate(quantities)}})]
    specs += [("ResourceQuota", {"hard": {"a": "0.5", "b": bad}}) for bad in ("", "1K", "1 Gi", "1e", True, [])]
    ports = [80.0, 2**32 + 80, 80.5, "80", True]
    specs += [("Service", {"ports": [{"port": 1, key: port}]}) for key in ("port", "targetPort") for port in ports]
    specs += [("Service", {"ports": odd, "typo": 1}) for odd in ([None], {}, "")]
    bodies = [(kind, {"spec": spec}) for kind, spec in specs]
    values = ["", None, "QR==", "QQ", "QQ==QQ==", "not base64", [1, 2], 5]
    bodies += [("ConfigMap", {"binaryData": {"a": value}, "data": {"b": None}}) for value in values]
    times = ["2026-01-02", "2026-13-02T03:04:05Z", "0001-01-01T00:00:00Z", "2026-01-02T03:04:05.123456789Z", ""]
    bodies += [("Event", {key: time}) for key in ("eventTime", "lastTimestamp") for time in times]
    objects = [
        manifests.manifest("v1", kind, f"odd{i}", site.namespace) | body for i, (kind, body) in enumerate(bodies)
    ]
    assert sorted(disagreements(site, objects)) == []


def test_every_kind_has_the_scope_that_the_server_gives_it(served):
    kinds = {ObjectId.of({"apiVersion": kind.api_version, "kind": kind.kind}).type: kind.namespaced for kind in served}
    assert {kind: not is_cluster_scoped(kind) for kind in kinds} == kinds
