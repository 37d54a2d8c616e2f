"""Driving the real controllers through one scenario."""

import itertools
import shutil
import time
from contextlib import suppress

from scripts.local_cluster import ApiError
from tests.conformance.controllers import storage

REQUESTED = "reconcile.fluxcd.io/requestedAt"
MANAGER = "harness"
PATIENCE_SECONDS = 120
# In the order in which they feed each other.
_SOURCES = (
    "source.toolkit.fluxcd.io/v1/gitrepositories",
    "source.toolkit.fluxcd.io/v1/ocirepositories",
    "source.toolkit.fluxcd.io/v1/helmrepositories",
    "source.extensions.fluxcd.io/v1beta1/artifactgenerators",
    "source.toolkit.fluxcd.io/v1/helmcharts",
)
_APPLIERS = ("kustomize.toolkit.fluxcd.io/v1/kustomizations", "helm.toolkit.fluxcd.io/v2/helmreleases")
_MOST_PASSES = 6
_requests = itertools.count(1)


class Reconciler:
    def __init__(self, stage, remote):
        """`remote` is the path of the repository that the git server offers at the stage's URL."""
        self._stage = stage
        self._cluster = stage.cluster
        self._remote = remote
        stage.git("init", "--quiet", "--bare", "--initial-branch=main", "--template=", str(remote))

    def bootstrap(self):
        self._push()
        self._cluster.apply(self._stage.root_source)
        self._reconcile([self._stage.root_source])
        self._cluster.apply(self._stage.root_kustomization)
        self._reconcile([self._stage.root_kustomization])
        self.settle()

    def merge(self):
        """Let the root go first, since we predict each child with its new spec and its new files together.

        A child that finds no artifact waits, where it would otherwise build the old files with the new spec.
        """
        self._push()
        for program in ("source-controller", "source-watcher"):
            for folder in storage(self._cluster, program).glob(f"*/{self._stage.namespace}/*"):
                if folder.is_dir() and folder.name != self._stage.root_source["metadata"]["name"]:
                    shutil.rmtree(folder, ignore_errors=True)
        self._reconcile([self._stage.root_source])
        self._reconcile([self._stage.root_kustomization])
        self.settle()

    def settle(self):
        """Reconcile everything until a pass leaves every status as it found it."""
        previous = None
        for _ in range(_MOST_PASSES):
            for resource in (*_SOURCES, *_APPLIERS):
                self._reconcile(self._list(resource))
            state = [_state(obj) for obj in self.flux_objects()]
            if state == previous:
                return
            previous = state
        raise TimeoutError(f"Flux does not settle: {self.not_ready()}")

    def flux_objects(self):
        return [obj for resource in (*_SOURCES, *_APPLIERS) for obj in self._list(resource)]

    def not_ready(self):
        """{"Kind/name": the controller's message} of the Flux objects that fail."""
        return {
            f"{obj['kind']}/{obj['metadata']['name']}": _ready(obj).get("message", "")
            for obj in self.flux_objects()
            if _ready(obj).get("status") == "False"
        }

    def withdraw(self):
        """Take the Flux objects away without a prune, so that later runs need not read them."""
        for obj in reversed(self.flux_objects()):
            with suppress(ApiError):
                self._cluster.patch(obj, {"spec": {"suspend": True}} if obj["kind"] != "ArtifactGenerator" else {})
                self._cluster.delete(obj)

    def _push(self):
        self._stage.git("push", "--quiet", "--force", str(self._remote), "HEAD:main")

    def _list(self, resource):
        group_version, _, plural = resource.rpartition("/")
        return self._cluster.request("GET", f"/apis/{group_version}/namespaces/{self._stage.namespace}/{plural}")[
            "items"
        ]

    def _reconcile(self, objects):
        token = str(next(_requests))
        for obj in objects:
            with suppress(ApiError):
                self._cluster.patch(obj, {"metadata": {"annotations": {REQUESTED: token}}}, MANAGER)
        deadline = time.monotonic() + PATIENCE_SECONDS
        for obj in objects:
            while (live := self._cluster.find(obj)) and not _has_answered(live, token):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{obj['kind']}/{obj['metadata']['name']} stays at {live.get('status')}")
                time.sleep(0.1)


def _ready(obj):
    return next((entry for entry in obj.get("status", {}).get("conditions", []) if entry["type"] == "Ready"), {})


def _has_answered(obj, token):
    if obj["spec"].get("suspend") or obj["spec"].get("type") == "oci":
        return "deletionTimestamp" not in obj["metadata"]
    status = _ready(obj).get("status")
    if "deletionTimestamp" in obj["metadata"]:
        return status == "False" and _ready(obj)["reason"] == "PruneFailed"
    return obj.get("status", {}).get("lastHandledReconcileAt") == token and status in ("True", "False")


def _state(obj):
    status = obj.get("status", {})
    revisions = status.get("lastAppliedRevision"), status.get("artifact", {}).get("digest")
    applied = (
        sorted(entry["id"] for entry in status["inventory"]["entries"])
        if "entries" in status.get("inventory", ())
        else []
    )
    history = [entry.get("digest") for entry in status.get("history", [])[:1]]
    return obj["metadata"]["uid"], obj["metadata"]["generation"], _ready(obj).get("status"), revisions, applied, history
