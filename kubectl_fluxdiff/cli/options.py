"""The flags that several commands share."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from kubectl_fluxdiff.model.checks import Checks, ScratchCluster
from kubectl_fluxdiff.support.records import record


def flag(names: str, help: str, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(*names.split(), help=help, metavar=metavar, **settings)


Format = Literal["text", "flux", "name", "json", "yaml", "markdown", "github", "html", "sarif", "junit"]

Words = Annotated[list[str] | None, typer.Argument(metavar="[ks|hr|rset] [NAME]...", show_default=False)]
LocalSources = Annotated[
    list[str] | None, flag("--local-sources", "Folders that hold sources, as Kind/namespace/name=PATH.", "LIST")
]
ClusterPaths = Annotated[
    list[str] | None,
    flag("--cluster-path", "With no cluster: a cluster's folder. Repeat it for several. Default: all.", "PATH"),
]
DryRun = Annotated[bool, flag("--dry-run", "Use no cluster: specs and variables come from the checkout.")]
Fetch = Annotated[bool, flag("--fetch", "Fetch other git and OCI sources, with your own credentials.")]
Decrypt = Annotated[bool, flag("--decrypt", "Run your sops to decrypt. Without it, no key service is contacted.")]


@record
class ScopeOptions:
    path: Annotated[
        list[str] | None,
        flag("--path", "The named Kustomization's folder, or with no name plain overlays. Repeatable.", "PATH"),
    ] = None
    recursive: Annotated[bool, flag("-r --recursive", "Include the named Kustomization's descendants.")] = False
    selector: Annotated[str | None, flag("-l --selector", "Only Kustomizations with these labels.", "LABELS")] = None
    all_namespaces: Annotated[bool, flag("-A --all-namespaces", "With no NAME, disregard -n.")] = False
    kustomization_file: Annotated[
        str | None, flag("--kustomization-file", "Take the named Kustomization's spec from this file.", "FILE")
    ] = None
    ignore_not_found: Annotated[
        bool, flag("--ignore-not-found", "Treat a --kustomization-file that the cluster lacks as new.")
    ] = False
    cluster_path: ClusterPaths = None
    local_sources: LocalSources = None


@record
class RenderingOptions:
    ignore_paths: Annotated[
        list[str] | None, flag("--ignore-paths", "Patterns to leave out, as in .gitignore.", "LIST")
    ] = None
    substitute: Annotated[list[str] | None, flag("--substitute", "Set a post-build variable.", "NAME=VALUE")] = None
    substitute_file: Annotated[
        list[str] | None, flag("--substitute-file", "Set variables from NAME=VALUE lines.", "FILE")
    ] = None
    strict_substitute: Annotated[bool, flag("--strict-substitute", "Make an unset variable an error.")] = False
    decrypt: Decrypt = False
    failure_policy: Annotated[
        Literal["fail", "skip"] | None, flag("--failure-policy", "What a broken SOPS file does. Default: fail.")
    ] = None
    helm: Annotated[
        bool | None,
        flag(
            "--helm/--no-helm",
            "Render every HelmRelease, or none. By default a diff renders those that it reaches.",
            show_default=False,
        ),
    ] = None
    enable_alpha_plugins: Annotated[bool, flag("--enable-alpha-plugins", "Run kustomize plugins.")] = False
    enable_exec: Annotated[bool, flag("--enable-exec", "Also run KRM exec functions.")] = False
    in_memory_build: Annotated[
        bool, flag("--in-memory-build", "Accepted as flux's; nothing writes to the checkout.")
    ] = False
    kube_version: Annotated[
        str | None, flag("--kube-version", "With no cluster: the Kubernetes version to assume.", "VERSION")
    ] = None
    flux_version: Annotated[
        str | None,
        flag(
            "--flux-version",
            "The Flux to predict. Default: the cluster's or the checkout's, else the newest.",
            "VERSION",
        ),
    ] = None
    api_versions: Annotated[
        list[str] | None,
        flag("--api-versions", "With no cluster: more APIs for charts, as group/version/Kind.", "LIST"),
    ] = None
    fetch: Fetch = False
    no_cache: Annotated[bool, flag("--no-cache", "Read and write no cached output of kustomize or helm.")] = False


@record
class JudgingOptions:
    check_images: Annotated[bool, flag("--check-images", "Ask the registry whether each new image exists.")] = False
    scratch_cluster: Annotated[
        ScratchCluster,
        flag(
            "--scratch-cluster",
            "With no cluster: judge with a throwaway API server. auto does if it finds the programs.",
            envvar="FLUXDIFF_SCRATCH_CLUSTER",
        ),
    ] = "auto"
    schemas: Annotated[
        list[str] | None, flag("--schemas", "CRDs, or a catalogue of schemas. Repeatable.", "FOLDER|URL")
    ] = None

    @property
    def checks(self) -> Checks:
        return Checks(self.check_images, self.scratch_cluster, tuple(self.schemas or ()))


@record
class OutputOptions:
    output: Annotated[Format, flag("-o --output", "The output format.")] = "text"
    markdown_file: Annotated[
        str | None, flag("--markdown-file", "Also write what -o markdown prints to this file.", "FILE")
    ] = None
    html_file: Annotated[str | None, flag("--html-file", "Also write what -o html prints to this file.", "FILE")] = None
    markdown_limit: Annotated[int, flag("--markdown-limit", "Cut Markdown to this size.", "BYTES", min=2000)] = 65_536
    markdown_plain: Annotated[bool, flag("--markdown-plain", "Write Markdown with no HTML, and so no folds.")] = False
    report_url: Annotated[
        str, flag("--report-url", "Link Markdown to the whole report at this address.", "URL", show_default=False)
    ] = ""


@record
class DiffOptions:
    hide: Annotated[
        list[str] | None, flag("--hide", "Fold away the diffs of KIND, or KIND:/json/pointer. * is any text.", "RULE")
    ] = None
    unified: Annotated[int, flag("-U --unified", "The lines of context around a change.", "N", min=0)] = 3


@record
class GeneralOptions:
    namespace: Annotated[
        str | None,
        flag("-n --namespace", "Default: the context's, then $FLUX_SYSTEM_NAMESPACE or flux-system.", "NAME"),
    ] = None
    revision: Annotated[
        str | None, flag("--revision", "Take this commit in place of the working tree. status looks for it.", "REF")
    ] = None
    untracked: Annotated[
        bool, flag("--untracked/--no-untracked", "Count the files that git neither tracks nor ignores.")
    ] = True
    timeout: Annotated[str, flag("--timeout", "Give up after this long.", "DURATION")] = "5m"
    concurrency: Annotated[int, flag("--concurrency", "Most requests to the cluster at once.", "N", min=1)] = 16
    mirror: Annotated[
        list[str] | None, flag("--mirror", "Download from TO whatever has an address that begins with FROM.", "FROM=TO")
    ] = None
    offline: Annotated[bool, flag("--offline", "Download nothing: use the cache alone.")] = False
    color: Annotated[Literal["auto", "always", "never"], flag("--color", "auto needs a terminal and no NO_COLOR.")] = (
        "auto"
    )
    progress_bar: Annotated[bool, flag("--progress-bar/--no-progress-bar", "Show progress on a terminal.")] = True
    verbose: Annotated[bool, flag("-v --verbose", "Log requests and commands.")] = False
    kubeconfig: Annotated[str | None, flag("--kubeconfig", "The kubeconfig to use.", "FILE")] = None
    context: Annotated[str | None, flag("--context", "The kubeconfig context to use.", "NAME")] = None
    cluster: Annotated[str | None, flag("--cluster", "The kubeconfig cluster to use.", "NAME")] = None
    user: Annotated[str | None, flag("--user", "The kubeconfig user to use.", "NAME")] = None
    server: Annotated[str | None, flag("-s --server", "The API server's address.", "URL")] = None
    token: Annotated[str | None, flag("--token", "A bearer token for the API server.", "TOKEN")] = None
    as_user: Annotated[str | None, flag("--as", "A user to impersonate.", "NAME")] = None
    as_group: Annotated[list[str] | None, flag("--as-group", "A group to impersonate.", "NAME")] = None
    as_uid: Annotated[str | None, flag("--as-uid", "A UID to impersonate.", "UID")] = None
    as_user_extra: Annotated[list[str] | None, flag("--as-user-extra", "An extra to impersonate.", "KEY=VALUE")] = None
    certificate_authority: Annotated[str | None, flag("--certificate-authority", "The server's CA.", "FILE")] = None
    client_certificate: Annotated[str | None, flag("--client-certificate", "A client certificate.", "FILE")] = None
    client_key: Annotated[str | None, flag("--client-key", "The client certificate's key.", "FILE")] = None
    tls_server_name: Annotated[
        str | None, flag("--tls-server-name", "The name in the server's certificate.", "NAME")
    ] = None
    insecure_skip_tls_verify: Annotated[bool, flag("--insecure-skip-tls-verify", "Do not verify the server.")] = False
    request_timeout: Annotated[
        str, flag("--request-timeout", "Give up on one request after this long.", "DURATION")
    ] = "0"
    disable_compression: Annotated[bool, flag("--disable-compression", "Ask for uncompressed answers.")] = False
    # This flag of flux is accepted and ignored, because we always follow the context's namespace.
    ns_follows_kube_context: Annotated[bool, flag("--ns-follows-kube-context", "", hidden=True)] = False
    # These tune Go's client. They are accepted and ignored, so that command lines written for flux still work.
    go_client_tuning: Annotated[
        list[str] | None, flag("--cache-dir --kube-api-burst --kube-api-qps", "", hidden=True)
    ] = None


def with_option_groups(command: Callable[..., int]) -> Callable[..., int]:
    """The command as typer must see it: with each group's fields in place of the group."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in declared.items() if dataclasses.is_dataclass(p.annotation)
    }
    evaluations = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def call(**values: Any) -> int:
        built = {
            name: group(**{field: values.pop(field) for field in evaluations[name]}) for name, group in groups.items()
        }
        return command(**values, **built)

    parameters = [p for name, p in declared.items() if name not in groups]
    parameters += [p for fields in evaluations.values() for p in fields.values()]
    call.__dict__["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call
