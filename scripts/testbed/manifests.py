"""Builders for small manifests, shared by the tests and the benchmark.

Each takes the name, then the namespace. Other keywords are those of `manifest`.
"""

import base64
from collections.abc import Mapping
from typing import Any

from scripts.testbed.flux_records import Object

Strings = Mapping[str, str]


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None = None,
    *,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    **top_level: Any,
) -> Object:
    metadata: Object = {"name": name}
    if namespace:
        metadata["namespace"] = namespace
    if labels:
        metadata["labels"] = dict(labels)
    if annotations:
        metadata["annotations"] = dict(annotations)
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **top_level}


def encoded(text: str) -> str:
    """`text` in base64, as a Secret's `data` holds it."""
    return base64.b64encode(text.encode()).decode()


def namespace(name: str, **rest: Any) -> Object:
    return manifest("v1", "Namespace", name, **rest)


def service_account(name: str, namespace: str | None = None, **rest: Any) -> Object:
    return manifest("v1", "ServiceAccount", name, namespace, **rest)


def config_map(name: str, namespace: str | None = None, data: Strings | None = None, **rest: Any) -> Object:
    return manifest("v1", "ConfigMap", name, namespace, data={"colour": "blue"} if data is None else dict(data), **rest)


def secret(
    name: str,
    namespace: str | None = None,
    string_data: Strings | None = None,
    *,
    data: Strings | None = None,
    **rest: Any,
) -> Object:
    """Both `string_data` and `data` take plain text."""
    obj = manifest("v1", "Secret", name, namespace, **rest)
    if data is not None:
        obj["data"] = {key: encoded(text) for key, text in data.items()}
    if string_data is not None:
        obj["stringData"] = dict(string_data)
    return obj


def deployment(
    name: str,
    namespace: str | None = None,
    *,
    image: str = "example.test/app:1",
    replicas: int | None = 1,
    env: Strings | None = None,
    **rest: Any,
) -> Object:
    """Pods labelled `app: NAME`, with one container called `app`."""
    container: Object = {"name": "app", "image": image, "ports": [{"containerPort": 8080}]}
    if env:
        container["env"] = [{"name": key, "value": value} for key, value in env.items()]
    spec: Object = {} if replicas is None else {"replicas": replicas}
    spec["selector"] = {"matchLabels": {"app": name}}
    spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    return manifest("apps/v1", "Deployment", name, namespace, spec=spec, **rest)


def service(name: str, namespace: str | None = None, **rest: Any) -> Object:
    spec = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 8080}]}
    return manifest("v1", "Service", name, namespace, spec=spec, **rest)


def ingress(name: str, namespace: str | None = None, *, host: str = "app.example.test", **rest: Any) -> Object:
    route = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}}
    spec = {"rules": [{"host": host, "http": {"paths": [route]}}]}
    return manifest("networking.k8s.io/v1", "Ingress", name, namespace, spec=spec, **rest)


def custom_resource_definition(kind: str, group: str, *, scope: str = "Namespaced") -> Object:
    """Defines `GROUP/v1` objects that may hold any field."""
    plural = f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": anything}}
    spec = {"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [version]}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def git_repository(name: str, namespace: str, url: str, **spec: Any) -> Object:
    spec = {"interval": "1m", "url": url, "ref": {"branch": "main"}, **spec}
    return manifest("source.toolkit.fluxcd.io/v1", "GitRepository", name, namespace, spec=spec)


def flux_kustomization(name: str, namespace: str, source: str, **spec: Any) -> Object:
    """Applies and prunes `./NAME` of the GitRepository `source`, unless `spec` says otherwise."""
    source_ref = {"kind": "GitRepository", "name": source}
    spec = {"interval": "10m", "path": f"./{name}", "prune": True, "sourceRef": source_ref, **spec}
    return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, namespace, spec=spec)


def resource_set(name: str, namespace: str, **spec: Any) -> Object:
    return manifest("fluxcd.controlplane.io/v1", "ResourceSet", name, namespace, spec=spec)


def input_provider(name: str, namespace: str, type: str = "Static", **spec: Any) -> Object:
    return manifest(
        "fluxcd.controlplane.io/v1", "ResourceSetInputProvider", name, namespace, spec={"type": type, **spec}
    )


def volume_claim(name: str, namespace: str | None = None, **rest: Any) -> Object:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, namespace, spec=spec, **rest)


def overlay(*resources: str, **fields: Any) -> Object:
    """The content of a kustomization.yaml."""
    header = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    return {**header, "resources": list(resources), **fields}


def controller(name: str, version: str, *flags: str) -> Object:
    """What tells a Flux controller's version and flags: its Deployment."""
    obj = deployment(name, "flux-system", image=f"ghcr.io/fluxcd/{name}:v{version}")
    obj["spec"]["template"]["spec"]["containers"][0]["args"] = list(flags)
    return obj
