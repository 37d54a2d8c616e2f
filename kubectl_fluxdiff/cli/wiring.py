"""From flags to the parts that do the work."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.kustomize import Kustomize, PluginFlags
from kubectl_fluxdiff.adapters.sops import Sops
from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.options import RenderingOptions, ScopeOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.variables import given_variables
from kubectl_fluxdiff.engine.cluster_folder import label_of, only_cluster
from kubectl_fluxdiff.engine.clusters import ClusterRun, find_clusters
from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.engine.on_demand import Edits
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.settings import ClusterSettings, settings_of, source_named
from kubectl_fluxdiff.engine.snapshot import Snapshot
from kubectl_fluxdiff.engine.survey import Survey
from kubectl_fluxdiff.gocompat.label_selectors import Selector
from kubectl_fluxdiff.kinds.helm.on_demand import ReachedReleases
from kubectl_fluxdiff.kinds.kustomization.decryption.failure_policy import FailurePolicy
from kubectl_fluxdiff.kinds.kustomization.guessed_builds import start_builds, start_guessed_builds
from kubectl_fluxdiff.kinds.kustomization.overlay import Overlay, OverlayProducer
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.renderer import Renderer, RenderOptions
from kubectl_fluxdiff.kinds.registry import Toolbox, producer_of
from kubectl_fluxdiff.model import flux_releases
from kubectl_fluxdiff.model.builtin_kinds import KUBE_VERSION
from kubectl_fluxdiff.model.controllers import Versions
from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION, OVERLAY, OWNER_KINDS, Kind, ObjectId
from kubectl_fluxdiff.model.problems import Problem, counted
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sops.decryptor import Decryptor
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver, Target
from kubectl_fluxdiff.sources.store import SourceStore
from kubectl_fluxdiff.sources.trees import Entry
from kubectl_fluxdiff.states.choice import state_of
from kubectl_fluxdiff.states.cluster.roots import connect_early
from kubectl_fluxdiff.support.concurrency import CORES, Once, warm_up
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp

_EXTRA_SECONDS_PER_KUBECTL_START = 0.07
_SECONDS_WORTH_SAVING = 0.5


def folder_of(checkout: Checkout, flag: str, path: str) -> Path:
    folder = checkout.resolved(path)
    if checkout.kind(folder) is not Entry.FOLDER:
        where = f" in {checkout.revisions.revision}" if checkout.is_in_revision(folder) else ""
        raise FluxdiffError(f"{flag} {path}: there is no such folder{where}")
    return folder


class Wiring:
    def __init__(
        self,
        session: Session,
        scope: ScopeOptions,
        options: RenderingOptions,
        kind: Kind = KUSTOMIZATION,
        base: str | None = None,
        *,
        seeks_drift: bool = False,
    ) -> None:
        """`kind` is the one that the user asks about, and `base` is the commit of a review."""
        if options.enable_exec and not options.enable_alpha_plugins:
            raise FluxdiffError("--enable-exec needs --enable-alpha-plugins too")
        if options.helm is False and kind == HELM_RELEASE:
            raise FluxdiffError("--no-helm renders no HelmRelease, so it does not go with `hr`")
        if options.kube_version and not KUBE_VERSION.fullmatch(options.kube_version):
            raise FluxdiffError(f"{options.kube_version!r} is not a Kubernetes version, such as 1.33 or v1.33.2")
        self._flux_version = flux_releases.parsed(options.flux_version or "")
        if options.flux_version and not self._flux_version:
            raise FluxdiffError(f"{options.flux_version!r} is not a version of Flux, such as 2.8 or v2.8.3")
        self._session = session
        self._scope = scope
        self._options = options
        self._kind = kind
        self.base = base
        self._seeks_drift = seeks_drift
        self._edits: Once[Edits] = Once()
        self._store = SourceStore(session.fetcher() if options.fetch else None)
        self._surveys: Once[Survey] = Once()
        self.variables = given_variables(options)
        self.settings = settings_of(session.checkout, base)
        self.local_sources = self._folders(self.settings.sources) | dict(
            _local_source(session.checkout, entry) for entry in comma_list(scope.local_sources)
        )
        self._paths = self._given_folders("--path", scope.path)
        self._shared: Once[Any] = Once()
        self.path = next(iter(self._paths), None)
        self.kustomize = Kustomize(session.runtime, PluginFlags(options.enable_alpha_plugins, options.enable_exec))
        if not options.no_cache:
            warm_up(self.kustomize.version)
        policy = FailurePolicy(options.failure_policy) if options.failure_policy else None
        self.renderer = Renderer(
            self.kustomize,
            Decryptor(Sops(session.runtime)) if options.decrypt else None,
            RenderOptions(
                tuple(comma_list(options.ignore_paths)),
                options.strict_substitute,
                policy,
                session.fetcher,
                not options.no_cache,
            ),
            session.secrets,
        )

    def setup(self, cluster: Cluster | None, *, for_diff: bool = False, own: ClusterSettings | None = None) -> RunSetup:
        """`own` is what .fluxdiff.yaml says of the cluster."""
        session, options, own = self._session, self._options, own or ClusterSettings("")
        if cluster and (options.kube_version or options.api_versions):
            flag = "--kube-version" if options.kube_version else "--api-versions"
            raise FluxdiffError(f"{flag} is for runs with no cluster: diff --base, validate, or build --dry-run")
        variables, apis = {**own.variables, **self.variables}, tuple(comma_list(options.api_versions))
        tools = Toolbox(session.runtime, self.renderer, cluster, for_diff, variables, own.defaults, apis, self._shared)
        tools = replace(tools, seeks_drift=self._seeks_drift)
        renders_all = options.helm or self._kind == HELM_RELEASE
        found = {kind: producer_of(kind, tools) for kind in OWNER_KINDS if kind != HELM_RELEASE or renders_all}
        on_demand = None
        if for_diff and not renders_all and options.helm is None:
            helm = partial(producer_of, HELM_RELEASE, replace(tools, is_on_demand=True))
            on_demand = ReachedReleases(helm, reaches_all=self._seeks_drift)
        if self.path and cluster is None:
            found[OVERLAY] = OverlayProducer(self.renderer, self.variables)
        return RunSetup(
            found,
            session.runtime,
            session.checkout,
            session.secrets,
            cluster,
            for_diff,
            lambda counts: session.console.progress(f"rendered {', '.join(map(counted, counts.values(), counts))}"),
            external=self.settings.external,
            local_sources=self.local_sources,
            fallback_sources=self._folders(self.settings.fallback_sources),
            versions=self._with_flags(own.versions),
            base_versions=self._with_flags(own.base_versions),
            on_demand=on_demand,
            edits=self._edits,
            store=self._store,
            surveys=self._surveys,
        )

    def _with_flags(self, settings: Versions) -> Versions:
        kubernetes = self._options.kube_version or settings.kubernetes
        return (
            Versions(self._flux_version, kubernetes) if self._flux_version else replace(settings, kubernetes=kubernetes)
        )

    def query(self, names: tuple[str, ...], cluster: Cluster | None) -> Query:
        scope, options = self._scope, self._session.options
        is_overlay = self.is_overlay(names) and cluster is None
        names_one_kustomization = len(names) == 1 and self._kind == KUSTOMIZATION
        needs_name = scope.kustomization_file or (scope.path and not is_overlay)
        if needs_name and not names_one_kustomization:
            flag = "--kustomization-file" if scope.kustomization_file else "--path"
            just_one = ", and just one" if len(names) > 1 else ""
            raise FluxdiffError(f"{flag} needs the Kustomization's NAME{just_one}")
        if len(self._paths) > 1 and not is_overlay:
            raise FluxdiffError("a Kustomization has one folder; repeat --path only for plain overlays, with no NAME")
        if cluster and scope.cluster_path:
            raise FluxdiffError("--cluster-path is for runs with no cluster: diff --base, or build --dry-run")
        return Query(
            names=names,
            namespaces=self._session.namespaces(cluster),
            only_namespace=None if scope.all_namespaces else options.namespace,
            recursive=scope.recursive,
            selector=Selector(scope.selector) if scope.selector else None,
            path=None if is_overlay else self.path,
            kustomization_file=Path(scope.kustomization_file) if scope.kustomization_file else None,
            ignore_not_found=scope.ignore_not_found,
            kind=self._kind,
            seeks_everywhere=not options.namespace and bool(cluster or not self.path),
            root=partial(Overlay.at, self._session.checkout, self.path) if is_overlay and self.path else None,
        )

    @property
    def cluster_folders(self) -> list[Path]:
        return self._given_folders("--cluster-path", self._scope.cluster_path)

    def _given_folders(self, flag: str, paths: list[str] | None) -> list[Path]:
        return list(dict.fromkeys(folder_of(self._session.checkout, flag, path) for path in paths or ()))

    def is_overlay(self, names: tuple[str, ...]) -> bool:
        return bool(self.path) and not names and self._kind == KUSTOMIZATION

    def runs(
        self, names: tuple[str, ...], cluster: Cluster | None, *, for_diff: bool = False, one: bool = False
    ) -> tuple[list[ClusterRun], list[Problem]]:
        """One run for the live cluster, or else one for each cluster folder or overlay, and the search's warnings.

        With `one`, several are an error.
        """
        checkout, query = self._session.checkout, self.query(names, cluster)
        setup = self.setup(cluster, for_diff=for_diff)
        if cluster:
            return [ClusterRun(cluster.connection.context, setup, query)], []
        folders, problems = self.cluster_folders, list[Problem]()
        if query.root:
            if one and len(self._paths) > 1:
                raise FluxdiffError("this command takes one --path; only `diff` takes several")
            overlays = {label_of(checkout, path): partial(Overlay.at, checkout, path) for path in self._paths}
            return [ClusterRun(name, setup, replace(query, root=root)) for name, root in overlays.items()], []
        if query.kustomization_file and not folders:
            return [ClusterRun(label_of(checkout, self.path) if self.path else "", setup, query)], []
        if not folders:
            paths, problems = find_clusters(setup, self.settings, self.base)
            folders = [checkout.root / path for path in paths]
        if one or query.path or not folders:
            folders = [only_cluster(checkout, folders)]
        return [
            self._run(folder, replace(query, among_others=len(folders) > 1), for_diff) for folder in folders
        ], problems

    def _run(self, folder: Path, query: Query, for_diff: bool) -> ClusterRun:
        name = label_of(self._session.checkout, folder)
        setup = self.setup(None, for_diff=for_diff, own=self.settings.clusters.get(clamp(name)))
        return ClusterRun(name, setup, replace(query, cluster_path=folder))

    def _folders(self, sources: Mapping[ObjectId, str]) -> dict[ObjectId, Path]:
        return {id: self._session.checkout.root / path for id, path in sources.items()}

    def prefetch(self, run: ClusterRun, *others: ClusterRun) -> None:
        """Start the builds of the roots and the first requests, while the rest of the program loads."""
        setup, query = run.setup, run.query
        if setup.cluster and self.path:
            self._guess_builds(setup, self.path, recursive=query.recursive)
        elif self.base and query.cluster_path:
            self._guess_builds(setup, query.cluster_path, recursive=False)
            start_builds(
                self.renderer, [self._guess(o.setup, o.query.cluster_path) for o in others if o.query.cluster_path]
            )
        self._session.console.progress("reading the cluster" if setup.cluster else "rendering")
        connect_early(setup, query)

    def _guess_builds(self, setup: RunSetup, folder: Path, *, recursive: bool) -> None:
        # A review renders every Kustomization that makes others, whatever has changed.
        start_guessed_builds(
            self.renderer, self._guess(setup, folder), recursive=recursive, parents=self.base is not None
        )

    def _guess(self, setup: RunSetup, folder: Path) -> Target:
        root, objects = setup.checkout.root_of(folder), RecordedInputs(World(None, setup.secrets), Reads())
        tree = SourceResolver(setup.checkout, setup.store, objects, Locations()).default_artifact(root)
        return Target(tree, clamp(folder.relative_to(root).as_posix()), Kustomization({}))

    def evaluate(self, run: ClusterRun) -> Snapshot:
        """Evaluate only the merge, for the commands that compare nothing."""
        self.prefetch(run)
        return state_of(run.setup).snapshot(run.query)

    def checkout_warnings(self) -> list[Problem]:
        """A plain overlay has no source to warn of the state that the checkout is in."""
        session = self._session
        warnings = session.checkout.files_to_commit().warnings()
        return [Gate(session.secrets).problem(Problem("warning", warning, about_run=True)) for warning in warnings]

    def advice(self) -> list[Problem]:
        """Suggest installing kustomize, but only if that would have saved noticeable time in this run."""
        saving = self.kustomize.builds * _EXTRA_SECONDS_PER_KUBECTL_START / CORES
        if saving < _SECONDS_WORTH_SAVING or self.kustomize.command[0] != "kubectl":
            return []
        message = f"{self.kustomize.builds} builds ran in kubectl; installing kustomize would save {saving:.1f}s"
        return [Problem.warning(message)]


def _local_source(checkout: Checkout, entry: str) -> tuple[ObjectId, Path]:
    source, _, path = entry.partition("=")
    if not (path and (id := source_named(source))):
        raise FluxdiffError(
            f"--local-sources takes Kind/namespace/name=PATH, as in GitRepository/ns/name=., not {entry!r}"
        )
    return id, folder_of(checkout, "--local-sources", path)
