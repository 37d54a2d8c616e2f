"""Reading an OCI repository: its tags, manifests and layers. Whatever has a digest is checked against it."""

import contextlib
import hashlib
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urljoin

from kubectl_fluxdiff.adapters.logins import DOCKER_HUB, Login, helm_file, registry_login
from kubectl_fluxdiff.adapters.network import OfflineError, is_loopback
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import list_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError, UnavailableError, failed_download

if TYPE_CHECKING:
    from kubectl_fluxdiff.adapters.http import Answer, HttpClient

_ADDRESS = re.compile(r"oci://([\w.:\[\]-]+)/((?:\w[\w.-]*/)*\w[\w.-]*)/?")
_MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_TAG = re.compile(r"\w[\w.+-]*")
_OWN_PORT = re.compile(r":(?!443$)\d+$")
_PROBE_SECONDS = 5.0


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


def has_digest(content: bytes, digest: str) -> bool:
    algorithm, _, expected = digest.partition(":")
    return hashlib.new(algorithm, content).hexdigest() == expected


def helm_registry_config() -> Path:
    """Where `helm registry login` writes."""
    return helm_file("HELM_REGISTRY_CONFIG", "registry/config.json")


class _Route(NamedTuple):
    client: "HttpClient"
    base: str
    is_verified: bool


class OciRepository:
    def __init__(self, runtime: Runtime, url: str, helm_config: Path, *, plain_http: bool) -> None:
        """`plain_http` is a source's `insecure`."""
        if not (address := _ADDRESS.fullmatch(url)):
            raise FluxdiffError("an OCI address must be oci://HOST/NAME, with no tag")
        if (routed := runtime.network.route(url)) != url:
            scheme, _, rest = routed.partition("://")
            url = f"oci://{rest}"
            if not (address := _ADDRESS.fullmatch(url)):
                raise UnavailableError("the mirror of a registry must be oci://HOST[/PATH], with no login in it")
            # A source's `insecure` speaks of its own host, and must not weaken the connection to the user's mirror.
            plain_http = scheme == "http" or is_loopback(address[1])
        self._runtime = runtime
        self._url = url
        self._host = address[1]
        self._helm_config = helm_config
        self._insecure = plain_http
        self._routes: Once[_Route] = Once()
        self._name = address[2]
        self._headers = {"Accept": ", ".join((*_MANIFEST_TYPES, "application/json"))}

    def digest(self, tag: str) -> str:
        if not _TAG.fullmatch(tag):
            raise FluxdiffError(f"{tag!r} is not a tag that a registry can have")
        manifest = self._get(f"{self._route.base}{self._name}/manifests/{quote(tag, safe='')}", f"the tag {tag}")
        announced = manifest.response.headers.get("Docker-Content-Digest", "")
        if is_digest(announced):
            self._verified(manifest, announced)
        return f"sha256:{hashlib.sha256(manifest.content).hexdigest()}"

    def manifest(self, digest: str) -> bytes:
        return self._verified(self._get(f"{self._route.base}{self._name}/manifests/{digest}", digest), digest)

    def layer(self, digest: str) -> bytes:
        url = f"{self._route.base}{self._name}/blobs/{digest}"
        return self._verified(
            self._get(url, f"the layer {digest}", most_bytes=limits.EXTRACTED_BYTES, archive=True), digest
        )

    def has(self, reference: str) -> bool:
        """Whether a tag or digest exists. Docker Hub does not count a HEAD request as a pull."""
        url = f"{self._route.base}{self._name}/manifests/{quote(reference, safe=':')}"
        status = self._ask("HEAD", url).response.status_code
        if status in (405, 501):
            status = self._ask("GET", url).response.status_code
        if status not in (200, 404):
            raise UnavailableError(f"{self._host} answers with HTTP status {status}{_advice(status)}")
        return status == 200

    def tags(self) -> list[str]:
        tags: list[str] = []
        url = f"{self._route.base}{self._name}/tags/list"
        while len(tags) < limits.FETCHED_ENTRIES:
            page = self._get(url, "the tags")
            listed = list_at(_json(page.content), "tags")
            tags += map(str, listed)
            if not listed or "next" not in page.response.links:
                return tags
            url = urljoin(url, page.response.links["next"]["url"])
            if not url.startswith(self._route.base):
                raise FluxdiffError(f"{self._url} continues its list of tags at another host")
        raise FluxdiffError(f"{self._url} has more tags than the limit of {limits.FETCHED_ENTRIES}")

    def _verified(self, answer: "Answer", digest: str) -> bytes:
        if not has_digest(answer.content, digest):
            raise FluxdiffError(f"what {self._url} sent does not have the digest {digest}")
        return answer.content

    @property
    def _route(self) -> _Route:
        return self._routes.get(None, self._find_route)

    def _find_route(self) -> _Route:
        """With `insecure`, Flux takes HTTPS with any certificate, and else plain HTTP (go-containerregistry's Ping)."""
        from kubectl_fluxdiff.adapters.http import HttpClient, Tls, UnreachableError, UntrustedError

        def route(scheme: str, *, verify: bool = True) -> _Route:
            base = f"{scheme}://{DOCKER_HUB[-1] if self._host in DOCKER_HUB else self._host}/v2/"
            return _Route(HttpClient(self._runtime, self._url, Tls(verify)), base, verify and scheme == "https")

        if self._runtime.network.offline:
            raise OfflineError(f"what is needed of {self._url}")
        secure = route("https")
        if not self._insecure:
            return secure
        with contextlib.suppress(UnreachableError):
            try:
                if secure.client.send("GET", secure.base, silent_seconds=_PROBE_SECONDS).response.status_code != 404:
                    return secure
            except UntrustedError:
                return route("https", verify=False)
        return route("http")

    def _get(self, url: str, what: str, **options: Any) -> "Answer":
        answer = self._ask("GET", url, **options)
        if (status := answer.response.status_code) != 200:
            raise failed_download(f"cannot read {what} of {self._url}: HTTP status {status}{_advice(status)}", status)
        return answer

    def _ask(self, method: str, url: str, **options: Any) -> "Answer":
        client = self._route.client
        answer = client.send(method, url, headers=self._headers, **options)
        response = answer.response
        # A host that we were redirected to must not be able to ask for this registry's credentials.
        if response.status_code == 401 and response.url.startswith(self._route.base):
            self._headers = self._headers | self._authorization(response.headers.get("WWW-Authenticate", ""))
            answer = client.send(method, url, headers=self._headers, **options)
        return answer

    def _authorization(self, challenge: str) -> dict[str, str]:
        """Answer with the user's login, or with the token that the registry's own token service gives for it."""
        from requests.utils import parse_dict_header

        scheme, _, rest = challenge.partition(" ")
        fields = {name: value for name, value in parse_dict_header(rest).items() if value}
        realm = fields.get("realm", "") if scheme.lower() == "bearer" else None
        if realm is not None and not realm.startswith(("http://", "https://") if self._insecure else "https://"):
            raise FluxdiffError(f"{self._url} names a token service that is not at an https address")
        login = self._login(is_verified=self._route.is_verified and not (realm or "").startswith("http://"))
        if not (token := login.bearer_token or (realm and self._token(realm, fields.get("service", ""), login))):
            return {} if realm else login.basic
        return {"Authorization": f"Bearer {token}"}

    def _token(self, realm: str, service: str, login: Login) -> str:
        query = {"service": service, "scope": f"repository:{self._name}:pull"}
        if login.refresh_token:
            grant = {"grant_type": "refresh_token", "refresh_token": login.refresh_token}
            form = query | grant | {"client_id": "kubectl-fluxdiff"}
            answer = self._route.client.send("POST", realm, data=form, allow_redirects=False)
        else:
            answer = self._route.client.send("GET", realm, params=query, headers=login.basic)
        if (status := answer.response.status_code) not in (200, 401, 403):
            raise UnavailableError(f"cannot get a token for {self._url}: HTTP status {status}")
        granted = _json(answer.content)
        return text_at(granted, "token") or text_at(granted, "access_token")

    def _login(self, *, is_verified: bool) -> Login:
        # Without verified TLS, only a host with a port of its own gets a login. Otherwise `insecure: true` in a pull
        # request could give the login for an https registry to whoever sits in between.
        if not is_verified and not _OWN_PORT.search(self._host):
            return Login()
        return registry_login(self._runtime, self._host, self._name, self._helm_config)


def _advice(status: int) -> str:
    return "; try `helm registry login` or `docker login`" if status in (401, 403) else ""


def _json(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
