"""The two questions about an OCI repository that helm has no command for: its tags, and a tag's digest."""

import base64
import hashlib
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urljoin
from urllib.request import parse_http_list, parse_keqv_list

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.documents import list_at, mapping_at, text_at
from kubectl_fluxdiff.errors import FluxdiffError

if TYPE_CHECKING:
    from requests import Response

_ADDRESS = re.compile(r"oci://([\w.:\[\]-]+)/((?:\w[\w.-]*/)*\w[\w.-]*)/?")
_MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")
_REFRESH_TOKEN_USER = "<token>"


class OciRepository:
    def __init__(self, runtime: Runtime, url: str, helm_config: Path, *, plain_http: bool) -> None:
        if not (address := _ADDRESS.fullmatch(url)):
            raise FluxdiffError("an OCIRepository's url must be oci://HOST/NAME, with no tag")
        self._runtime = runtime
        self._url = url
        self._host = address[1]
        self._helm_config = helm_config
        self._schemes = ("http://", "https://") if plain_http else ("https://",)
        self._base = f"{self._schemes[0]}{_DOCKER_HUB[-1] if self._host in _DOCKER_HUB else self._host}/v2/"
        self._name = address[2]
        self._headers = {"Accept": ", ".join((*_MANIFEST_TYPES, "application/json"))}

    def digest(self, tag: str) -> str:
        manifest = self._get(f"{self._base}{self._name}/manifests/{quote(tag, safe='')}", f"the tag {tag}")
        return f"sha256:{hashlib.sha256(manifest.content).hexdigest()}"

    def tags(self) -> list[str]:
        tags: list[str] = []
        url = f"{self._base}{self._name}/tags/list"
        while True:
            page = self._get(url, "the tags")
            tags += map(str, list_at(_json(page.content), "tags"))
            if "next" not in page.links:
                return tags
            url = urljoin(url, page.links["next"]["url"])
            if not url.startswith(self._base):
                raise FluxdiffError(f"{self._url} continues its list of tags at another host")

    def _get(self, url: str, what: str) -> "Response":
        response = self._send("GET", url, headers=self._headers)
        # A host that we were redirected to must not be able to ask for this registry's credentials.
        if response.status_code == 401 and response.url.startswith(self._base):
            self._headers |= self._authorization(response.headers.get("WWW-Authenticate", ""))
            response = self._send("GET", url, headers=self._headers)
        if response.status_code != 200:
            advice = "; try `helm registry login`" if response.status_code in (401, 403) else ""
            raise FluxdiffError(f"cannot read {what} of {self._url}: HTTP status {response.status_code}{advice}")
        return response

    def _authorization(self, challenge: str) -> dict[str, str]:
        """Answer with the user's login, or with the token that the registry's own token service gives for it."""
        scheme, _, rest = challenge.partition(" ")
        user, password = self._login()
        basic = {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"} if user else {}
        if scheme.lower() != "bearer":
            return basic
        fields = parse_keqv_list([item for item in parse_http_list(rest) if item.partition("=")[2]])
        realm = fields.get("realm", "")
        if not realm.startswith(self._schemes):
            raise FluxdiffError(f"{self._url} names a token service that is not at an https address")
        query = {"service": fields.get("service", ""), "scope": f"repository:{self._name}:pull"}
        if user == _REFRESH_TOKEN_USER:
            form = query | {"grant_type": "refresh_token", "refresh_token": password, "client_id": "kubectl-fluxdiff"}
            response = self._send("POST", realm, data=form, allow_redirects=False)
        else:
            response = self._send("GET", realm, params=query, headers=basic)
        answer = _json(response.content)
        token = text_at(answer, "token") or text_at(answer, "access_token")
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _login(self) -> tuple[str, str]:
        """The user and password for this host alone, from helm's configuration or else from Docker's."""
        docker_config = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"), "config.json")
        host = "https://index.docker.io/v1/" if self._host in _DOCKER_HUB else self._host
        for file in filter(os.path.isfile, (self._helm_config, docker_config)):
            try:
                login = self._login_in(_json(file.read_bytes()), host)
            except (OSError, ValueError):
                raise FluxdiffError(f"cannot read the registry credentials in {file}") from None
            if login[1]:
                return login
        return "", ""

    def _login_in(self, config: Any, host: str) -> tuple[str, str]:
        if helper := text_at(config, "credHelpers", host) or text_at(config, "credsStore"):
            answer = _json(self._runtime.run([f"docker-credential-{helper}", "get"], stdin=host.encode()).stdout)
            return text_at(answer, "Username"), text_at(answer, "Secret")
        entry = mapping_at(config, "auths", host) or mapping_at(config, "auths", f"https://{host}")
        if token := text_at(entry, "identitytoken"):
            return _REFRESH_TOKEN_USER, token
        user, _, password = base64.b64decode(text_at(entry, "auth")).decode().partition(":")
        return user, password

    def _send(self, method: str, url: str, **options: Any) -> "Response":
        import requests

        try:
            return requests.request(method, url, timeout=self._runtime.remaining() or 0.001, **options)
        except requests.RequestException as error:
            raise FluxdiffError(f"cannot reach {self._url}: {type(error).__name__}") from None


def _json(text: bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None
