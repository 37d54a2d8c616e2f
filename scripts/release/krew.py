"""Complete the krew manifest from the archives that were built."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import yaml

from scripts.release import PROJECT
from scripts.release.platforms import Platform

SOURCE = PROJECT / "plugins/krew.yaml"


class _Dumper(yaml.SafeDumper):
    """Keeps the description and the caveats readable."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def manifest(version: str, archives: Mapping[Platform, Path], release_url: str) -> str:
    plugin = yaml.safe_load(SOURCE.read_text())
    plugin["spec"] = {"version": f"v{version}", **plugin["spec"]}
    by_labels = {(platform.os, platform.arch): archive for platform, archive in archives.items()}
    for entry in plugin["spec"]["platforms"]:
        labels = entry["selector"]["matchLabels"]
        archive = by_labels[labels["os"], labels["arch"]]
        entry["uri"] = f"{release_url.rstrip('/')}/{archive.name}" if release_url else archive.resolve().as_uri()
        entry["sha256"] = hashlib.sha256(archive.read_bytes()).hexdigest()
    return yaml.dump(plugin, Dumper=_Dumper, sort_keys=False)
