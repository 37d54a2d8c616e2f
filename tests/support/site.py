"""One test's checkout together with its corner of the shared cluster."""

import secrets

import yaml

from scripts.testbed import flux_records, manifests
from tests.support.repo import Repo

RBAC = "rbac.authorization.k8s.io"


class Site(Repo):
    """A `Repo` with a `namespace` of its own in `cluster`, which holds the GitRepository `source`.

    The product runs as `operator`, in a context whose namespace is this one; `--context viewer` has no
    rights until `grant` gives some. The cluster outlives the test, so put `namespace` in the name of
    anything cluster-scoped.
    """

    def __init__(self, folder, cluster):
        super().__init__(folder, namespace=f"site-{secrets.token_hex(4)}")
        self.cluster = cluster
        self._bindings = []
        self._audit_position = cluster.audit_position()
        config = cluster.kubeconfig_document()
        for context in config["contexts"]:
            context["context"]["namespace"] = self.namespace
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(yaml.safe_dump(config))
        self.env["KUBECONFIG"] = str(self.kubeconfig)
        cluster.apply(manifests.namespace(self.namespace))
        cluster.apply(self.source)

    def applied(self, *objects, by=None):
        """Commit the checkout, and record that Flux applied `objects` from that commit. Returns the revision.

        `by` is the Flux Kustomization that did so, `kustomization()` by default. Give the objects as
        they come out of the build: decrypted, substituted and with their namespaces.
        """
        revision = self.commit()
        self.cluster.record_applied(by or self.kustomization(), objects, revision)
        self.cluster.set_status(self.source, flux_records.source_status(revision))
        return revision

    def deploy(self, *objects, by=None):
        """Write each object to KIND-NAME.yaml in the Kustomization's folder, and record them as `applied`."""
        by = by or self.kustomization()
        for obj in objects:
            self.write(f"{by['spec']['path']}/{obj['kind'].lower()}-{obj['metadata']['name']}.yaml", obj)
        return self.applied(*objects, by=by)

    def grant(self, verbs, resources=("*",), *, groups=("*",), cluster_wide=False, service_account=None):
        """Until the test ends, let `viewer` or a ServiceAccount of this namespace do `verbs` on `resources`."""
        name = f"{self.namespace}-{len(self._bindings)}"
        kind, namespace = ("ClusterRole", None) if cluster_wide else ("Role", self.namespace)
        if service_account:
            subject = {"kind": "ServiceAccount", "name": service_account, "namespace": self.namespace}
        else:
            subject = {"kind": "User", "name": "viewer"}
        rule = {"apiGroups": list(groups), "resources": list(resources), "verbs": list(verbs)}
        role_ref = {"apiGroup": RBAC, "kind": kind, "name": name}
        binding = manifests.manifest(
            f"{RBAC}/v1", f"{kind}Binding", name, namespace, roleRef=role_ref, subjects=[subject]
        )
        self.cluster.apply(manifests.manifest(f"{RBAC}/v1", kind, name, namespace, rules=[rule]))
        self.cluster.apply(binding)
        self._bindings.append(binding)

    def requests(self):
        """The product's requests since the test began, from the audit log."""
        return self.cluster.requests(since=self._audit_position)

    def revoke_grants(self):
        while self._bindings:
            self.cluster.delete(self._bindings.pop())
