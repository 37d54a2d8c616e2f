"""The `oidc` auth-provider. The Kubernetes client refreshes the token; we bound it, and keep TLS verified."""

import base64
import json
import logging
import ssl
import threading
import time

from kubernetes.client import Configuration
from kubernetes.config.kube_config import KubeConfigLoader

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.documents import from_base64, to_bytes
from kubectl_fluxdiff.support.errors import ClusterError

log = logging.getLogger(__name__)

_EXPIRY_MARGIN_SECONDS = 10
# The client refreshes only a well-formed token that has expired. This one's claims are {"exp":0}.
_EXPIRED_TOKEN = "e30.eyJleHAiOjB9.e30"


def oidc_token(settings: dict[str, str], runtime: Runtime) -> str:
    if _is_fresh(token := settings.get("id-token", "")):
        return token
    if not {"refresh-token", "idp-issuer-url", "client-id"} <= settings.keys():
        raise ClusterError("the kubeconfig's OIDC id-token has expired and cannot be refreshed; log in again")
    refreshed = {"client-secret": ""} | settings | {"id-token": _EXPIRED_TOKEN}
    authority = from_base64(refreshed.pop("idp-certificate-authority-data", ""))
    with runtime.folder({"ca.crt": to_bytes(authority or "")}) as folder:
        # Given no authority, the client would not verify the issuer at all.
        refreshed["idp-certificate-authority"] = (
            str(folder / "ca.crt") if authority else settings.get("idp-certificate-authority") or _system_authorities()
        )
        # The client sets no time-out, so it runs where we can stop waiting for it.
        worker = threading.Thread(target=_refresh, args=(refreshed,), daemon=True)
        worker.start()
        worker.join(runtime.remaining())
    if refreshed["id-token"] == _EXPIRED_TOKEN:
        cause = "timed out" if worker.is_alive() else "failed; `kubectl version` shows why"
        raise ClusterError(f"refreshing the OIDC id-token at {settings['idp-issuer-url']} {cause}")
    if refreshed["refresh-token"] != settings["refresh-token"]:
        log.warning("the OIDC issuer replaced the refresh token, which is not saved; kubectl may need a new login")
    return refreshed["id-token"]


def _is_fresh(token: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return bool(claims["exp"] > time.time() + _EXPIRY_MARGIN_SECONDS)
    except (LookupError, TypeError, ValueError):
        return False


def _system_authorities() -> str:
    import certifi

    return ssl.get_default_verify_paths().cafile or certifi.where()


def _refresh(settings: dict[str, str]) -> None:
    """Puts the new tokens into `settings`."""
    kubeconfig = {
        "clusters": [{"name": "oidc", "cluster": {}}],
        "users": [{"name": "oidc", "user": {"auth-provider": {"name": "oidc", "config": settings}}}],
        "contexts": [{"name": "oidc", "context": {"cluster": "oidc", "user": "oidc"}}],
    }
    try:
        KubeConfigLoader(kubeconfig, "oidc").load_and_set(Configuration())  # type: ignore[no-untyped-call]
    except Exception as error:
        # Four libraries raise here, and their messages may quote the issuer's answer.
        log.debug("OIDC refresh: %s", type(error).__name__)
