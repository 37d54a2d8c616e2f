"""What a scenario is: commit A, edits by hand, commit B, and what Flux makes of B."""

from dataclasses import dataclass, field

from scripts.testbed import manifests
from scripts.testbed.checkout import SECRET_FIELDS

NS = "scenario-ns"
"""Stands for the namespace of one run. Put it in the name of anything cluster-scoped."""
URL = "scenario-url"
"""Stands for the address of the run's git repository."""
REGISTRY = "scenario-registry"
"""Stands for the host of the OCI registry."""
CANARY = "canary"
"""Every secret value holds this word, and no output may."""
SOPS = {"provider": "sops", "secretRef": {"name": "sops-age"}}
K = "kustomize.toolkit.fluxcd.io/"


@dataclass(frozen=True)
class Encrypted:
    """A file's content that sops encrypts. `rule` holds the settings of a creation rule in `.sops.yaml`."""

    content: object
    rule: dict = field(default_factory=lambda: {"encrypted_regex": SECRET_FIELDS})


@dataclass(frozen=True)
class Packaged:
    """A file that is the archive of a chart with these files."""

    files: dict


@dataclass(frozen=True)
class Pushed(Packaged):
    """A chart that goes to REGISTRY/NS/NAME instead of git, under its version and these tags."""

    tags: tuple = ()


@dataclass(frozen=True)
class ByHand:
    """A write that does not come from git.

    `verb` is `apply` (on the server side), `patch` or `delete`. `await refusal` applies the object, and waits until
    a new admission policy guards it against deletion.
    """

    verb: str
    manifest: dict
    manager: str = "kubectl-patch"


@dataclass(frozen=True)
class Scenario:
    """A file's content is text, an object, a list of those, `Encrypted`, `Packaged` or `Pushed`.

    A root Kustomization applies `cluster/`, which holds `fleet.yaml` and `apps.yaml` unless `before` says otherwise.
    """

    name: str
    before: dict
    """The files of commit A."""
    after: dict
    """The files that commit B changes, with None for one that it removes."""
    expect: dict | None = None
    """The action of each "Kind/name" that is not unchanged. A generated scenario leaves that to the controllers."""
    fails: bool = False
    """Something is not Ready after commit B."""
    says: str = ""
    """Words that the output must hold."""
    keyless_says: str = ""
    """Words that it must hold without `--decrypt`."""
    first: tuple = ()
    """What is done `ByHand` before Flux sees commit A."""
    drift: tuple = ()
    """What is done `ByHand` after that."""
    built: dict | None = None
    """What each Kustomization builds at commit A, by name, where `flux build` cannot tell it."""
    flags: tuple = ()
    controller_flags: tuple = ()
    """Pairs of a controller and a flag that it runs with."""
    since: tuple = ()
    """The first Flux that has those flags."""
    cause: str = ""
    """The "Kind/name" that `status` must name first after commit B."""
    starts_failing: bool = False
    """A HelmRelease is not Ready at commit A."""
    is_passing: bool = False
    """The result lasts only until Flux reconciles again, so it is judged before that."""

    @property
    def has_releases(self):
        return "--helm" in self.flags

    @property
    def changes_secrets(self):
        return any(isinstance(content, Encrypted) for content in self.after.values())

    @property
    def files(self):
        files = {"cluster/fleet.yaml": source(), "cluster/apps.yaml": kustomization(), **self.before}
        return {path: content for path, content in files.items() if content is not None}


def source(name="fleet", **spec):
    # With a long interval, nothing is reconciled until the harness asks for it.
    return manifests.git_repository(name, NS, URL, interval="24h", **spec)


def kustomization(name="apps", source="fleet", **spec):
    return manifests.flux_kustomization(name, NS, source, interval="24h", **spec)


ROOT_SOURCE = source("root")
ROOT = kustomization("cluster", "root", decryption=SOPS)
