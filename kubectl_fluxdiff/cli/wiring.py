"""From flags to the parts that do the work."""

import re
from pathlib import Path

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.kustomize import Kustomize, PluginFlags
from kubectl_fluxdiff.adapters.sops import Sops
from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.options import RenderingOptions, ScopeOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.concurrency import CORES
from kubectl_fluxdiff.discover.head_start import head_start
from kubectl_fluxdiff.discover.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.discover.query import Query
from kubectl_fluxdiff.discover.scope import connect_early
from kubectl_fluxdiff.discover.work_list import Setting
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.label_selectors import Selector
from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION, RESOURCE_SET, SOURCE_GROUP, Kind, ObjectId
from kubectl_fluxdiff.model.problems import Problem, counted
from kubectl_fluxdiff.paths import clamp
from kubectl_fluxdiff.render.decryption.failure_policy import FailurePolicy
from kubectl_fluxdiff.render.instance_producer import InstanceProducer
from kubectl_fluxdiff.render.kustomization_producer import KustomizationProducer
from kubectl_fluxdiff.render.producer import Producer
from kubectl_fluxdiff.render.renderer import Renderer, RenderOptions
from kubectl_fluxdiff.render.resource_set.producer import ResourceSetProducer
from kubectl_fluxdiff.sops.decryptor import Decryptor
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver
from kubectl_fluxdiff.sources.trees import read_file

KUSTOMIZATION_WORDS = ("kustomization", "kustomizations", "ks")
KIND_WORDS = {
    **dict.fromkeys(KUSTOMIZATION_WORDS, KUSTOMIZATION),
    **dict.fromkeys(("helmrelease", "helmreleases", "hr"), HELM_RELEASE),
    **dict.fromkeys(("resourceset", "resourcesets", "rset"), RESOURCE_SET),
}
_SOURCE_KINDS = ("GitRepository", "OCIRepository", "Bucket", "ExternalArtifact", "HelmChart")
_ASSIGNMENT = re.compile(r"""\s*(?:export\s+)?(\w+)\s*=\s*(?:"(.*)"|'(.*)'|(.*?))\s*""")
_EXTRA_SECONDS_PER_KUBECTL_START = 0.07
_SECONDS_WORTH_SAVING = 0.5


def subject_in(words: list[str] | None) -> tuple[Kind, str | None]:
    words = words or []
    kind = KIND_WORDS.get(words[0].lower()) if words else None
    names = words[1:] if kind else words
    if len(names) > 1:
        raise FluxdiffError(f"expected [kustomization|ks|helmrelease|hr] NAME, not {' '.join(words)!r}")
    prefix, slash, name = names[0].rpartition("/") if names else ("", "", None)
    if slash and prefix.lower() not in KIND_WORDS:
        raise FluxdiffError(f"{names[0]!r} is not a name; give a namespace with -n, and a folder with --path")
    return KIND_WORDS.get(prefix.lower()) or kind or KUSTOMIZATION, name


def folder_of(flag: str, path: str) -> Path:
    if not Path(path).is_dir():
        raise FluxdiffError(f"{flag} {path}: there is no such folder")
    return Path(path).resolve()


class Wiring:
    def __init__(
        self, session: Session, scope: ScopeOptions, options: RenderingOptions, kind: Kind = KUSTOMIZATION
    ) -> None:
        """`kind` is the one that the user asks about."""
        if options.enable_exec and not options.enable_alpha_plugins:
            raise FluxdiffError("--enable-exec needs --enable-alpha-plugins too")
        self._session = session
        self._scope = scope
        self._options = options
        self._kind = kind
        self.variables = _given_variables(options)
        self.local_sources = dict(map(_local_source, comma_list(scope.local_sources)))
        self.path = folder_of("--path", scope.path) if scope.path else None
        self.kustomize = Kustomize(session.runtime, PluginFlags(options.enable_alpha_plugins, options.enable_exec))
        policy = FailurePolicy(options.failure_policy) if options.failure_policy else None
        self.renderer = Renderer(
            self.kustomize,
            Decryptor(Sops(session.runtime)) if options.decrypt else None,
            RenderOptions(tuple(comma_list(options.ignore_paths)), options.strict_substitute, policy),
            session.secrets,
        )

    def setting(self, cluster: Cluster | None, *, for_diff: bool = False) -> Setting:
        """This is where each producer is registered."""
        producers: list[Producer] = [
            KustomizationProducer(self.renderer, self.variables),
            ResourceSetProducer(),
            InstanceProducer(self.kustomize),
        ]
        session = self._session
        if self._options.helm or self._kind == HELM_RELEASE:
            from kubectl_fluxdiff.cli.helm_wiring import helm_producer

            producers.append(helm_producer(session.runtime, self.kustomize, cluster, self._options, for_diff=for_diff))
        return Setting(
            {producer.kind: producer for producer in producers},
            session.checkout,
            session.secrets,
            cluster,
            for_diff,
            lambda count: session.console.progress(f"rendered {counted(count, 'Kustomization')}"),
        )

    def query(self, name: str | None, cluster: Cluster | None) -> Query:
        scope = self._scope
        if (name is None or self._kind != KUSTOMIZATION) and (scope.path or scope.kustomization_file):
            raise FluxdiffError(f"{'--path' if scope.path else '--kustomization-file'} needs the Kustomization's NAME")
        if cluster and scope.cluster_path:
            raise FluxdiffError("--cluster-path is for runs with no cluster: diff --base, or build --dry-run")
        return Query(
            name=name,
            namespaces=self._session.namespaces(cluster),
            only_namespace=None if scope.all_namespaces else self._session.options.namespace,
            recursive=scope.recursive,
            selector=Selector(scope.selector) if scope.selector else None,
            path=self.path,
            cluster_path=folder_of("--cluster-path", scope.cluster_path) if scope.cluster_path else None,
            kustomization_file=Path(scope.kustomization_file) if scope.kustomization_file else None,
            ignore_not_found=scope.ignore_not_found,
            kind=self._kind,
        )

    def prefetch(self, setting: Setting, query: Query) -> None:
        """Start a build and the first requests, while the rest of the program loads."""
        if setting.cluster and self.path:
            root = setting.checkout.root_of(self.path)
            tree = SourceResolver(
                setting.checkout, RecordedInputs(World(None, setting.secrets), Reads()), Locations()
            ).default_artifact(root)
            head_start(self.renderer, tree, clamp(self.path.relative_to(root).as_posix()), recursive=query.recursive)
        self._session.console.progress("reading the cluster" if setting.cluster else "rendering")
        connect_early(setting, query)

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
