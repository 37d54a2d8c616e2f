"""Telling whether two URLs name one git repository."""

import re

_URL = re.compile(r"(?:[a-z+]+://(?:[^/]*@)?([^/:]*)(?::\d*)?|(?:[^/:]*@)?([^/:]+):)(.*)", re.IGNORECASE)


def repository_of(url: str) -> str:
    """Return `host/path`, which is the same for a repository's ssh and https addresses."""
    match = _URL.fullmatch(url.strip())
    host, path = (match[1] or match[2] or "", match[3]) if match else ("", url)
    host = host.lower().removeprefix("ssh.").removeprefix("altssh.")
    path = path.strip("/").removesuffix(".git")
    if host == "dev.azure.com":
        path = path.removeprefix("v3/").replace("/_git/", "/")
    # Bitbucket Server puts /scm before the path over https.
    path = path.removeprefix("scm/")
    # These hosts ignore the case of the path.
    if host in ("github.com", "gitlab.com", "bitbucket.org"):
        path = path.lower()
    return f"{host}/{path}"
