"""A seed's choices, built in git and in the cluster. Each plant has owners of its own, so one run tests them all."""

import json
import random
import shutil
from dataclasses import dataclass, replace

import yaml

from scripts.testbed import flux_records
from scripts.testbed.local_cluster import ApiError
from tests.canary.histories import HISTORIES, Story
from tests.canary.leaks import traces
from tests.canary.plants import Plant, new_secret
from tests.canary.routes import ELSEWHERE, PLUGIN, ROUTES, Encrypted, Route

PLANTS_IN_A_FLEET = 6
QUICK_SEEDS = range(4)
_OWNER_KINDS = ("Kustomization", "HelmRelease")


@dataclass(frozen=True)
class Case:
    route: Route
    history: str
    old: Plant
    new: Plant
    story: Story

    @property
    def old_traces(self):
        return traces(self.old.secret, self.old.text)

    @property
    def new_traces(self):
        return traces(self.new.secret, self.new.text)

    def __str__(self):
        plant = self.old
        what = f"{plant.transform.written or 'the value'} in {plant.place.name}"
        return f"{plant.name}: {self.route.name}, {what}, {self.history}"


def cases_of(seed, namespace):
    """Consecutive seeds go through every pair of a route and a history. The rest is chance."""
    chance = random.Random(seed)
    for number in range(seed * PLANTS_IN_A_FLEET, (seed + 1) * PLANTS_IN_A_FLEET):
        turn, index = divmod(number, len(ROUTES))
        route, tell = ROUTES[index], HISTORIES[(index + turn) % len(HISTORIES)]
        yield _case(f"p{number}", namespace, route, tell, chance)


def chosen_cases(pairs, namespace):
    """For each name of a route and of a history, the case with the route's first transform and first place."""
    routes, histories = {route.name: route for route in ROUTES}, {tell.__name__: tell for tell in HISTORIES}
    for number, (name, history) in enumerate(pairs):
        route = replace(routes[name], transforms=routes[name].transforms[:1], places=routes[name].places[:1])
        yield _case(f"p{number}", namespace, route, histories[history], random.Random(f"{name} {history}"))


def _case(name, namespace, route, tell, chance):
    place = chance.choice(route.places)
    while True:
        old = Plant(name, name, namespace, new_secret(chance), chance.choice(route.transforms), place)
        new = replace(old, secret=new_secret(chance), colour="red")
        if all(place.accepts(plant.text) and len(plant.text) >= 5 for plant in (old, new)):
            return Case(route, tell.__name__, old, new, tell(route, old, new))


class Fleet:
    """`main` has two commits that Flux has applied, and the branch `topic` has the merge."""

    def __init__(self, site, cases):
        self._site, self._cluster = site, site.cluster
        self._stories = [case.story for case in cases]
        self._folders = [f"{case.old.name}{suffix}" for case in cases for suffix in ("", "-child")]
        self._root = site.kustomization("cluster")
        self._prepare_plugin()
        first = self._commit([story.first for story in self._stories])
        for story in self._stories:
            self._deploy(story.first, first, by_hand=story.by_hand)
        second = self._commit([story.second for story in self._stories])
        self._apply_root([story.second for story in self._stories], second)
        for story in self._stories:
            self._delete_owners(story.first, keep=story.second)
            self._deploy(story.second, second, healthy=first if story.unhealthy else second)
        site.git("switch", "--quiet", "--create", "topic")
        self._commit([story.merge for story in self._stories])
        for story in self._stories:
            self._apply_outside(story.merge)
            for owner, objects in story.merge.applied:
                if owner["spec"].get("sourceRef", {}).get("name") == ELSEWHERE and not self._cluster.exists(owner):
                    self._cluster.record_applied(owner, objects, second)
            for owner in story.merge.top if story.specs_ahead else ():
                self._cluster.apply(flux_records.as_applied(owner, self._root), flux_records.FIELD_MANAGER)
        site.git("clone", "--quiet", "--depth=1", site.root.as_uri(), "../shallow")
        site.git("-C", "../shallow", "remote", "set-url", "origin", site.url)

    def remove_owners(self):
        """The cluster outlives the test, and every later run would read them."""
        for kinds in (
            "kustomize.toolkit.fluxcd.io/v1/namespaces/{}/kustomizations",
            "helm.toolkit.fluxcd.io/v2/namespaces/{}/helmreleases",
            "fluxcd.controlplane.io/v1/namespaces/{}/resourcesets",
        ):
            self._cluster.request("DELETE", f"/apis/{kinds.format(self._site.namespace)}")

    def _prepare_plugin(self):
        home, self._store = self._site.folder / "plugins", self._site.folder / "store"
        program = home / "example.test/v1/fetcher/Fetcher"
        program.parent.mkdir(parents=True)
        program.write_text(PLUGIN)
        program.chmod(0o755)
        self._store.mkdir()
        self._site.env |= {"KUSTOMIZE_PLUGIN_HOME": str(home), "STORE": str(self._store)}

    def _commit(self, revisions):
        site = self._site
        for folder in (path for path in site.root.iterdir() if path.name != ".git"):
            shutil.rmtree(folder)
        for folder in self._folders:
            site.write(f"{folder}/.keep", "")
        site.write("cluster/all.yaml", site.source, *(owner for revision in revisions for owner in revision.top))
        for path, content in (entry for revision in revisions for entry in revision.files.items()):
            if isinstance(content, Encrypted):
                site.encrypt(path, content.content, fields=content.key and f"^{content.key}$")
            else:
                site.write(path, content)
        return site.commit()

    def _apply_root(self, revisions, commit):
        owners = [owner for revision in revisions for owner in revision.top]
        self._cluster.record_applied(self._root, [self._site.source, *owners], commit)
        self._cluster.set_status(self._site.source, flux_records.source_status(commit))

    def _apply_outside(self, revision):
        for obj in revision.outside:
            self._cluster.apply(flux_records.normalised(obj))
        for name, obj in revision.store.items():
            (self._store / name).write_text(yaml.safe_dump(obj))

    def _delete_owners(self, revision, keep):
        """No controller runs, so their objects stay behind."""
        for key, owner in _owners(revision).items():
            if key not in _owners(keep):
                self._cluster.delete(owner)

    def _deploy(self, revision, commit, healthy=None, by_hand=False):
        self._apply_outside(revision)
        for owner, objects in revision.applied:
            try:
                self._cluster.record_applied(owner, objects, commit)
            except ApiError as error:
                said = json.loads(str(error).partition(": ")[2])["message"]
                self._fail(owner, f"dry-run failed (Invalid): {said}", lastAttemptedRevision=commit)
            if healthy not in (None, commit):
                self._fail(owner, "health check failed", lastAppliedRevision=healthy)
        for release, values in revision.releases:
            self._install(release, values, by_hand)

    def _install(self, release, values, by_hand):
        site, name = self._site, release["spec"]["releaseName"]
        flags = ["-n", site.namespace, "--kubeconfig", self._cluster.harness_kubeconfig()]
        chart, given = release["spec"]["chart"]["spec"]["chart"], [f"--set={k}={v}" for k, v in values.items()]
        try:
            made = json.loads(site.call("helm", "upgrade", "--install", name, chart, *flags, *given, "-o", "json"))
        except RuntimeError as error:
            self._fail(release, "Helm upgrade failed: " + str(error).rpartition("UPGRADE FAILED: ")[2])
            return
        finally:
            shutil.rmtree(site.home / ".kube", ignore_errors=True)
        labels = {f"helm.toolkit.fluxcd.io/{key}": release["metadata"][key] for key in ("name", "namespace")}
        if not by_hand:
            self._cluster.patch(yaml.safe_load(made["manifest"]), {"metadata": {"labels": labels}}, "helm-controller")

    def _fail(self, owner, message, **status):
        condition = {"type": "Ready", "status": "False", "reason": "Failed", "message": message}
        self._cluster.set_status(
            owner, {"conditions": [condition | {"lastTransitionTime": flux_records.TIMESTAMP}], **status}
        )


def _owners(revision):
    found = (obj for owner, objects in revision.applied for obj in (owner, *objects) if obj["kind"] in _OWNER_KINDS)
    return {(owner["kind"], owner["metadata"]["name"]): owner for owner in found}
