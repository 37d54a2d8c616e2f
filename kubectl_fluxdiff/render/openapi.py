"""Making a custom `openapi` schema add to the built-in one, as under Flux (resetOpenAPIWithBuiltins).

The kustomize program loads only the custom schema, and so forgets that containers merge by name. But it never
unloads a definition, and it takes the `openapi` of a base while none is set. So the build starts with a base
whose patch needs the built-in schema, and every custom schema comes after that.
"""

import json
import posixpath
from collections.abc import Mapping

from kubectl_fluxdiff.documents import Json, list_at, mapping_at, text_at
from kubectl_fluxdiff.render.kustomization_file import NAMES
from kubectl_fluxdiff.render.references import is_remote

_BUILT_IN = ".fluxdiff-built-in-schema"
_CUSTOM = ".fluxdiff-custom-schema"
_DELETION = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "schema"}, "$patch": "delete"}
_LOADS_BUILT_IN = {"configMapGenerator": [{"name": "schema"}], "patches": [{"patch": json.dumps(_DELETION)}]}


def with_built_in_schema(kustomizations: Mapping[str, Json], folder: str, *, remote: bool) -> Mapping[str, Json]:
    """The kustomization files to stage in place of `kustomizations`, for a build of `folder`.

    `remote` says that kustomize will fetch a base, which may set a schema that we cannot see.
    """
    if not (remote or any(document.get("openapi") for document in kustomizations.values())):
        return kustomizations
    top_path = next(path for path in kustomizations if posixpath.dirname(path) == folder)
    top = dict(kustomizations[top_path])
    if not isinstance(top.get("resources"), list | None):
        return kustomizations  # Kustomize will report the faulty field.
    bases: dict[str, Json] = {_BUILT_IN: _LOADS_BUILT_IN}
    if own := mapping_at(top, "openapi"):
        path = text_at(top.pop("openapi"), "path")
        bases[_CUSTOM] = {"openapi": own | {"path": f"../{path}"} if path and not is_remote(path) else own}
    top["resources"] = [*bases, *list_at(top, "resources")]
    added = {posixpath.join(folder, name, NAMES[0]): document for name, document in bases.items()}
    return {**kustomizations, top_path: top, **added}
