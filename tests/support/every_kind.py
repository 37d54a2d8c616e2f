"""Objects of every built-in kind, small edits of them, and the real API server's verdict on each."""

import base64
import json
from functools import cache
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubectl_fluxdiff.compare.normalise import normalise, without_undeclared
from kubectl_fluxdiff.model.builtin_kinds import is_cluster_scoped
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.support.documents import clone, dig
from scripts.testbed.local_cluster import ApiError

ABSENT = "<absent>"
MANAGER = "kustomize-controller"
SAMPLES = yaml.load(Path(__file__).with_suffix(".yaml").read_text(), yaml.CSafeLoader)
IDS = [f"{sample['kind']}-{index}" for index, sample in enumerate(SAMPLES)]


def sample(index, namespace):
    text = json.dumps(SAMPLES[index]).replace("NAMESPACE", namespace).replace("SIGNING_REQUEST", _signing_request())
    obj = {"metadata": {"name": f"{namespace}-{index}"}} | json.loads(text)
    if not is_cluster_scoped(ObjectId.of(obj).type):
        obj["metadata"]["namespace"] = namespace
    return obj


@cache
def _signing_request():
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "example.test")])
    request = x509.CertificateSigningRequestBuilder(subject).sign(
        ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()
    )
    return base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode()


def as_flux_sends(obj):
    return normalise(without_undeclared(RenderedObject(obj))[0].content)


def server_refusal(cluster, obj, *, by_helm=False):
    """What the server says against a dry-run of `obj`, or None."""
    try:
        cluster.apply(obj if by_helm else as_flux_sends(obj), MANAGER, dry_run=True)
    except ApiError as error:
        return str(error)
    return None


def places(value, path=()):
    """Every field and item below `value`, with its path."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in children:
        yield (*path, step), child
        yield from places(child, (*path, step))


def body_places(obj):
    return [(path, value) for path, value in places(obj) if path[0] not in ("apiVersion", "kind", "metadata", "status")]


def edited(obj, path, value):
    result = clone(obj)
    parent = dig(result, *path[:-1])
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = clone(value)
    return result
