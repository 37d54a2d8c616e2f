"""From flags to the parts that do the work."""

import re
from pathlib import Path

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.kustomize import Kustomize, PluginFlags
from kubectl_fluxdiff.adapters.sops import Sops
from kubectl_fluxdiff.adapters.trees import read_file
from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.options import RenderingOptions, ScopeOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.concurrency import CORES
from kubectl_fluxdiff.discover.catalog import Catalog
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.head_start import head_start
from kubectl_fluxdiff.discover.selection import Query, Selection
from kubectl_fluxdiff.discover.sources import Locations, Sources
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.label_selectors import Selector
from kubectl_fluxdiff.model.objects import SOURCE_GROUP, ObjectId
from kubectl_fluxdiff.model.problems import Problem, counted
from kubectl_fluxdiff.paths import clamp
from kubectl_fluxdiff.render.decryption.failure_policy import FailurePolicy
from kubectl_fluxdiff.render.renderer import Renderer, RenderOptions
from kubectl_fluxdiff.sops.decryptor import Decryptor

KUSTOMIZATION_WORDS = ("kustomization", "kustomizations", "ks")
_SOURCE_KINDS = ("GitRepository", "OCIRepository", "Bucket", "ExternalArtifact", "HelmChart")
_ASSIGNMENT = re.compile(r"""\s*(?:export\s+)?(\w+)\s*=\s*(?:"(.*)"|'(.*)'|(.*?))\s*""")
_EXTRA_SECONDS_PER_KUBECTL_START = 0.07
_SECONDS_WORTH_SAVING = 0.5


def name_in(words: list[str] | None) -> str | None:
    words = words or []
    names = words[1:] if words[:1] and words[0].lower() in KUSTOMIZATION_WORDS else words
    if len(names) > 1:
        raise FluxdiffError(f"expected [kustomization|ks] NAME, not {' '.join(words)!r}")
    kind, slash, name = names[0].rpartition("/") if names else ("", "", None)
    if slash and kind.lower() not in KUSTOMIZATION_WORDS:
        raise FluxdiffError(f"{names[0]!r} is not a name; give a namespace with -n, and a folder with --path")
    return name


def folder_of(flag: str, path: str) -> Path:
    if not Path(path).is_dir():
        raise FluxdiffError(f"{flag} {path}: there is no such folder")
    return Path(path).resolve()


class Wiring:
    def __init__(self, session: Session, scope: ScopeOptions, options: RenderingOptions) -> None:
        if options.enable_exec and not options.enable_alpha_plugins:
            raise FluxdiffError("--enable-exec needs --enable-alpha-plugins too")
        self._session = session
        self._scope = scope
        self._variables = _given_variables(options)
        self._local_sources = dict(map(_local_source, comma_list(scope.local_sources)))
        self.path = folder_of("--path", scope.path) if scope.path else None
        self.kustomize = Kustomize(session.runtime, PluginFlags(options.enable_alpha_plugins, options.enable_exec))
        policy = FailurePolicy(options.failure_policy) if options.failure_policy else None
        self.renderer = Renderer(
            self.kustomize,
            Decryptor(Sops(session.runtime)) if options.decrypt else None,
            RenderOptions(tuple(comma_list(options.ignore_paths)), options.strict_substitute, policy),
            session.secrets,
        )

    def fleet(self, cluster: Cluster | None, commit: str | None = None) -> Fleet:
        catalog = Catalog(cluster)
        sources = Sources(self._session.checkout, catalog, Locations(self._local_sources), commit)
        fleet = Fleet(self.renderer, catalog, sources, self._variables)
        fleet.on_progress = lambda count: self._session.console.progress(f"rendered {counted(count, 'Kustomization')}")
        return fleet

    def selection(self, name: str | None, cluster: Cluster | None, commit: str | None = None) -> Selection:
        scope = self._scope
        if name is None and (scope.path or scope.kustomization_file):
            raise FluxdiffError(f"{'--path' if scope.path else '--kustomization-file'} needs the Kustomization's NAME")
        if cluster and scope.cluster_path:
            raise FluxdiffError("--cluster-path is for runs with no cluster: diff --base, or build --dry-run")
        query = Query(
            name=name,
            namespaces=self._session.namespaces(cluster),
            only_namespace=None if scope.all_namespaces else self._session.options.namespace,
            recursive=scope.recursive,
            selector=Selector(scope.selector) if scope.selector else None,
            path=self.path,
            cluster_path=folder_of("--cluster-path", scope.cluster_path) if scope.cluster_path else None,
            kustomization_file=Path(scope.kustomization_file) if scope.kustomization_file else None,
            ignore_not_found=scope.ignore_not_found,
        )
        fleet = self.fleet(cluster, commit)
        selection = Selection(fleet, query)
        if cluster and self.path:
            root = self._session.checkout.root_of(self.path)
            folder = clamp(self.path.relative_to(root).as_posix())
            head_start(self.renderer, fleet.sources.default_artifact(root), folder, recursive=scope.recursive)
        self._session.console.progress("reading the cluster" if cluster else "rendering")
        selection.connect_early()
        return selection

    def advice(self) -> list[Problem]:
        """Said only where it would matter."""
        saving = self.kustomize.builds * _EXTRA_SECONDS_PER_KUBECTL_START / CORES
        if saving < _SECONDS_WORTH_SAVING or self.kustomize.command[0] != "kubectl":
            return []
        message = f"{self.kustomize.builds} builds ran in kubectl; installing kustomize would save {saving:.1f}s"
        return [Problem.warning(message)]


def _local_source(entry: str) -> tuple[ObjectId, Path]:
    source, _, path = entry.partition("=")
    typed, *place = source.split("/")
    kind = next((kind for kind in _SOURCE_KINDS if kind.lower() == typed.lower()), None)
    if not (kind and path) or len(place) != 2:
        raise FluxdiffError(
            f"--local-sources takes Kind/namespace/name=PATH, as in GitRepository/ns/name=., not {entry!r}"
        )
    return ObjectId(SOURCE_GROUP, kind, *place), folder_of("--local-sources", path)


def _given_variables(options: RenderingOptions) -> dict[str, str]:
    variables = {}
    for file in options.substitute_file or ():
        for number, line in enumerate(read_file(file).decode("utf-8-sig", "replace").splitlines(), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                if not (match := _ASSIGNMENT.fullmatch(line)) or "\ufffd" in line:
                    raise FluxdiffError("this line is not NAME=VALUE in UTF-8", file=file, line=number)
                variables[match[1]] = match[2] or match[3] or match[4] or ""
    for assignment in options.substitute or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise FluxdiffError("--substitute takes NAME=VALUE")
        variables[name] = value
    return variables
