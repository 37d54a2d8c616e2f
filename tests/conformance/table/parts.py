"""What scenarios of several subjects are made of."""

from scripts.testbed.manifests import config_map, manifest, service_account
from tests.conformance.scenario import NS, ByHand

RBAC = "rbac.authorization.k8s.io"
KEEP = {"apps/.keep": ""}


def conf(name="conf", colour="blue", **rest):
    return config_map(name, NS, {"colour": colour}, **rest)


def role(name, *resources, verbs=("get", "list", "create", "update", "patch", "delete"), kind="Role"):
    rules = [{"apiGroups": ["", RBAC], "resources": list(resources), "verbs": list(verbs)}]
    return manifest(f"{RBAC}/v1", kind, name, NS if kind == "Role" else None, rules=rules)


def binding(name, account, kind="Role"):
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": NS}]
    reference = {"apiGroup": RBAC, "kind": kind, "name": name}
    return manifest(f"{RBAC}/v1", "RoleBinding", name, NS, roleRef=reference, subjects=subjects)


def tenant(*resources, **rights):
    """The service account `tenant`, which may neither bind nor escalate."""
    objects = (service_account("tenant", NS), role("tenant", *resources, **rights), binding("tenant", "tenant"))
    return tuple(ByHand("apply", obj, "installer") for obj in objects)


def changed(obj, **spec):
    return obj | {"spec": obj["spec"] | spec}


def stub(obj, **fields):
    """Enough of `obj` to patch it."""
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace") if key in obj["metadata"]}
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        **fields,
        "metadata": metadata | fields.get("metadata", {}),
    }
