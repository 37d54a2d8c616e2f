"""Sparing kustomize its built-in OpenAPI schema, whose parsing takes five times as long as a small build.

Kustomize asks the schema one thing: how a strategic merge patch treats a list inside a built-in kind. (It knows which
kinds are cluster-scoped from a separate table, which a custom schema leaves in force.) So it is given a tiny schema
that claims every built-in kind and has an invalid answer to that question. A build that succeeds never asked, and is
therefore the plain build. One that asks fails, and runs again with the real schema.
"""

import json
import posixpath
import re
from functools import cache

from kubectl_fluxdiff.kustomize.shortcuts.job import Job
from kubectl_fluxdiff.model.builtin_kinds import builtin_kinds, builtin_versions
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.support.documents import leaves

_FILE = ".fluxdiff-schema.json"
# Kustomize's schema has these too, although client-go's scheme does not.
_OTHER_KINDS = (
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("apiregistration.k8s.io/v1beta1", "APIService"),
    ("autoscaling/v2beta1", "HorizontalPodAutoscaler"),
    ("autoscaling/v2beta2", "HorizontalPodAutoscaler"),
    ("policy/v1beta1", "PodSecurityPolicy"),
)
# A comment in JSON can give any field one of the schema's definitions.
_SCHEMA_COMMENT = re.compile(rb'#[ \t]*\{[^\n#]*(?:"\$ref"|\\u)')


def without_built_in_schema(job: Job) -> Job | None:
    """Give the job the tiny schema. Return None if it needs the real one, or names a schema of its own."""
    path = posixpath.join(job.folder, _FILE)
    if path in job.files or any("openapi" in document for document in job.kustomizations.values()):
        return None
    if any(map(_SCHEMA_COMMENT.search, job.files.values())) or _will_ask(job):
        return None
    return job.amended({job.by_folder[job.folder]: job.top | {"openapi": {"path": _FILE}}}, {path: _tiny_schema()})


def _will_ask(job: Job) -> bool:
    """Whether a patch plainly merges a list of a built-in kind, so that the attempt would be wasted."""
    patches = (patch for path in job.kustomizations for patch in job.patches_of(path) if isinstance(patch, dict))
    return any(
        builtin_versions(ObjectId.of(patch).type)
        and any(isinstance(key, int) for path, _ in leaves(patch) for key in path)
        for patch in patches
    )


@cache
def _tiny_schema() -> bytes:
    kinds = [(entry.api_version, kind.name) for kind, entries in builtin_kinds().items() for entry in entries]
    definition = {
        "x-kubernetes-group-version-kind": [
            {"group": api_version.rpartition("/")[0], "version": api_version.rpartition("/")[2], "kind": kind}
            for api_version, kind in (*kinds, *_OTHER_KINDS)
        ],
        # Every field, at any depth, has this definition again.
        "additionalProperties": {"$ref": "#/definitions/builtin"},
        # Kustomize reads this only at a list, and stops unless it is text.
        "x-kubernetes-patch-strategy": 0,
    }
    return json.dumps({"definitions": {"builtin": definition}}).encode()
