"""Reading an OCI repository: its tags, manifests and layers. Whatever has a digest is checked against it."""

import base64
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urljoin
from urllib.request import parse_http_list, parse_keqv_list

from kubectl_fluxdiff import limits
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.documents import list_at, mapping_at, text_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.regexes import regex

if TYPE_CHECKING:
    from requests import Response

_ADDRESS = regex(r"oci://([\w.:\[\]-]+)/((?:\w[\w.-]*/)*\w[\w.-]*)/?")
_MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_DIGEST = regex(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_TAG = regex(r"\w[\w.+-]*")
_OWN_PORT = regex(r":(?!443$)\d+$")
_DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")
_REFRESH_TOKEN_USER = "<token>"
_SILENT_SECONDS = 60.0
"""Flux's own default. A registry that never answers must not use up the --timeout of the whole run."""


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


def has_digest(content: bytes, digest: str) -> bool:
    algorithm, _, expected = digest.partition(":")
    return hashlib.new(algorithm, content).hexdigest() == expected


def helm_registry_config() -> Path:
    """Where `helm registry login` writes, for a run that does not need helm itself."""
    default = "~/Library/Preferences" if sys.platform == "darwin" else "~/.config"
    home = os.environ.get("HELM_CONFIG_HOME") or os.path.join(os.environ.get("XDG_CONFIG_HOME") or default, "helm")
    return Path(os.path.expanduser(os.environ.get("HELM_REGISTRY_CONFIG") or f"{home}/registry/config.json"))


@record
class _Answer:
    response: "Response"
    content: bytes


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
        if not _TAG.fullmatch(tag):
            raise FluxdiffError(f"{tag!r} is not a tag that a registry can have")
        manifest = self._get(f"{self._base}{self._name}/manifests/{quote(tag, safe='')}", f"the tag {tag}")
        announced = manifest.response.headers.get("Docker-Content-Digest", "")
        if is_digest(announced):
            self._verified(manifest, announced)
        return f"sha256:{hashlib.sha256(manifest.content).hexdigest()}"

    def manifest(self, digest: str) -> bytes:
        return self._verified(self._get(f"{self._base}{self._name}/manifests/{digest}", digest), digest)

    def layer(self, digest: str) -> bytes:
        url = f"{self._base}{self._name}/blobs/{digest}"
        return self._verified(self._get(url, f"the layer {digest}", limits.EXTRACTED_BYTES), digest)

    def tags(self) -> list[str]:
        tags: list[str] = []
        url = f"{self._base}{self._name}/tags/list"
        while len(tags) < limits.FETCHED_ENTRIES:
            page = self._get(url, "the tags")
            listed = list_at(_json(page.content), "tags")
            tags += map(str, listed)
            if not listed or "next" not in page.response.links:
                return tags
            url = urljoin(url, page.response.links["next"]["url"])
            if not url.startswith(self._base):
                raise FluxdiffError(f"{self._url} continues its list of tags at another host")
        raise FluxdiffError(f"{self._url} has more tags than the limit of {limits.FETCHED_ENTRIES}")

    def _verified(self, answer: _Answer, digest: str) -> bytes:
        if not has_digest(answer.content, digest):
            raise FluxdiffError(f"what {self._url} sent does not have the digest {digest}")
        return answer.content

    def _get(self, url: str, what: str, most_bytes: int = limits.REGISTRY_ANSWER_BYTES) -> _Answer:
        answer = self._send("GET", url, most_bytes, headers=self._headers)
        response = answer.response
        # A host that we were redirected to must not be able to ask for this registry's credentials.
        if response.status_code == 401 and response.url.startswith(self._base):
            self._headers = self._headers | self._authorization(response.headers.get("WWW-Authenticate", ""))
            answer = self._send("GET", url, most_bytes, headers=self._headers)
        if (status := answer.response.status_code) != 200:
            advice = "; try `helm registry login` or `docker login`" if status in (401, 403) else ""
            raise FluxdiffError(f"cannot read {what} of {self._url}: HTTP status {status}{advice}")
        return answer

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
        # Over plain HTTP, only a host with a port of its own gets a login. Otherwise `insecure: true` in a pull request
        # would send the login for an https registry in the clear.
        if self._base.startswith("http://") and not _OWN_PORT.search(self._host):
            return "", ""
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

    def _send(self, method: str, url: str, most_bytes: int = limits.REGISTRY_ANSWER_BYTES, **options: Any) -> _Answer:
        import requests

        timeout = min(self._runtime.remaining() or 0.001, _SILENT_SECONDS)
        try:
            # With no `auth`, requests would replace our header with a login from ~/.netrc.
            with requests.request(method, url, timeout=timeout, stream=True, auth=lambda r: r, **options) as response:
                content = bytearray()
                for chunk in response.iter_content(1 << 16):
                    content += chunk
                    if len(content) > most_bytes:
                        raise FluxdiffError(f"{self._url} sends more than the limit of {most_bytes >> 20} MiB")
                return _Answer(response, bytes(content))
        except (requests.RequestException, ValueError) as error:
            raise FluxdiffError(f"cannot reach {self._url}: {type(error).__name__}") from None


def _json(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
