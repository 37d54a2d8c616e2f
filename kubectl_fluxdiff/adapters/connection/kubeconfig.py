"""Which cluster to reach and as whom: the kubeconfig under kubectl's flags, as client-go's DirectClientConfig has it.

This loads at start-up, so it imports nothing that speaks to a network.
"""

import base64
import os
from dataclasses import field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from kubectl_fluxdiff.adapters.connection.kubeconfig_files import Kubeconfig, Section, load_kubeconfig
from kubectl_fluxdiff.support.errors import ClusterError
from kubectl_fluxdiff.support.records import record, secret_record

SERVICE_ACCOUNT_FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_INTERACTIVE_MODES = ("Never", "IfAvailable", "Always")


@record
class ConnectionFlags:
    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None
    user: str | None = None
    namespace: str | None = None
    server: str | None = None
    token: str | None = field(default=None, repr=False)
    as_user: str | None = None
    as_uid: str | None = None
    certificate_authority: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    tls_server_name: str | None = None
    as_groups: tuple[str, ...] = ()
    as_user_extra: list[str] | None = None
    disable_compression: bool = False
    insecure_skip_tls_verify: bool = False
    request_timeout: float | None = None


@secret_record
class ClientCertificate:
    certificate: bytes
    key: bytes


@secret_record
class ExecPlugin:
    command: tuple[str, ...]
    env: dict[str, str]
    api_version: str
    interactive_mode: str
    install_hint: str
    wants_cluster_info: bool
    cluster_config: Any


@secret_record
class Login:
    """The ways in which the user's entry proves who they are."""

    token: str = ""
    token_file: Path | None = None
    user_and_password: str = ""
    certificate: ClientCertificate | None = None
    plugin: ExecPlugin | None = None
    oidc: dict[str, str] | None = None


@record
class Connection:
    server: str
    namespace: str | None = None
    authority: bytes = field(default=b"", repr=False)
    insecure: bool = False
    tls_server_name: str = ""
    proxy_url: str = field(default="", repr=False)
    disable_compression: bool = False
    login: Login = Login()
    impersonation_headers: tuple[tuple[str, str], ...] = ()
    request_timeout: float | None = None
    context: str = ""

    @property
    def impersonates(self) -> bool:
        return bool(self.impersonation_headers)


def load_connection(flags: ConnectionFlags) -> Connection:
    config = load_kubeconfig(flags.kubeconfig)
    context, cluster, user = _select(config, flags)
    cluster = _cluster_under_flags(cluster, flags)
    user = _user_under_flags(user, flags)
    server = _server_url(cluster)
    # kubectl sends no credentials in the clear.
    uses_tls = server.startswith("https:")
    authority = _pem(cluster, "certificate-authority") if uses_tls else b""
    if authority and cluster.flag("insecure-skip-tls-verify"):
        raise cluster.error("a certificate authority and insecure-skip-tls-verify exclude each other; drop one")
    return Connection(
        server=server,
        namespace=flags.namespace or context.text("namespace") or None,
        authority=authority,
        insecure=cluster.flag("insecure-skip-tls-verify"),
        tls_server_name=cluster.text("tls-server-name"),
        proxy_url=cluster.text("proxy-url"),
        disable_compression=cluster.flag("disable-compression"),
        login=_login(user, cluster) if uses_tls else Login(),
        impersonation_headers=_impersonation_headers(user),
        request_timeout=flags.request_timeout or None,
        context=flags.context or config.current_context,
    )


def _select(config: Kubeconfig, flags: ConnectionFlags) -> tuple[Section, Section, Section]:
    """The context, cluster and user in force."""
    context_name = flags.context or config.current_context
    context = config.find("context", context_name, required=bool(context_name))
    cluster_name = flags.cluster or context.text("cluster")
    cluster = config.find("cluster", cluster_name, required=bool(flags.cluster or (cluster_name and not flags.server)))
    user = config.find("user", flags.user or context.text("user"), required=bool(flags.user))
    if flags.server or cluster.file:
        return context, cluster, user
    if context_name:
        raise context.error("it names no cluster; add one or pass --cluster")
    if not config.is_empty:
        raise ClusterError(
            f"kubeconfig {config.places} has no current context; pass --context or run `kubectl config use-context`"
        )
    if in_cluster := _service_account():
        return in_cluster
    raise ClusterError(
        f"no kubeconfig was found at {config.places}; set KUBECONFIG or pass --kubeconfig. "
        "With no cluster, use `diff --base REF`, or pass --dry-run to `build`, `get` or `trace`"
    )


def _service_account() -> tuple[Section, Section, Section] | None:
    """What a pod is given, in the shape of a kubeconfig's entries."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    token, authority, namespace = (SERVICE_ACCOUNT_FOLDER / name for name in ("token", "ca.crt", "namespace"))
    if not (host and port and os.path.isfile(token)):
        return None
    try:
        own_namespace = namespace.read_text(errors="replace").strip()
    except OSError:
        own_namespace = ""
    cluster = {
        "server": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "certificate-authority": str(authority) if authority.exists() else "",
    }
    context = {"namespace": os.environ.get("POD_NAMESPACE") or own_namespace}
    return Section(context), Section(cluster), Section({"tokenFile": str(token)})


def _cluster_under_flags(cluster: Section, flags: ConnectionFlags) -> Section:
    values = dict(cluster.values)
    if flags.server:
        values["server"] = flags.server
    if flags.server or flags.tls_server_name:
        values["tls-server-name"] = flags.tls_server_name
    if flags.certificate_authority or flags.insecure_skip_tls_verify:
        values |= _file_flag("certificate-authority", flags.certificate_authority)
        values["insecure-skip-tls-verify"] = flags.insecure_skip_tls_verify
    if flags.disable_compression:
        values["disable-compression"] = True
    return Section(values, cluster.file, cluster.label)


def _user_under_flags(user: Section, flags: ConnectionFlags) -> Section:
    values = dict(user.values)
    if flags.token:
        values |= {"token": flags.token, "tokenFile": None}
    if flags.client_certificate:
        values |= _file_flag("client-certificate", flags.client_certificate)
    if flags.client_key:
        values |= _file_flag("client-key", flags.client_key)
    extra: dict[str, list[str]] = {}
    for key, _, value in (assignment.partition("=") for assignment in flags.as_user_extra or ()):
        extra.setdefault(key, []).append(value)
    impersonation = {
        "as": flags.as_user,
        "as-uid": flags.as_uid,
        "as-groups": list(flags.as_groups),
        "as-user-extra": extra,
    }
    values |= {key: value for key, value in impersonation.items() if value}
    return Section(values, user.file, user.label)


def _file_flag(key: str, path: str | None) -> dict[str, str | None]:
    return {key: path and os.path.abspath(path), f"{key}-data": None}


def _server_url(cluster: Section) -> str:
    """Return the server's URL without any user name or password, because errors show it."""
    server = cluster.text("server")
    if not server:
        raise cluster.error("it has no server; add one or pass --server")
    try:
        url = urlsplit(server if "://" in server else f"http://{server}")
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc
    except ValueError:
        is_valid = False
    if not is_valid:
        raise cluster.error("the server must be a URL such as https://host:6443")
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


def _pem(section: Section, key: str) -> bytes:
    path, inline = section.path(key), section.text(f"{key}-data")
    if path and inline:
        raise section.error(f"{key} and {key}-data are both set; drop one")
    try:
        return path.read_bytes() if path else base64.b64decode("".join(inline.split()), validate=True)
    except OSError as error:
        # Someone may have pasted the key itself where its path belongs.
        shown = "" if len(str(path)) > 200 or "\n" in str(path) else f" {path}"
        raise section.error(f"cannot read {key}{shown}: {error.strerror}") from None
    except ValueError:
        raise section.error(f"{key} is not a path" if path else f"{key}-data is not base64") from None


def _login(user: Section, cluster: Section) -> Login:
    token, token_file = user.text("token"), user.path("tokenFile")
    name, password = user.text("username"), user.text("password")
    if (token or token_file) and (name or password):
        raise user.error("a token and a username or password exclude each other; drop one")
    if user.section("exec").values and user.section("auth-provider").values:
        raise user.error("exec and auth-provider exclude each other; drop one")
    certificate = _client_certificate(user)
    has_header = bool(token or token_file or name)
    return Login(
        token=token,
        token_file=token_file,
        user_and_password=f"{name}:{password}" if name else "",
        certificate=certificate,
        plugin=None if has_header or certificate else _exec_plugin(user.section("exec"), cluster),
        oidc=None if has_header else _oidc_settings(user.section("auth-provider")),
    )


def _client_certificate(user: Section) -> ClientCertificate | None:
    if not (certificate := _pem(user, "client-certificate")):
        return None
    if not (key := _pem(user, "client-key")):
        raise user.error("the client certificate has no key; add client-key or client-key-data")
    return ClientCertificate(certificate, key)


def _exec_plugin(plugin: Section, cluster: Section) -> ExecPlugin | None:
    if not plugin.values:
        return None
    command, api_version = plugin.text("command"), plugin.text("apiVersion")
    mode = plugin.text("interactiveMode") or ("IfAvailable" if api_version.endswith("beta1") else "")
    arguments = plugin.texts("args")
    env = {variable.text("name"): variable.text("value") for variable in plugin.sections("env")}
    if not command:
        raise plugin.error("exec has no command")
    if api_version not in _EXEC_VERSIONS:
        raise plugin.error(f"exec's apiVersion must be {' or '.join(_EXEC_VERSIONS)}")
    if mode not in _INTERACTIVE_MODES:
        raise plugin.error(f"exec's interactiveMode must be one of {', '.join(_INTERACTIVE_MODES)}")
    if any(not name or "=" in name for name in env) or "\0" in "".join((command, *arguments, *env, *env.values())):
        raise plugin.error("exec has a variable without a proper name, or a NUL character")
    extensions = {item.text("name"): item.values.get("extension") for item in cluster.sections("extensions")}
    return ExecPlugin(
        command=(str(plugin.path("command")) if os.path.dirname(command) else command, *arguments),
        env=env,
        api_version=api_version,
        interactive_mode=mode,
        install_hint=plugin.text("installHint").strip(),
        wants_cluster_info=plugin.flag("provideClusterInfo"),
        cluster_config=extensions.get("client.authentication.k8s.io/exec"),
    )


def _oidc_settings(provider: Section) -> dict[str, str] | None:
    if not provider.values:
        return None
    if (name := provider.text("name")) != "oidc":
        raise provider.error(f'kubectl has no auth-provider "{name}"; use your provider\'s exec plugin instead')
    settings = provider.section("config")
    return {key: value for key in settings.values if (value := settings.text(key))}


def _impersonation_headers(user: Section) -> tuple[tuple[str, str], ...]:
    extra = user.section("as-user-extra")
    headers = [("Impersonate-User", user.text("as")), ("Impersonate-Uid", user.text("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.texts("as-groups")]
    headers += [(f"Impersonate-Extra-{quote(key, '')}", value) for key in extra.values for value in extra.texts(key)]
    headers = [(name, value) for name, value in headers if value]
    if headers and not user.text("as"):
        raise user.error("impersonating a group, uid or extra needs a user too; pass --as")
    return tuple(headers)
