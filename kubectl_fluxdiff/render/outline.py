"""Guessing from raw text which objects a rendering may hold. When unsure, the answer is yes."""

import contextlib
from collections.abc import Iterable
from functools import cache, cached_property

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.documents import dig, leaves, to_bytes
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.scopes import is_cluster_scoped
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.render.decryption.objects import HASH_SUFFIX

_COMPUTED = ("${", "ENC[")


@record
class Outline:
    """An object's kind and name must be spelled somewhere in what it is made from, unless a step computes them."""

    files: tuple[bytes, ...] = ()
    """Manifests, patches, templates and the values of variables."""
    renames: bool = False
    """A step gives objects names or namespaces that no file spells."""
    unbounded: bool = False
    """It may hold anything: the files could not be listed, or a plugin adds to them."""
    remote: bool = False
    """It is also made from files that are not at hand without a download, and that the change does not touch."""
    paths: frozenset[str] = frozenset()
    """The files of the checkout that it is made from."""

    def may_hold_kind(self, kind: Kind) -> bool:
        return self.unbounded or _may_spell_kind(self._text, kind)

    def may_hold(self, ids: Iterable[ObjectId]) -> bool:
        by_kind: dict[Kind, list[ObjectId]] = {}
        for id in ids:
            by_kind.setdefault(id.type, []).append(id)
        candidates = [id for kind, found in by_kind.items() if self.may_hold_kind(kind) for id in found]
        if not candidates or self.unbounded or self.renames:
            return bool(candidates)
        return any(self._may_spell(id) for id in candidates)

    def may_define(self, kind: Kind) -> bool:
        return b"customresourcedefinition" in self._text and self._mentions(kind.group) and self._mentions(kind.name)

    def mentions_any(self, ids: Iterable[ObjectId]) -> bool:
        return any(self._mentions(id.name) for id in ids)

    def names(self, id: ObjectId) -> bool:
        """Whether its files spell the object's kind and name. This is a sign, and no proof either way."""
        return to_bytes(id.kind.lower()) in self._text and self._mentions(id.name)

    @cached_property
    def _text(self) -> bytes:
        return b"\n".join(self.files).lower()

    def _may_spell(self, id: ObjectId) -> bool:
        if not id.name:
            return True
        if not (self._mentions(HASH_SUFFIX.sub("", id.name)) or "name" in self._computed_fields):
            return False
        # kustomize gives a namespace to every custom resource, whatever its scope.
        namespaced = id.group.endswith(".fluxcd.io") or (builtin_versions(id.type) and not is_cluster_scoped(id.type))
        return not (id.namespace and namespaced) or self._mentions(id.namespace) or "namespace" in self._computed_fields

    def _mentions(self, name: str) -> bool:
        """Whether the text holds the name with no letter or digit after it, so that `app10` does not mention `app1`."""
        return any(not rest[:1].isalnum() for rest in self._text.split(to_bytes(name.lower()))[1:])

    @cached_property
    def _computed_fields(self) -> set[str]:
        """Which of `name` and `namespace` some object gets from a variable or from ciphertext."""
        return {field for content in self.files for field in _computed_in_file(content)}


@cache
def _may_spell_kind(text: bytes, kind: Kind) -> bool:
    """Clusters that share an application, and both sides of a review, ask this of the same text."""
    # A generator spells its kind as in `configMapGenerator`.
    spellings = [kind.name.lower()]
    if kind.group:
        spellings.append(f"{kind.group}/v")
    return b"kind: enc[" in text or all(to_bytes(spelling) in text for spelling in spellings)


@cache
def _computed_in_file(content: bytes) -> set[str]:
    with contextlib.suppress(yamlio.YamlError):
        if any(to_bytes(sign) in content for sign in _COMPUTED):
            documents = yamlio.parse(content, typed=False, unique_keys=False)
            return {field for document in documents for field in _computed_in(document.value)}
    return set()


def _computed_in(document: object) -> set[str]:
    """Return which of `name` and `namespace` the document takes from a variable or from ciphertext.

    In a manifest only the metadata counts. A kustomization file names objects in many places, and a patch may hold a
    name anywhere in its text.
    """
    is_manifest = dig(document, "metadata", "name") is not None and dig(document, "items") is None
    if is_manifest:
        document = dig(document, "metadata")
    computed = [path for path, leaf in leaves(document) if path and any(sign in str(leaf) for sign in _COMPUTED)]
    if not is_manifest and any(path[-1] in ("patch", "value") for path in computed):
        return {"name", "namespace"}
    return {str(path[-1]) for path in computed} & {"name", "namespace"}
