"""Where the judge must know Helm: its hooks, its own marks, and a diff that is made from its record."""

import copy
import re

from tests.conformance.observing import view

_HELMS_OWN = {
    "labels": ["app.kubernetes.io/managed-by"],
    "annotations": ["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"],
}


def is_hook(obj):
    return "helm.sh/hook" in (obj or {}).get("metadata", {}).get("annotations", {})


def release_of(obj):
    return (obj or {}).get("metadata", {}).get("labels", {}).get("helm.toolkit.fluxcd.io/name")


def without_generated(text):
    """A scenario's chart begins each random value with this word."""
    return re.sub(r"generated-\w+", "generated", text)


def is_lost(obj, result):
    """Whether the output warns that Flux uninstalls the object's release, and then cannot install it."""
    return bool(re.search(rf"/{release_of(obj)}: .*so its objects will be gone", result.stderr))


def follows_the_commit(key, result):
    """Whether the output admits that an object changes with the merge's commit, which nobody knows beforehand."""
    lists = re.findall(r"Each new revision also changes .*: (.*)", result.stderr)
    return any(re.search(rf"\b{key[1]}/(\S+/)?{key[3]}(,|$)", names) for names in lists)


def follows_untouched(obj, result):
    """Whether a review admits that it leaves out what the new commit alone does to the object's release."""
    return bool(re.search(rf"any new commit upgrades .*/{release_of(obj)}\b", result.stderr))


def also_allowed(entry, key, result, events):
    """The outcomes that an entry of a release admits besides that of its action."""
    action, old, new = entry["action"], events.before.get(key), events.after.get(key)
    allowed = set()
    if action == "unchanged" and (follows_the_commit(key, result) or "generatedValue" in entry.get("caveats", ())):
        allowed.add("configured")
    if "it is a hook" in entry["message"] and not entry.get("heldUp"):
        # A hook may delete itself, and one that runs again may be just as it was.
        allowed |= {"unchanged"} if new is None or action == "created" else set()
    # An upgrade that only the next commit brings about is not certain, and so its hooks are not listed.
    owners = [obj for id, obj in events.after.items() if f"{id[2]}/{id[3]}" == entry["helmRelease"]]
    if action == "unchanged" and old is None and is_hook(new) and "'reconcileStrategy': 'Revision'" in repr(owners):
        allowed.add("created")
    if action == "moved" and re.search(f"{key[3]}: it moves from .* next applies it if not", result.stderr):
        allowed.add("deleted")
    return allowed


def unknown_to_git(key, entry, events):
    """Git does not tell whether a hook has run before, or whether a CRD that Flux skipped is there."""
    old, new = events.before.get(key), events.after.get(key)
    if "loses its key that has no value" in entry.get("message", ""):
        return view(old | {"data": {name: value for name, value in old["data"].items() if value}}) == view(new)
    from_chart = key[1] == "CustomResourceDefinition" and "helm.toolkit" in repr(new)
    return (is_hook(new) or from_chart) and key not in events.before


def with_helms_marks(manifest, live):
    """Helm adds them to what it sends, and leaves them out of its record."""
    manifest = copy.deepcopy(manifest)
    for field, keys in _HELMS_OWN.items():
        for key in set(keys) & live["metadata"].get(field, {}).keys():
            manifest["metadata"].setdefault(field, {}).setdefault(key, live["metadata"][field][key])
    return manifest


def with_chart_labels(document, entry):
    """The report folds these changes into one line."""
    changes = {
        (key, old): new for key, old, new in re.findall(r"(\S+) (\S+) → ([^,\s]+)", entry.get("chartLabels", ""))
    }

    def relabelled(value, key=None):
        if isinstance(value, dict):
            return {name: relabelled(child, name) for name, child in value.items()}
        return list(map(relabelled, value)) if isinstance(value, list) else changes.get((key, value), value)

    return relabelled(document)
