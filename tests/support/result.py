"""What one run of the product printed."""

import json
from dataclasses import dataclass
from functools import cached_property

import yaml

from scripts.testbed.manifests import encoded


class _Loader(yaml.CSafeLoader):
    pass


# kustomize prints the string "=" unquoted, which YAML 1.1 gives a tag of its own.
_Loader.add_constructor("tag:yaml.org,2002:value", lambda loader, node: node.value)


def load_documents(text):
    return [document for document in yaml.load_all(text, _Loader) if document is not None]


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        """stdout and stderr together."""
        return self.stdout + self.stderr

    @cached_property
    def report(self):
        """stdout, parsed as JSON."""
        assert self.stdout, f"exit {self.code} and nothing on stdout:\n{self.stderr}"
        return json.loads(self.stdout)

    @property
    def entries(self):
        """{"Kind/name": the object's entry} of a JSON diff report, unchanged objects included."""
        return _by_label(
            (entry["kind"], entry["name"], entry.get("namespace"), entry)
            for kustomization in self.report["kustomizations"]
            for entry in kustomization["objects"]
        )

    @property
    def actions(self):
        """{"Kind/name": action} of a JSON diff report, without the unchanged objects."""
        return {label: entry["action"] for label, entry in self.entries.items() if entry["action"] != "unchanged"}

    @property
    def problems(self):
        return self.report["problems"]

    @cached_property
    def documents(self):
        """stdout, parsed as a YAML stream."""
        return load_documents(self.stdout)

    @property
    def objects(self):
        """{"Kind/name": manifest} of what `build` printed."""
        return _by_label(
            (obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"), obj) for obj in self.documents
        )

    def shows(self, value):
        """Whether `value` was printed on either stream, plain or in base64."""
        return value in self.output or encoded(value) in self.output

    def __repr__(self):
        return f"exit {self.code}\n--- stdout\n{self.stdout}--- stderr\n{self.stderr}"


def _by_label(rows):
    """Key by "Kind/name", or by "Kind/namespace/name" for those that would otherwise collide."""
    rows = list(rows)
    names = [(kind, name) for kind, name, _, _ in rows]
    labelled = {
        f"{kind}/{name}" if names.count((kind, name)) == 1 else f"{kind}/{namespace}/{name}": value
        for kind, name, namespace, value in rows
    }
    assert len(labelled) == len(rows), f"an object is listed twice: {names}"
    return labelled
