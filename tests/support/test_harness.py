"""The harness's guards must fire, or the promises that they stand for go untested."""

import pytest

from scripts.testbed import manifests
from scripts.testbed.local_cluster import LocalCluster


@pytest.mark.parametrize(
    ("misdeed", "complaint"),
    [
        ("echo more >> file.txt", "changed the checkout"),
        ("mkdir empty", "changed the checkout"),
        ("mktemp", "left temporary files"),
        ("echo 'Traceback (most recent call last):' >&2", "Traceback"),
    ],
)
def test_a_run_that_breaks_a_promise_fails(repo, misdeed, complaint):
    repo.write("file.txt", "text\n")
    repo.program = ["sh", "-c", misdeed]
    with pytest.raises(AssertionError, match=complaint):
        repo.run()


def test_the_audit_log_tells_writes_from_reads_and_dry_runs(repo, tmp_path):
    # A cluster of its own: these writes would fail the shared one.
    with LocalCluster(tmp_path / "cluster") as cluster:
        kubectl = ["kubectl", f"--kubeconfig={cluster.kubeconfig}", "--namespace=flux-system"]
        cluster.apply(manifests.config_map("by-harness", "flux-system"))
        repo.call(*kubectl, "create", "configmap", "rehearsed", "--dry-run=server")
        repo.call(*kubectl, "create", "configmap", "written")
        repo.call(*kubectl, "create", "configmap", "disguised", "--as=admin", "--as-group=system:masters")
        repo.call(*kubectl, "get", "configmaps")
    requests = cluster.requests()
    assert [(r.user, r.impersonated) for r in requests if r.is_write] == [("operator", None), ("operator", "admin")]
    assert sum(request.is_dry_run for request in requests) == 1


def test_flux_finds_no_drift_in_what_is_recorded_as_applied(site):
    ns = site.namespace
    site.deploy(
        manifests.deployment("web", ns), manifests.service("web", ns), manifests.secret("web", ns, {"key": "text"})
    )
    site.program = ["flux", "diff", "kustomization", "apps", "-n", ns, "--path=apps", "--progress-bar=false"]
    assert site.run().code == 0
    site.remove("apps/service-web.yaml")
    assert f"Service/{ns}/web deleted" in site.run().stdout


def test_the_viewer_has_only_the_rights_granted(site):
    site.program = ["kubectl", "--context=viewer", "get", "configmaps"]
    assert "Forbidden" in site.run().stderr
    site.grant(["list"], ["configmaps"])
    assert site.run().code == 0


def test_a_client_certificate_is_accepted(site, tmp_path):
    certificate, key = site.cluster.client_certificate("carol")
    (tmp_path / "crt").write_bytes(certificate)
    (tmp_path / "key").write_bytes(key)
    credentials = [f"--client-certificate={tmp_path / 'crt'}", f"--client-key={tmp_path / 'key'}"]
    site.call("kubectl", "--context=viewer", *credentials, "get", "configmaps")
    assert {request.user for request in site.requests()} == {"carol"}
