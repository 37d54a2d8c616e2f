"""The origin annotations that `buildMetadata` gives to what is remote. Kustomize only saw our local copy of it."""

import posixpath
import re

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.remote_bases import MOUNT_PREFIX, parse

_LOCAL_ORIGIN = re.compile(rf"(?m)^( +(?:- )?)(path|configuredIn): (?:\.\./)*({re.escape(MOUNT_PREFIX)}\w+)/(.*)$")


def with_remote_origins(texts: list[str], plan: Plan) -> list[str]:
    """Write each origin as kustomize's Origin.Append does, which splits even a file's URL as that of a repository."""

    def remote(found: re.Match[str]) -> str:
        indent, field, root, path = found.groups()
        base = plan.repositories.get(root)
        if listed := plan.downloads.get(f"{root}/{path}"):
            url, folder = listed
            base = parse(url, as_git=True)
            beside = posixpath.join(posixpath.relpath(f"/{folder}", f"/{plan.folder}"), url)
            path = base.folder if base else posixpath.normpath(beside)
        elif base is None:
            return found[0]
        fields = [("repo", base.url), ("ref", "" if base.ref.value == "HEAD" else base.ref.value)] if base else []
        fields.insert(0 if field == "path" else len(fields), (field, path))
        lines = (yamlio.dump({name: value}).strip() for name, value in fields if value)
        return indent + f"\n{' ' * len(indent)}".join(lines)

    return [_LOCAL_ORIGIN.sub(remote, text) for text in texts] if plan.lists_remotes else texts
