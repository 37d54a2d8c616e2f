"""`--help`, with the flags grouped by purpose."""

from typing import Any

from typer.core import TyperCommand

_GROUPS = {
    "Choosing": "namespace all_namespaces selector recursive cluster_path path kustomization_file ignore_not_found",
    "Comparing": "base since dry_run cause no_merge remote_context exhaustive check_images scratch_cluster schemas",
    "Sources": "revision untracked fetch mirror offline local_sources ignore_paths",
    "Rendering": "helm flux_version kube_version api_versions substitute substitute_file strict_substitute "
    "enable_alpha_plugins enable_exec no_cache in_memory_build",
    "Secrets": "decrypt failure_policy show_secrets",
    "Output": "output output_dir fail_on hide unified markdown_file markdown_limit markdown_plain html_file "
    "report_url color progress_bar verbose",
    "Running": "timeout concurrency help",
    "Connecting, as kubectl does": "kubeconfig context cluster user server token as_user as_group as_uid as_user_extra "
    "certificate_authority client_certificate client_key tls_server_name insecure_skip_tls_verify request_timeout "
    "disable_compression",
}
_OWN = "Options"


def grouped(options: list[Any]) -> dict[str, list[Any]]:
    """A command's own flags come first."""
    titles = {name: title for title, names in _GROUPS.items() for name in names.split()}
    shown = [option for option in options if option.param_type_name == "option" and not option.hidden]
    groups = {title: [o for o in shown if titles.get(o.name, _OWN) == title] for title in (_OWN, *_GROUPS)}
    return {title: own for title, own in groups.items() if own}


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, options in grouped(self.get_params(ctx)).items():
            with formatter.section(title):
                formatter.write_dl([option.get_help_record(ctx) for option in options])
