"""Laying out a HelmRelease of commit A with no controller. The real helm installs it, and kustomize post-renders it.

This knows only what the table needs at commit A, and is independent of the product on purpose.
"""

import base64
import gzip
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from scripts.testbed import flux_records, manifests
from tests.conformance.chart_archives import text_of
from tests.conformance.release_judge import without_generated
from tests.conformance.scenario import Packaged, Pushed
from tests.support.result import load_documents

MANAGER = "helm-controller"
SOURCES = "source.toolkit.fluxcd.io/v1"
_POST_RENDERER = {"apiVersion": "v1", "name": "flux", "version": "1.0.0", "type": "postrenderer/v1"} | {
    "runtime": "subprocess",
    "runtimeConfig": {"platformCommand": [{"command": "sh", "args": ["${HELM_PLUGIN_DIR}/run.sh"]}]},
}


def install(stage, declared, revision):
    """Gives the objects of the release's manifest."""
    release = stage.cluster.get(declared)
    spec, name = release["spec"], release["metadata"]["name"]
    folder = Path(tempfile.mkdtemp(dir=stage.folder))
    chart, version = _chart(stage, release, folder / "chart", revision)
    labels = {"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": stage.namespace}
    _write_post_renderer(folder / "plugins/flux", spec, labels)
    options = spec.get("install", {})
    server_side = options.get("serverSideApply", True)
    flags = [
        *("--namespace", stage.namespace, "--kubeconfig", stage.cluster.harness_kubeconfig(), "--post-renderer=flux"),
        *(f"--server-side={server_side}", *_values(stage, spec, folder)),
        *["--no-hooks"] * options.get("disableHooks", False),
        *["--skip-crds"] * (options.get("crds") == "Skip"),
    ]
    environment = stage.env | {"HELM_PLUGINS": str(folder / "plugins")}
    release_name = spec.get("releaseName", name)
    done = subprocess.run(["helm", "install", release_name, chart, *flags], env=environment, capture_output=True)
    assert stage.scenario.starts_failing or not done.returncode, done.stderr.decode()
    record = _records(stage)[f"sh.helm.release.v1.{release_name}.v1"]
    crds = [crd for file in chart.glob("**/crds/*.yaml") for crd in load_documents(file.read_text())]
    for crd in filter(stage.cluster.exists, crds):
        crd["metadata"]["labels"] = labels
        stage.cluster.apply(crd, "helm") if server_side else stage.cluster.patch(crd, crd, "helm")
    objects = load_documents(record["manifest"])
    if done.returncode and options.get("remediation", {}).get("remediateLastFailure"):
        subprocess.check_output(["helm", "uninstall", release_name, *flags[:4]], env=environment)
        objects = []
    for obj in (*crds, *objects, *(yaml.safe_load(hook["manifest"]) for hook in record.get("hooks", []))):
        obj["metadata"].setdefault("namespace", stage.namespace)
        _hand_over(stage.cluster, obj)
    stage.cluster.set_status(release, _status(release, record, version))
    return objects


def comparable(stage):
    """All that the product reads of Helm's records, of the HelmReleases' status, and of their HelmCharts."""
    found = {("", "Secret", stage.namespace, name): _read_of(record) for name, record in _records(stage).items()}
    for release in _items(stage, "/apis/helm.toolkit.fluxcd.io/v2", "helmreleases"):
        status = release["status"]
        conditions = {c["type"]: c["status"] for c in status["conditions"] if c["type"] in ("Ready", "Stalled")}
        stall = [c["reason"] for c in status["conditions"] if c["type"] == "Stalled"]
        read = [conditions, stall, status["history"][0]["version"], status["lastAttemptedRevision"]]
        found["", "HelmRelease status", stage.namespace, release["metadata"]["name"]] = {"status": read}
    for chart in _items(stage, f"/apis/{SOURCES}", "helmcharts"):
        spec = chart["spec"] | {"interval": chart["spec"]["interval"].replace("0m0s", "")}
        read = {"generation": chart["metadata"]["generation"], "spec": spec}
        found["", "HelmChart", stage.namespace, chart["metadata"]["name"]] = read
    return found


def _read_of(record):
    chart = record["chart"]
    return {
        "manifest": load_documents(without_generated(record["manifest"])),
        "hooks": [yaml.safe_load(hook["manifest"]) for hook in record.get("hooks", [])],
        "status": record["info"]["status"],
        "chart": [chart["metadata"].get(field) for field in ("name", "version", "appVersion")],
        "defaults": chart.get("values") or {},
        **{field: record.get(field) or None for field in ("config", "apply_method", "version")},
        **{part: {file["name"]: file["data"] for file in chart.get(part) or []} for part in ("templates", "files")},
    }


def _items(stage, root, plural):
    return stage.cluster.request("GET", f"{root}/namespaces/{stage.namespace}/{plural}")["items"]


def _records(stage):
    return {
        item["metadata"]["name"]: json.loads(
            gzip.decompress(base64.b64decode(base64.b64decode(item["data"]["release"])))
        )
        for item in _items(stage, "/api/v1", "secrets?labelSelector=owner%3Dhelm")
    }


def _chart(stage, release, folder, revision):
    """The chart as source-controller builds it, and its version."""
    spec, files, suffixes = release["spec"], stage.scenario.files, []
    pushed = {c.files["Chart.yaml"]["name"]: (path, c) for path, c in files.items() if isinstance(c, Pushed)}
    if "chartRef" in spec:
        url = stage.cluster.get(manifests.manifest(SOURCES, **spec["chartRef"], namespace=stage.namespace))["spec"][
            "url"
        ]
        template, (path, packed) = {}, pushed[url.rpartition("/")[2]]
        if "DisableChartDigestTracking" not in str(stage.scenario.controller_flags):
            suffixes.append(stage.digests[path].removeprefix("sha256:")[:12])
    else:
        template = spec["chart"]["spec"]
        name, path = f"{stage.namespace}-{release['metadata']['name']}", template["chart"].removeprefix("./")
        helm_chart = manifests.manifest(SOURCES, "HelmChart", name, stage.namespace)
        stage.cluster.apply(helm_chart | {"spec": {"interval": spec["interval"], **template}}, MANAGER)
        packed = pushed[path][1] if path in pushed else files.get(path)
    if isinstance(packed, Packaged):
        for path, content in stage.placed(packed.files).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text_of(content))
    else:
        shutil.copytree(stage.root / path, folder)
    if template.get("reconcileStrategy") == "Revision":
        suffixes.append(revision.rpartition(":")[2][:12])
    if "valuesFiles" in template:
        suffixes.append("1")
        merged = {k: v for file in template["valuesFiles"] for k, v in yaml.safe_load(stage.read(file)).items()}
        (folder / "values.yaml").write_text(yaml.safe_dump(merged))
    metadata = yaml.safe_load((folder / "Chart.yaml").read_text())
    metadata["version"] += f"+{'.'.join(suffixes)}" * bool(suffixes)
    (folder / "Chart.yaml").write_text(yaml.safe_dump(metadata))
    return folder, metadata["version"]


def _values(stage, spec, folder):
    for number, reference in enumerate(spec.get("valuesFrom", [])):
        holder = stage.cluster.get(manifests.manifest("v1", reference["kind"], reference["name"], stage.namespace))
        text = holder["data"][reference.get("valuesKey", "values.yaml")]
        text = base64.b64decode(text).decode() if reference["kind"] == "Secret" else text
        (folder / f"{number}.yaml").write_text(text)
        yield f"--set={reference['targetPath']}={text}" if "targetPath" in reference else f"-f={folder}/{number}.yaml"
    (folder / "inline.yaml").write_text(yaml.safe_dump(spec.get("values", {})))
    yield f"-f={folder}/inline.yaml"


def _write_post_renderer(folder, spec, labels):
    folder.mkdir(parents=True)
    (own,) = [renderer["kustomize"] for renderer in spec.get("postRenderers", [])] or [{}]
    pairs = spec.get("commonMetadata", {}).get("labels", {}) | labels
    kustomization = manifests.overlay("all.yaml", labels=[{"pairs": pairs}], sortOptions={"order": "fifo"}, **own)
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    (folder / "plugin.yaml").write_text(yaml.safe_dump(_POST_RENDERER))
    (folder / "run.sh").write_text('cd "$(dirname "$0")" && cat > all.yaml && kustomize build\n')


def _hand_over(cluster, obj):
    """The helm program has no flag for the name of its field manager."""
    if live := cluster.find(obj):
        entries = live["metadata"]["managedFields"]
        renamed = [entry | {"manager": MANAGER} if entry["manager"] == "helm" else entry for entry in entries]
        cluster.patch(obj, {"metadata": {"managedFields": renamed}})


def _status(release, record, version):
    def condition(kind, status, reason):
        return {"type": kind, "status": status, "reason": reason, "message": "", "lastTransitionTime": when}

    when, state = flux_records.TIMESTAMP, record["info"]["status"]
    snapshot = {"name": record["name"], "namespace": record["namespace"], "version": 1, "status": state}
    snapshot |= {"chartName": record["chart"]["metadata"]["name"], "chartVersion": version}
    snapshot |= {"digest": "", "configDigest": "", "firstDeployed": when, "lastDeployed": when}
    failed = [condition("Ready", "False", "InstallFailed"), condition("Stalled", "True", "RetriesExceeded")]
    return {
        "observedGeneration": release["metadata"]["generation"],
        "conditions": [condition("Ready", "True", "InstallSucceeded")] if state == "deployed" else failed,
        "history": [snapshot],
        "lastAttemptedRevision": version,
    }
