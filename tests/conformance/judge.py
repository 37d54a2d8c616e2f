"""Where a prediction and what the controllers did disagree. Each function yields one sentence for each place."""

import json
import re

from scripts.testbed import flux_records
from scripts.testbed.local_cluster import ApiError
from tests.conformance import release_judge
from tests.conformance.observing import identity, label, view
from tests.conformance.scenario import CANARY, K

HIDDEN = "***"
_CHANGES = ("created", "configured", "replaced", "moved", "deleted")
_OUTCOMES = {
    "unchanged": {"unchanged"},
    "skipped": {"unchanged"},
    "failed": {"unchanged"},
    "created": {"created"},
    "configured": {"configured"},
    "replaced": {"replaced"},
    "moved": {"configured"},
    "deleted": {"deleted"},
}
# With no server to ask, nothing shows that a field is immutable, or that a new value is only the default spelled out.
_OUTCOMES_OFFLINE = _OUTCOMES | {
    "configured": {"configured", "replaced", "unchanged"},
    "moved": {"configured", "replaced"},
}
_HASHED = re.compile(r"-[2456789bcdfghkmt]{10}$")


class Events:
    """What happened between two observations."""

    def __init__(self, before, after, not_ready):
        self.before = before
        self.after = after
        self.not_ready = not_ready

    def of(self, key):
        old, new = self.before.get(key), self.after.get(key)
        if old is None or new is None:
            return "unchanged" if old is new else "deleted" if old else "created"
        # Helm deletes a hook before each run.
        if old["metadata"]["uid"] != new["metadata"]["uid"] and not release_judge.is_hook(new):
            return "replaced"
        if "deletionTimestamp" in new["metadata"]:
            return "deleted"
        return "unchanged" if view(old) == view(new) else "configured"

    def took_over(self, key):
        """Whether Flux took fields from kubectl, which it reports as a change even if their values stay."""
        old, new = ({entry["manager"] for entry in _managers(side.get(key))} for side in (self.before, self.after))
        return any(manager.startswith("kubectl") for manager in old - new)

    def keys_with(self, result):
        """All but the objects of a Kustomization of which the output says that it is not predicted."""
        sections = result.report["kustomizations"]
        doubted = [own for own in sections if any("old spec" in entry["message"] for entry in own["objects"])]
        names = {own["name"] for own in doubted}
        left_out = {identity(entry) for own in doubted for entry in own["objects"]}
        for side in (self.before, self.after):
            left_out |= {key for key, obj in side.items() if obj["metadata"].get("labels", {}).get(K + "name") in names}
        return sorted((self.before.keys() | self.after.keys() | entries(result).keys()) - left_out)


def entries(result):
    return {identity(entry): entry for section in result.report["kustomizations"] for entry in section["objects"]}


def moves(result):
    return {key for key, entry in entries(result).items() if entry["action"] == "moved"}


def against_cluster(result, events, cluster):
    yield from _readiness(result, events)
    predicted = entries(result)
    for key in events.keys_with(result):
        entry, happened = predicted.get(key, {"action": "unchanged"}), events.of(key)
        if happened not in _allowed(entry, key, result, events):
            held = ", held up," * bool(entry.get("heldUp"))
            yield f"action: {label(key)} was predicted {entry['action']}{held} but is {happened}"
        elif "helmRelease" in entry:
            yield from _of_release(entry, key, happened, result, events, cluster)
        elif happened == "created":
            yield from _created(entry, events.after[key], cluster)
        elif happened == "configured" and not entry.get("heldUp"):
            yield from differing_fields(
                key, _patched(view(events.before[key]), entry["changes"]), view(events.after[key])
            )
        elif happened == entry["action"] == "replaced":
            old, new = (side[key] for side in (events.before, events.after))
            sides = _patched(view(old), entry["changes"]), view(new)
            yield from differing_fields(key, *(_without_assigned(side, old, new) for side in sides))


def without_key(result, events):
    """It may take a secret that was encrypted again for a change, but must miss no change and invent no deletion."""
    predicted = entries(result)
    admits_doubt = any(words in result.output for words in ("only --decrypt shows", "hashed name", "pass --decrypt"))
    for key in events.keys_with(result):
        action, happened = predicted.get(key, {"action": "unchanged"})["action"], events.of(key)
        if action == "deleted" and happened != "deleted" and not events.not_ready:
            yield f"keyless: {label(key)} was predicted deleted but is {happened}"
        provisional = key[1] == "Secret" and _HASHED.search(key[3])
        if happened != "unchanged" and action not in (*_CHANGES, "failed") and not (admits_doubt or provisional):
            yield f"keyless: {label(key)} was predicted {action} but is {happened}"


def against_base(result, events):
    """For a scenario with no edits by hand, which git cannot know of."""
    unbuilt = [name for name, message in events.not_ready.items() if re.search("build failed|decrypt", message)]
    # With no cluster, we can only warn that something which the checkout lacks may be missing.
    missed = unbuilt and result.code != 2 and "fails unless" not in result.stderr
    if missed or (result.code == 2 and not events.not_ready):
        yield f"base: exit {result.code}, but not Ready are {events.not_ready}"
    predicted = entries(result)
    # A release that fails holds up only its own objects.
    failing = {name.partition("/")[2] for name in events.not_ready}
    for key in events.keys_with(result) if all(name.startswith("Helm") for name in events.not_ready) else []:
        entry, happened = predicted.get(key, {"action": "unchanged"}), events.of(key)
        action = "unchanged" if entry.get("heldUp") else entry["action"]
        known = events.before.get(key), events.after.get(key)
        if failing & {entry.get("helmRelease", "").partition("/")[2], *map(release_judge.release_of, known)}:
            continue
        if release_judge.follows_untouched(events.after.get(key), result) and happened != "deleted":
            continue
        excused = release_judge.also_allowed(entry, key, result, events) if "helmRelease" in entry else set()
        if happened not in _OUTCOMES_OFFLINE[action] | excused and not release_judge.unknown_to_git(key, entry, events):
            yield f"base: {label(key)} was predicted {action} but is {happened}"


def foresees_refusals(result, events):
    """With a scratch cluster, a review knows what the server refuses. An update is only a risk, since git may lag."""
    predicted = entries(result).values()
    is_foreseen = result.code == 2 or any("immutable" in entry.get("risks", ()) for entry in predicted)
    for name, message in events.not_ready.items():
        if re.search("dry-run failed|is invalid", message) and not is_foreseen:
            yield f"scratch: the server refuses something of {name}, and the review did not say so: {message}"


def same_changes(name, result, exhaustive):
    """A shortcut may leave out what is unchanged, and nothing else."""
    default, full = (
        {key: entry for key, entry in entries(side).items() if entry["action"] in (*_CHANGES, "failed")}
        for side in (result, exhaustive)
    )
    for key in sorted(default.keys() | full.keys()):
        for line in differing_fields(key, default.get(key), full.get(key)):
            yield f"exhaustive: {name} differs from {name} --exhaustive: {line}"


def no_secret(result):
    if CANARY in result.output.lower():
        yield f"secret: {next(line for line in result.output.splitlines() if CANARY in line.lower()).strip()}"


def as_expected(scenario, result, namespace):
    actions = {name.replace(namespace, "NS"): action for name, action in result.actions.items()}
    actions = {_HASHED.sub(f"-HASH ({action})", name): action for name, action in actions.items()}
    code = 2 if scenario.fails else 1 if set(actions.values()) & set(_CHANGES) else 0
    if (actions, result.code) != (scenario.expect, code):
        yield f"table: exit {result.code} with {actions}, but the table has exit {code} with {scenario.expect}"
    if scenario.says not in result.output:
        yield f"table: the output lacks {scenario.says!r}"


def _readiness(result, events):
    failing = {p.get("kustomization", "").partition("/")[2] for p in result.problems if p["severity"] == "error"}
    for section in result.report["kustomizations"]:
        if section.get("failed") or any(_fails_its_owner(entry) for entry in section["objects"]):
            failing.add(section["name"])
    # One that waits for another, or for its source, has no fault of its own.
    not_ready = {
        name: why
        for name, why in events.not_ready.items()
        if f"{name.partition('/')[2]} is stalled" not in result.stderr
    }
    own = {name: why for name, why in not_ready.items() if not re.match("dependency '|Source ", why)}
    names = {name.partition("/")[2] for name in own}
    if (result.code == 2) != bool(not_ready):
        yield f"readiness: exit {result.code}, but not Ready are {events.not_ready}"
    elif own and all(name.startswith("Kustomization/") for name in own) and failing != names:
        yield f"readiness: {sorted(failing)} were predicted to fail, but not Ready are {events.not_ready}"
    elif own and all(name.startswith("Helm") for name in own):
        for name in sorted(
            _failing_releases(result) ^ {n.partition("/")[2] for n in own if n.startswith("HelmRelease/")}
        ):
            why = own.get(f"HelmRelease/{name}")
            yield f"readiness: HelmRelease/{name} was {f'not predicted to fail: {why}' if why else 'predicted to fail'}"


def _failing_releases(result):
    refused = {e.get("helmRelease", "").partition("/")[2] for e in entries(result).values() if _fails_its_owner(e)}
    errors = "\n".join(problem["message"] for problem in result.problems if problem["severity"] == "error")
    return refused | set(re.findall(r"HelmRelease/\S+/([^\s:]+)(?: could not be rendered|: spec\S+ names)", errors))


def _fails_its_owner(entry):
    """An object is `failed` also where it may have moved to a Kustomization that cannot be rendered."""
    return entry["action"] == "failed" and "which could not be rendered" not in entry["message"]


def _allowed(entry, key, result, events):
    """The outcomes that an entry admits. Where controllers race, its words must name both."""
    action, message = entry["action"], entry.get("message", "")
    allowed = set(_OUTCOMES["unchanged" if entry.get("heldUp") else action])
    if action == "moved" and any(f"/{key[3]}: it moves from" in problem["message"] for problem in result.problems):
        allowed.add("deleted" if entry.get("heldUp") else "replaced")
    if "delete it and then" in message:
        allowed.add("deleted")
    if "helmRelease" in entry:
        allowed |= release_judge.also_allowed(entry, key, result, events)
    elif release_judge.is_lost(events.before.get(key), result):
        allowed.add("deleted")
    if events.took_over(key) and action in ("configured", "moved", "replaced"):
        allowed |= {"unchanged", "configured"} if action == "configured" or entry.get("heldUp") else set()
    return allowed


def _of_release(entry, key, happened, result, events, cluster):
    """A diff that is made from Helm's record lacks the server's defaults, so the server adds them to it."""
    old, live = events.before.get(key), events.after.get(key)
    if live is None or entry.get("heldUp") or release_judge.follows_the_commit(key, result):
        return
    if "manifest" in entry:
        predicted = release_judge.with_helms_marks(entry["manifest"], live)
    elif old and entry["action"] in _CHANGES and happened == entry["action"].replace("moved", "configured"):
        predicted = release_judge.with_chart_labels(_patched(view(old), entry["changes"]), entry)
        predicted = release_judge.with_helms_marks(_without_assigned(predicted, old, live), live)
    else:
        return
    if "stringData" in predicted:
        predicted["data"] = {**predicted.get("data", {}), **dict.fromkeys(predicted.pop("stringData"), HIDDEN)}
    predicted = _unhidden(predicted, live)
    predicted["metadata"] |= {f: live["metadata"][f] for f in ("namespace", "resourceVersion") if f in live["metadata"]}
    try:
        sides = (json.dumps(view(side)) for side in (cluster.dry_run_replace(predicted), live))
        yield from differing_fields(key, *(json.loads(release_judge.without_generated(side)) for side in sides))
    except ApiError as error:
        yield f"object: the server refuses the manifest predicted for {label(key)}: {error}"


def _created(entry, live, cluster):
    """The server judges: applying the predicted manifest in Flux's name must change nothing."""
    manifest = dict(entry["manifest"])
    if manifest["kind"] == "Secret" and "stringData" in manifest:
        manifest["data"] = {**manifest.get("data", {}), **manifest.pop("stringData")}
    manager = next(entry["manager"] for entry in _managers(live) if entry["operation"] == "Apply")
    manifest = _unhidden(manifest, live)
    if manager == flux_records.FIELD_MANAGER:
        manifest = flux_records.normalised(manifest)
    else:
        manifest["metadata"] |= {field: live["metadata"].get(field, {}) for field in ("labels", "annotations")}
    manifest["metadata"] |= {field: live["metadata"][field] for field in ("namespace",) if field in live["metadata"]}
    try:
        yield from differing_fields(identity(live), view(cluster.apply(manifest, manager, dry_run=True)), view(live))
    except ApiError as error:
        yield f"object: the server refuses the manifest predicted for {label(identity(live))}: {error}"


def _unhidden(value, live):
    if isinstance(value, dict) and isinstance(live, dict):
        return {key: _unhidden(child, live.get(key)) for key, child in value.items()}
    if isinstance(value, list) and isinstance(live, list) and len(value) == len(live):
        return list(map(_unhidden, value, live))
    return live if _is_hidden(value) else value


def _patched(document, changes):
    for change in changes:
        *parents, last = (step.replace("~1", "/").replace("~0", "~") for step in change["path"].split("/")[1:])
        node = document
        for step in parents:
            node = node[int(step)] if isinstance(node, list) else node.setdefault(step, {})
        if isinstance(node, list):
            node[int(last) : int(last) + (change["op"] != "add")] = [change["to"]] if "to" in change else []
        elif "to" in change:
            node[last] = change["to"]
        else:
            node.pop(last, None)
    return view(document)


def _without_assigned(document, old, new):
    """The server gives a new object a UID and addresses that nobody can know beforehand."""
    document = json.loads(json.dumps(document).replace(old["metadata"]["uid"], new["metadata"]["uid"]))
    if document["kind"] == "Service":
        document["spec"] = {key: value for key, value in document["spec"].items() if not key.startswith("clusterIP")}
    return document


def differing_fields(key, predicted, live, path=""):
    if isinstance(predicted, dict) and isinstance(live, dict):
        for field in sorted(predicted.keys() | live.keys()):
            yield from differing_fields(key, predicted.get(field), live.get(field), f"{path}/{field}")
    elif isinstance(predicted, list) and isinstance(live, list) and len(predicted) == len(live):
        for index, pair in enumerate(zip(predicted, live, strict=True)):
            yield from differing_fields(key, *pair, f"{path}/{index}")
    elif predicted != live and not (_is_hidden(predicted) and live is not None):
        yield f"object: {label(key)} was predicted to have {predicted!r} at {path}, but has {live!r}"


def _is_hidden(value):
    return isinstance(value, str) and (HIDDEN in value or "(generated by the chart)" in value)


def _managers(obj):
    return obj["metadata"].get("managedFields", []) if obj else []
