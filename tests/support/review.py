"""A checkout with a branch to review against `main`."""

BASE = ("--base", "main", "--cluster-path", "cluster")
SOPS = {"provider": "sops"}


def branch_off(repo, *kustomizations):
    """Commit the checkout with a cluster folder that declares `kustomizations`, and start a branch there."""
    repo.write("cluster/source.yaml", repo.source)
    for kustomization in kustomizations or [repo.kustomization()]:
        repo.write(f"cluster/{kustomization['metadata']['name']}.yaml", kustomization)
    repo.commit()
    repo.git("switch", "--quiet", "--create", "topic")


def messages(result, severity):
    return [problem["message"] for problem in result.problems if problem["severity"] == severity]


def changes(entry):
    """{path: (from, to)} of one object in a JSON report."""
    return {change["path"]: (change.get("from"), change.get("to")) for change in entry["changes"]}
