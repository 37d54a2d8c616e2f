"""What a cluster holds of one scenario. It is listed by kind, so as not to rest on what anyone reports."""

import json
import re
import time

from scripts.testbed.local_cluster import ApiError
from tests.conformance.reconciling import PATIENCE_SECONDS, REQUESTED
from tests.conformance.scenario import NS

_ALWAYS = [("v1", "ConfigMap"), ("v1", "Secret"), ("kustomize.toolkit.fluxcd.io/v1", "Kustomization")]
# In an object, or in the text of a file or template.
_TYPE = re.compile(r"""apiVersion'?: ['"]?([\w./-]+)['"]?(?:, '|\\n\s*)kind'?: ['"]?(\w+)""")
_NAMESPACE = re.compile(rf"[nN]amespace'?: '?({NS}[\w-]*)")
_BOOKKEEPING = (REQUESTED, "deprecated.daemonset.template.generation")


def identity(obj):
    """Of an object, or of an entry in a report."""
    metadata = obj.get("metadata", obj)
    return obj["apiVersion"].rpartition("/")[0], obj["kind"], metadata.get("namespace", ""), metadata["name"]


def label(key):
    return f"{key[1]}/{key[3]}"


def view(obj):
    """What Flux compares: labels, annotations, and everything outside `metadata` and `status`."""
    metadata = {field: obj["metadata"].get(field) for field in ("name", "namespace", "labels")}
    annotations = obj["metadata"].get("annotations", {})
    metadata["annotations"] = {key: value for key, value in annotations.items() if key not in _BOOKKEEPING}
    content = {field: value for field, value in obj.items() if field != "status"}
    return json.loads(json.dumps(content | {"metadata": {field: value for field, value in metadata.items() if value}}))


def observe(stage):
    """{identity: object}, once nothing is on its way out. A kind is read at the version that commit B uses."""
    scenario = stage.scenario
    text = repr((scenario.files, scenario.first, scenario.after))
    mentioned, namespaces = _TYPE.findall(text), stage.placed(sorted({NS, *_NAMESPACE.findall(text)}))
    mentioned += [("v1", "Namespace")] * ("createNamespace" in text)
    versions = {(version.rpartition("/")[0], kind): version for version, kind in stage.placed(_ALWAYS + mentioned)}
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        found = [obj for (_, kind), version in versions.items() for obj in _list(stage, version, kind, namespaces)]
        leaving = [obj for obj in found if "deletionTimestamp" in obj["metadata"] and "fluxcd" not in obj["apiVersion"]]
        if not leaving:
            return {identity(obj): obj for obj in found if obj.get("type") != "helm.sh/release.v1"}
        if time.monotonic() > deadline:
            raise TimeoutError(f"{label(identity(leaving[0]))} is never deleted")
        time.sleep(0.3)


def _list(stage, version, kind, namespaces):
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    try:
        resources = stage.cluster.request("GET", root)["resources"]
        paths = [
            f"{root}{scope}/{entry['name']}"
            for entry in resources
            if entry["kind"] == kind and "/" not in entry["name"]
            for scope in ([f"/namespaces/{name}" for name in namespaces] if entry["namespaced"] else [""])
        ]
        items = [item for path in paths for item in stage.cluster.request("GET", path)["items"]]
    except ApiError as error:
        if error.status != 404:
            raise
        return []
    objects = ({"apiVersion": version, "kind": kind, **item} for item in items)
    return [obj for obj in objects if stage.namespace in (obj["metadata"].get("namespace") or obj["metadata"]["name"])]
