"""slim-sprig's functions for paths, which only edit text. The operator runs on Linux, so the `os` ones are the same."""

import posixpath
import re

from kubectl_fluxdiff.gocompat.template.functions.function import Table

TABLE = Table()


@TABLE.define("clean osClean", "string")
def _clean(path: str) -> str:
    # Python keeps two leading slashes, and Go does not.
    return posixpath.normpath(re.sub(r"^/+", "/", path))


@TABLE.define("ext osExt", "string")
def _extension(path: str) -> str:
    _, dot, extension = posixpath.basename(path).rpartition(".")
    return dot and dot + extension


TABLE.add("base osBase", "string", lambda path: posixpath.basename(path.rstrip("/")) or ("/" if path else "."))
TABLE.add("dir osDir", "string", lambda path: _clean(posixpath.dirname(path)))
TABLE.add("isAbs osIsAbs", "string", posixpath.isabs)
