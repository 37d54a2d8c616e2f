"""One scenario's checkout and its corner of a cluster."""

import json
import time
from contextlib import suppress

import yaml

from scripts.testbed import flux_records, manifests
from scripts.testbed.local_cluster import ApiError
from tests.conformance import chart_archives
from tests.conformance.scenario import NS, REGISTRY, ROOT, ROOT_SOURCE, SOPS, URL, Encrypted, Packaged, Pushed
from tests.support.repo import Repo


class Stage(Repo):
    def __init__(self, folder, cluster, scenario, namespace, url=None, registry="registry.example.test"):
        super().__init__(folder, namespace, url)
        self.cluster = cluster
        self.scenario = scenario
        self.registry = registry
        self.digests = {}
        self.root_kustomization = self.placed(ROOT)
        self.root_source = self.placed(ROOT_SOURCE)
        self.env["KUBECONFIG"] = str(cluster.kubeconfig)

    def placed(self, value):
        """`value` with this run's namespace and addresses in place of their stand-ins."""
        text = json.dumps(value)
        return json.loads(text.replace(NS, self.namespace).replace(URL, self.url).replace(REGISTRY, self.registry))

    def prepare_cluster(self):
        """All that is there before Flux sees commit A."""
        self.cluster.apply(manifests.namespace(self.namespace))
        key = {"identity.agekey": self.key_file.read_text()}
        self.cluster.apply(manifests.secret(SOPS["secretRef"]["name"], self.namespace, data=key))
        self.edit_by_hand(self.scenario.first)

    def edit_by_hand(self, edits):
        for edit in edits:
            manifest = self.placed(edit.manifest)
            if edit.verb == "apply":
                self.cluster.apply(manifest, edit.manager)
            elif edit.verb == "patch":
                self.cluster.patch(manifest, manifest, edit.manager)
            elif edit.verb == "await refusal":
                self._await_refusal(self.cluster.apply(manifest, flux_records.FIELD_MANAGER))
            else:
                with suppress(ApiError):
                    self.cluster.delete(manifest)

    def write_files(self, files):
        for path, content in files.items():
            if content is None:
                (self.root / path).unlink(missing_ok=True)
            elif isinstance(content, Pushed):
                self.digests[path] = chart_archives.push(self, self.placed(content.files), content.tags)
            elif isinstance(content, Packaged):
                self.write(path).write_bytes(chart_archives.archive(self.placed(content.files)))
            elif isinstance(content, Encrypted):
                self._write_file(path, content.content)
                rules = self.folder / "sops-rules.yaml"
                rules.write_text(yaml.safe_dump({"creation_rules": [{"age": self.recipient, **content.rule}]}))
                self.call("sops", f"--config={rules}", "encrypt", "--in-place", path)
            else:
                self._write_file(path, content)

    def predict(self, *flags, key=True):
        return self._diff("-n", self.namespace, *flags, key=key)

    def review(self, base, *flags):
        """`diff --base`, told what only the cluster knows: the spec of the root."""
        root = self.folder / "root.yaml"
        root.write_text(yaml.safe_dump(self.root_kustomization))
        sources = f"--local-sources=GitRepository/{self.namespace}/root=."
        scope = ["ks", "cluster", "-r", "-n", self.namespace, f"--kustomization-file={root}", sources]
        return self._diff(*scope, f"--base={base}", *flags, key=True)

    def _diff(self, *arguments, key):
        keyed = {"SOPS_AGE_KEY_FILE": self.key_file if key else None}
        return self.diff(*["--decrypt"] * key, *arguments, *self.scenario.flags, env=keyed)

    def _await_refusal(self, obj):
        with suppress(ApiError):
            for _ in range(300):
                self.cluster.delete(obj, dry_run=True)
                time.sleep(0.1)
            raise TimeoutError("no policy refuses the deletion")

    def _write_file(self, path, content):
        content = self.placed(content)
        self.write(path, *(content if isinstance(content, list) else [content]))
