"""Driving the real controllers through one scenario."""

import itertools
import shutil
import time
from contextlib import suppress

from scripts.testbed.local_cluster import ApiError
from tests.conformance.controllers import WAITING, storage

REQUESTED = "reconcile.fluxcd.io/requestedAt"
MANAGER = "harness"
PATIENCE_SECONDS = 120
_KUSTOMIZATIONS = "kustomize.toolkit.fluxcd.io/v1/kustomizations"
_RELEASES = "helm.toolkit.fluxcd.io/v2/helmreleases"
# In the order in which they feed each other, each with the words of the scenarios that may have any.
_RESOURCES = {
    "source.toolkit.fluxcd.io/v1/gitrepositories": [""],
    "source.toolkit.fluxcd.io/v1/ocirepositories": ["ocirepository"],
    "source.toolkit.fluxcd.io/v1/helmrepositories": ["helmrepository"],
    "source.extensions.fluxcd.io/v1beta1/artifactgenerators": ["artifactgenerator"],
    _KUSTOMIZATIONS: [""],
    "fluxcd.controlplane.io/v1/resourcesetinputproviders": ["resourcesetinputprovider"],
    "fluxcd.controlplane.io/v1/resourcesets": ["resourceset"],
    "source.toolkit.fluxcd.io/v1/helmcharts": ["helmrelease"],
    _RELEASES: ["helmrelease"],
}
_OPERATOR = "fluxcd.controlplane.io"
_DISABLED = {f"{_OPERATOR}/reconcile": "disabled"}
_SECONDS_TO_NOTICE = 3
_SECONDS_TO_REQUEUE = 0.8
_MOST_PASSES = 6
_requests = itertools.count(1)


class Reconciler:
    def __init__(self, stage, remote):
        """`remote` is the path of the repository that the git server offers at the stage's URL."""
        self._stage = stage
        self._cluster = stage.cluster
        self._remote = remote
        self._commit = ""
        mentioned = repr(stage.scenario).lower()
        self._resources = [resource for resource, signs in _RESOURCES.items() if any(s in mentioned for s in signs)]
        stage.git("init", "--quiet", "--bare", "--initial-branch=main", "--template=", str(remote))

    def bootstrap(self):
        self._push()
        self._cluster.apply(self._stage.root_source)
        self._catch_up([self._stage.root_source])
        self._cluster.apply(self._stage.root_kustomization)
        self._catch_up([self._stage.root_kustomization])
        self.settle()

    def reconcile_again(self):
        """Reach the state that a cluster has after an interval.

        An older controller queues an object again when it adds its finalizer, and would then undo an edit by hand. It
        also drops a skipped object from the inventory only at its second reconciliation.
        """
        time.sleep(_SECONDS_TO_REQUEUE)
        self._pass([_KUSTOMIZATIONS], everything=True)

    def merge(self):
        """Let the root go first, since we predict each child with its new spec and its new files together.

        A child that finds no artifact waits, where it would otherwise build the old files with the new spec.
        A HelmRelease waits for all the others, or it might be upgraded twice: for its chart, and for its values.
        """
        releases = self._list(_RELEASES) if _RELEASES in self._resources else []
        self._label(releases, "yes")
        self._push()
        # Nothing would make the artifact of a suspended source again.
        kept = [self._stage.root_source, *(obj for obj in self.flux_objects() if obj["spec"].get("suspend"))]
        for program in ("source-controller", "source-watcher"):
            for folder in storage(self._cluster, program).glob(f"*/{self._stage.namespace}/*"):
                # A chart's package must stay, since Flux goes on using it while the version is the same.
                stays = folder.name in [obj["metadata"]["name"] for obj in kept] or folder.match("helmchart/*/*")
                if folder.is_dir() and not stays:
                    shutil.rmtree(folder, ignore_errors=True)
        self._reconcile([self._stage.root_source])
        self._catch_up([self._stage.root_kustomization])
        if releases:
            self._pass([resource for resource in self._resources if resource != _RELEASES])
            self._label(releases, None)
        self.settle()

    def settle(self, *, everything=False):
        """Until a pass leaves every status as it found it. With `everything`, even what is up to date is reconciled."""
        previous = None
        for _ in range(_MOST_PASSES):
            state = self._pass(self._resources, everything)
            if state == previous:
                return
            previous = state
        raise TimeoutError(f"Flux does not settle: {self.not_ready()}")

    def flux_objects(self):
        return [obj for resource in self._resources for obj in self._list(resource)]

    def not_ready(self):
        """{"Kind/name": the controller's message} of the Flux objects that fail."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        # A HelmRelease that keeps failing is Unknown during each new attempt.
        while any(map(_is_trying, objects := self.flux_objects())) and time.monotonic() < deadline:
            time.sleep(0.2)
        return {
            f"{obj['kind']}/{obj['metadata']['name']}": _ready(obj).get("message", "")
            for obj in objects
            if _ready(obj).get("status") == "False"
        }

    def withdraw(self):
        """Take the Flux objects away without a prune, so that later runs need not read them."""
        for obj in reversed(self.flux_objects()):
            with suppress(ApiError):
                self._cluster.patch(obj, _suspension(obj))
                self._cluster.delete(obj)

    def _pass(self, resources, everything=False):
        state = []
        for resource in resources:
            if objects := self._list(resource):
                self._reconcile(objects) if everything else self._catch_up(objects)
                state += map(_state, self._list(resource))
        return state

    def _label(self, releases, value):
        for release in releases:
            self._cluster.patch(release, {"metadata": {"labels": {WAITING: value}}}, MANAGER)

    def _push(self):
        self._stage.git("push", "--quiet", "--force", str(self._remote), "HEAD:main")
        self._commit = self._stage.git("rev-parse", "HEAD")

    def _list(self, resource):
        group_version, _, plural = resource.rpartition("/")
        return self._cluster.request("GET", f"/apis/{group_version}/namespaces/{self._stage.namespace}/{plural}")[
            "items"
        ]

    def _catch_up(self, objects):
        """A Kustomization notices a new commit by itself, and asking it as well would only make it work twice."""
        deadline = time.monotonic() + _SECONDS_TO_NOTICE
        behind = []
        for obj in objects:
            while (live := self._cluster.find(obj)) and not self._is_current(live):
                expected = obj["kind"] == "Kustomization" or "status" not in live
                failed = _ready(live).get("status") == "False" and _ready(live)["reason"] != "ArtifactFailed"
                if failed or not expected or (time.monotonic() > deadline and _ready(live).get("status") != "Unknown"):
                    behind.append(obj)
                    break
                _pause(deadline - _SECONDS_TO_NOTICE)
        self._reconcile(behind)

    def _is_current(self, obj):
        """Never true of a kind whose revision is no commit, such as a ResourceSet, so each pass asks those again."""
        status = obj.get("status", {})
        revision = status.get("lastAppliedRevision") or status.get("artifact", {}).get("revision", "")
        ready = (
            _ready(obj).get("status") == "True" and status.get("observedGeneration") == obj["metadata"]["generation"]
        )
        return ready and revision.endswith(self._commit) and "deletionTimestamp" not in obj["metadata"]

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
                _pause(deadline - PATIENCE_SECONDS)


def _pause(since):
    """On a busy machine, asking often would only take time from the controllers."""
    time.sleep(min(0.2 + (time.monotonic() - since) / 5, 2))


def _ready(obj):
    return next((entry for entry in obj.get("status", {}).get("conditions", []) if entry["type"] == "Ready"), {})


def _is_trying(obj):
    return obj["kind"] == "HelmRelease" and _ready(obj).get("status") == "Unknown" and not obj["spec"].get("suspend")


def _suspension(obj):
    if obj["apiVersion"].startswith(_OPERATOR):
        return {"metadata": {"annotations": _DISABLED}}
    return {"spec": {"suspend": True}} if obj["kind"] != "ArtifactGenerator" else {}


def _has_answered(obj, token):
    disabled = _DISABLED.items() <= obj["metadata"].get("annotations", {}).items()
    if disabled or obj["spec"].get("suspend") or obj["spec"].get("type") == "oci":
        return "deletionTimestamp" not in obj["metadata"]
    status = _ready(obj).get("status")
    if "deletionTimestamp" in obj["metadata"]:
        return status == "False" and _ready(obj)["reason"] == "PruneFailed"
    return obj.get("status", {}).get("lastHandledReconcileAt") == token and status in ("True", "False")


def _state(obj):
    status = obj.get("status", {})
    revisions = [status.get(f"last{verb}Revision") for verb in ("Applied", "Exported")]
    revisions.append(status.get("artifact", {}).get("digest"))
    applied = (
        sorted(entry["id"] for entry in status["inventory"]["entries"])
        if "entries" in status.get("inventory", ())
        else []
    )
    history = [entry.get("digest") for entry in status.get("history", [])[:1]]
    if obj["kind"] == "HelmRelease":
        # With preserveValues, or while it fails, a release is tried again without end, to the same effect.
        history = [status.get("lastAttemptedRevision"), status.get("lastAttemptedConfigDigest")]
    ready = _ready(obj).get("status") == "True"
    return obj["metadata"]["uid"], obj["metadata"]["generation"], ready, revisions, applied, history
