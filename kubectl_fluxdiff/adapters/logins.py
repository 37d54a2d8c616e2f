"""The logins that helm, Docker and Podman have stored for the user."""

import base64
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.support.documents import Json, mapping_at, mappings_at, text_at, to_base64
from kubectl_fluxdiff.support.errors import FluxdiffError

DOCKER_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")
_DOCKER_HUB_KEY = "https://index.docker.io/v1/"
_REFRESH_TOKEN_USER = "<token>"


class Login(NamedTuple):
    user: str = ""
    password: str = ""
    refresh_token: str = ""
    """Docker's `identitytoken`, which the registry's token service exchanges for a bearer token."""
    bearer_token: str = ""
    """Docker's `registrytoken`, which the registry takes as it is."""

    @property
    def basic(self) -> dict[str, str]:
        has_login = self.user or self.password
        return {"Authorization": f"Basic {to_base64(f'{self.user}:{self.password}')}"} if has_login else {}

    def __repr__(self) -> str:
        return "Login(...)"


def helm_repository_entry(url: str) -> Json:
    """What `helm repo add` has stored for this address."""
    file = helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml")
    try:
        documents = yamlio.parse(file.read_bytes(), typed=False) if os.path.isfile(file) else []
    except (OSError, yamlio.YamlError):
        raise FluxdiffError(f"cannot read helm's repositories in {file}; mend or delete that file") from None
    entries = (entry for document in documents for entry in mappings_at(document.value, "repositories"))
    matching = [entry for entry in entries if text_at(entry, "url").rstrip("/") == url.rstrip("/")]
    return max(matching, key=lambda entry: bool(entry.get("password")), default={})


def registry_login(runtime: Runtime, host: str, name: str, helm_config: Path) -> Login:
    """The first login that is stored for this host, in the forms that go-containerregistry's keychain reads."""
    for place, content in _configurations(helm_config):
        try:
            config = json.loads(content.strip() or "{}")
            login = _from_helper(runtime, config, host) or _from_entry(config, host, name)
        except (ValueError, RecursionError):
            raise FluxdiffError(f"cannot read the registry credentials in {place}; log in again") from None
        if login:
            return login
    return Login()


def helm_file(variable: str, name: str) -> Path:
    """A file of helm's configuration, which `variable` may move."""
    homes = {"darwin": "~/Library/Preferences", "win32": os.environ.get("APPDATA", "~")}
    configuration = os.environ.get("XDG_CONFIG_HOME") or homes.get(sys.platform, "~/.config")
    home = os.environ.get("HELM_CONFIG_HOME") or f"{configuration}/helm"
    return Path(os.path.expanduser(os.environ.get(variable) or f"{home}/{name}"))


def _configurations(helm_config: Path) -> Iterator[tuple[str, bytes]]:
    def read(*files: str | None) -> Iterator[tuple[str, bytes]]:
        for file in filter(os.path.isfile, map(os.path.expanduser, filter(None, files))):
            try:
                yield file, Path(file).read_bytes()
            except OSError as error:
                raise FluxdiffError(f"cannot read the registry credentials in {file}: {error.strerror}") from None

    variables = os.environ
    yield from read(str(helm_config))
    yield "DOCKER_AUTH_CONFIG", os.fsencode(variables.get("DOCKER_AUTH_CONFIG", ""))
    yield from read(
        f"{variables.get('DOCKER_CONFIG') or '~/.docker'}/config.json",
        variables.get("REGISTRY_AUTH_FILE"),
        variables.get("XDG_RUNTIME_DIR") and f"{variables['XDG_RUNTIME_DIR']}/containers/auth.json",
        f"{variables.get('XDG_CONFIG_HOME') or '~/.config'}/containers/auth.json",
    )


def _from_helper(runtime: Runtime, config: Any, host: str) -> Login | None:
    helpers = {_address(key)[0]: helper for key, helper in mapping_at(config, "credHelpers").items()}
    if not (helper := helpers.get(_address(host)[0], text_at(config, "credsStore"))):
        return None
    server = _DOCKER_HUB_KEY if host in DOCKER_HUB else host
    done = runtime.run([f"docker-credential-{helper}", "get"], stdin=server.encode())
    answer = json.loads(done.stdout.strip() or "{}") if done.code == 0 else {}
    user, secret = text_at(answer, "Username"), text_at(answer, "Secret")
    if not secret:
        return None
    return Login(refresh_token=secret) if user == _REFRESH_TOKEN_USER else Login(user, secret)


def _from_entry(config: Any, host: str, name: str) -> Login | None:
    """Podman stores a login for a part of a registry too, so the longest path that leads to `name` wins."""

    def fit(key: str) -> int:
        path = _address(key)[1]
        return len(path) if not path or f"{name}/".startswith(f"{path}/") else -1

    keys = [key for key in mapping_at(config, "auths") if _address(key)[0] == _address(host)[0]]
    for key in sorted(keys, key=lambda key: (fit(key), key == host), reverse=True):
        entry = mapping_at(config, "auths", key)
        user, password = text_at(entry, "username"), text_at(entry, "password")
        if encoded := text_at(entry, "auth"):
            user, _, password = base64.b64decode(encoded).decode().partition(":")
        login = Login(user, password, text_at(entry, "identitytoken"), text_at(entry, "registrytoken"))
        if login.password or login.refresh_token or login.bearer_token:
            return login
    return None


def _address(key: str) -> tuple[str, str]:
    """The host and the path of a key such as `https://ghcr.io/v2/`. Docker Hub's names count as one."""
    host, _, path = key.rpartition("://")[2].partition("/")
    return DOCKER_HUB[0] if host in DOCKER_HUB else host, path.strip("/")
