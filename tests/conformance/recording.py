"""Laying out commit A with no controller: the real sops and `flux build` render it, and `flux_records` applies it."""

import shutil

import yaml

from scripts.testbed import flux_records
from tests.conformance import release_judge, release_records
from tests.conformance.judge import differing_fields
from tests.conformance.observing import label, observe, view
from tests.conformance.scenario import Encrypted
from tests.support.result import load_documents

_STATUS_THAT_IS_READ = ("lastAppliedRevision", "lastAttemptedRevision")


def record(stage, revision):
    """The checkout must be at commit A."""
    plain = stage.folder / "decrypted"
    shutil.copytree(stage.root, plain, ignore=shutil.ignore_patterns(".git"))
    for path, content in stage.scenario.files.items():
        if isinstance(content, Encrypted):
            stage.call("env", f"SOPS_AGE_KEY_FILE={stage.key_file}", "sops", "decrypt", "--in-place", plain / path)
    stage.cluster.apply(stage.root_source)
    stage.cluster.apply(stage.root_kustomization)
    pending, sources = [stage.root_kustomization], [stage.root_source]
    for owner in pending:
        if owner["kind"] == "HelmRelease":
            objects = release_records.install(stage, owner, revision)
        else:
            objects = _built(stage, owner, plain)
            stage.cluster.record_applied(owner, objects, revision)
        kinds = ["Kustomization", "ResourceSet", *["HelmRelease"] * stage.scenario.has_releases]
        children = [obj for obj in objects if obj["kind"] in kinds]
        pending += sorted(children, key=lambda child: "dependsOn" in child["spec"])
        sources += [obj for obj in objects if obj["kind"] == "GitRepository"]
    for source in sources:
        stage.cluster.set_status(source, flux_records.source_status(revision))


def differences(twin, stage):
    """Between the records of commit A and the real thing: in content, in who owns each field, and in each status."""
    recorded, real = (
        {key: _comparable(obj) for key, obj in observe(side).items()}
        | (release_records.comparable(side) if side.scenario.has_releases else {})
        for side in (twin, stage)
    )
    for key in sorted(recorded.keys() | real.keys()):
        if key not in recorded or key not in real:
            yield f"records: {label(key)} is only {'recorded' if key in recorded else 'real'}"
        else:
            yield from (f"records: {line}" for line in differing_fields(key, recorded[key], real[key]))


def _built(stage, kustomization, folder):
    name = kustomization["metadata"]["name"]
    if name in (stage.scenario.built or {}):
        return stage.placed(stage.scenario.built[name])
    file = stage.folder / "kustomization-to-build.yaml"
    file.write_text(yaml.safe_dump(kustomization))
    place = f"--path={folder / kustomization['spec']['path']}"
    return load_documents(
        stage.call("flux", "build", "ks", name, "-n", stage.namespace, place, f"--kustomization-file={file}")
    )


def _comparable(obj):
    """A controller's finalizer is not recorded, since nothing would remove it again."""
    owners = {
        f"{entry['manager']} {entry['operation']} {entry['apiVersion']}": entry["fieldsV1"]
        for entry in obj["metadata"].get("managedFields", [])
        if entry["operation"] == "Apply" or not (entry.get("subresource") or "fluxcd" in obj["apiVersion"])
    }
    # Without the operator, its CRDs are stand-ins with no schema, whose fields the server tracks differently.
    owners = list(owners) if obj["apiVersion"].startswith(flux_records.OPERATOR_GROUP) else owners
    text = yaml.safe_dump(view(obj)).replace(obj["metadata"]["uid"], "UID")
    comparable = yaml.safe_load(release_judge.without_generated(text)) | {"managedFields": owners}
    if obj["kind"] == "Service":
        comparable["spec"] = {key: value for key, value in obj["spec"].items() if not key.startswith("clusterIP")}
    if obj["kind"] == "Kustomization":
        status = obj.get("status", {})
        inventory = sorted((entry["id"], entry["v"]) for entry in status.get("inventory", {}).get("entries", []))
        ready = [(c["status"], c["reason"], c["message"]) for c in status.get("conditions", []) if c["type"] == "Ready"]
        comparable["status"] = [inventory, ready, *(status.get(field) for field in _STATUS_THAT_IS_READ)]
    return comparable
