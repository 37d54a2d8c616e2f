"""Packing a scenario's charts, and pushing them to its registry."""

import io
import tarfile

import urllib3
import yaml

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def text_of(content):
    documents = content if isinstance(content, list) else [content]
    return "---\n".join(doc if isinstance(doc, str) else yaml.safe_dump(doc, sort_keys=False) for doc in documents)


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for path, content in files.items():
            data = text_of(content).encode()
            member = tarfile.TarInfo(f"{files['Chart.yaml']['name']}/{path}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def push(stage, files, tags):
    """The real helm pushes the chart under its version, and `tags` are added. Gives the digest."""
    file, metadata = stage.folder / "chart-to-push.tgz", files["Chart.yaml"]
    file.write_bytes(archive(files))
    stage.call("helm", "push", "--plain-http", file, f"oci://{stage.registry}/{stage.namespace}")
    manifests = f"http://{stage.registry}/v2/{stage.namespace}/{metadata['name']}/manifests"
    pushed = urllib3.request("GET", f"{manifests}/{metadata['version']}", headers={"Accept": _MANIFEST})
    for tag in tags:
        tagged = urllib3.request("PUT", f"{manifests}/{tag}", body=pushed.data, headers={"Content-Type": _MANIFEST})
        assert tagged.status == 201, tagged.data
    return pushed.headers["Docker-Content-Digest"]
