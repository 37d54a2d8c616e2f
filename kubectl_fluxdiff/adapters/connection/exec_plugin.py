"""client-go's ExecCredential protocol, by which a kubeconfig's `exec` program issues a credential."""

import base64
import json
import os
import shutil
import sys
from datetime import datetime
from typing import TextIO

from kubectl_fluxdiff.adapters.connection.kubeconfig import ClientCertificate, Connection, ExecPlugin
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.support.errors import ClusterError, ProgramError
from kubectl_fluxdiff.support.records import secret_record


@secret_record
class Issued:
    token: str
    certificate: ClientCertificate | None
    expires: float | None


def run_exec_plugin(plugin: ExecPlugin, connection: Connection, runtime: Runtime) -> Issued:
    program = plugin.command[0]
    interactive = plugin.interactive_mode != "Never" and _is_terminal(sys.stdin)
    if plugin.interactive_mode == "Always" and not interactive:
        raise _error(plugin, "needs a terminal (interactiveMode is Always), and standard input is not one")
    # The program is sought on our PATH, and not on one that the plugin's `env` sets.
    if not (executable := shutil.which(program)):
        if os.path.dirname(program) and os.path.exists(program):
            raise _error(plugin, "is not executable")
        advice = plugin.install_hint or "install it and put it on PATH"
        raise _error(plugin, f"was not found; {advice}")
    spec: Json = {"interactive": interactive}
    if plugin.wants_cluster_info:
        spec["cluster"] = _cluster_info(plugin, connection)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    try:
        finished = runtime.run(
            [executable, *plugin.command[1:]],
            stdin=None if interactive else b"",
            env=plugin.env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            may_prompt=True,
            # Someone at a terminal must see a login URL or a prompt while the plugin waits for them.
            show_stderr=_is_terminal(sys.stdin) or _is_terminal(sys.stderr),
            log_arguments=False,
        )
    except ProgramError as error:
        raise ClusterError(f"cannot get credentials: {error.message}") from None
    if finished.code:
        raise _error(plugin, ": ".join(filter(None, (f"failed with exit code {finished.code}", finished.stderr))))
    return _parse(plugin, finished.stdout)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _cluster_info(plugin: ExecPlugin, connection: Connection) -> Json:
    optional = {
        "tls-server-name": connection.tls_server_name,
        "insecure-skip-tls-verify": connection.insecure,
        "certificate-authority-data": base64.b64encode(connection.authority).decode(),
        "proxy-url": connection.proxy_url,
        "disable-compression": connection.disable_compression,
    }
    given = {key: value for key, value in optional.items() if value}
    return {"server": connection.server, "config": plugin.cluster_config, **given}


def _parse(plugin: ExecPlugin, output: bytes) -> Issued:
    """Read the plugin's answer. No error quotes it, because even malformed output may hold a credential."""
    try:
        answer = json.loads(output)
    except ValueError:
        raise _error(plugin, "did not print an ExecCredential in JSON") from None
    if text_at(answer, "apiVersion") != plugin.api_version:
        raise _error(
            plugin, f"did not answer in {plugin.api_version}; update it, or exec's apiVersion in the kubeconfig"
        )
    token, certificate, key, expiry = (
        text_at(answer, "status", name)
        for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
    )
    if bool(certificate) != bool(key) or not (token or key):
        raise _error(plugin, "gave neither a token nor a certificate with its key")
    try:
        expires = datetime.fromisoformat(expiry).timestamp() if expiry else None
    except ValueError:
        raise _error(plugin, "gave an expirationTimestamp that is not an RFC 3339 time") from None
    pair = ClientCertificate(certificate.encode(errors="replace"), key.encode(errors="replace")) if key else None
    return Issued(token, pair, expires)


def _error(plugin: ExecPlugin, problem: str) -> ClusterError:
    return ClusterError(f"the credential plugin {plugin.command[0]} {problem}")
