"""Telling from raw text which objects a rendering may hold or name. When unsure, the answer is yes."""

import codecs
import re
from collections.abc import Iterable
from functools import cache, cached_property

from kubectl_fluxdiff.model.builtin_kinds import builtin_versions, is_cluster_scoped
from kubectl_fluxdiff.model.objects import HASH_SUFFIX, NAMESPACE, Kind, ObjectId
from kubectl_fluxdiff.support.documents import to_bytes
from kubectl_fluxdiff.support.records import record

_WORD = re.compile(rb"[a-z0-9.-]+")
# Ciphertext or an escape may stand for any kind or name.
_DISGUISED = re.compile(
    rb"""\n[ -]*"?(?:apiversion|kind|name|namespace|patch|value)"?: *(?:"?enc\[|"[\w./-]*\\[xu/])"""
)

# Nearly every file has the key `namespace`, so the kind is recognised as a value.
_NAMESPACE_AS_VALUE = re.compile(rb"""namespace(?<![\w./-]namespace)(?:\\?["'])?[ \t]*(?:[,}#\r\n\\{]|\Z)""")


class Wanted:
    """A growing set of objects, indexed so that an input text is checked against all of them at once."""

    def __init__(self) -> None:
        self.kinds: set[Kind] = set()
        self.whole_kinds: set[Kind] = set()
        """The kinds of which any object is wanted."""
        self._ids: set[ObjectId] = set()
        self._by_word: dict[bytes, list[ObjectId]] = {}

    def __bool__(self) -> bool:
        return bool(self._ids)

    def add(self, ids: Iterable[ObjectId]) -> None:
        for id in set(ids) - self._ids:
            self._ids.add(id)
            self.kinds.add(id.type)
            if words := _words_of(id.name):
                self._by_word.setdefault(words[-1], []).append(id)
            else:
                self.whole_kinds.add(id.type)

    def spelled_by(self, words: frozenset[bytes]) -> Iterable[ObjectId]:
        candidates = (id for word in self._by_word.keys() & words for id in self._by_word[word])
        return (id for id in candidates if words.issuperset(_words_of(id.name)))


@record
class Sought:
    """What else must be rendered before a changed object can be judged. An id with no name stands for its kind."""

    declared: tuple[ObjectId, ...] = ()
    """Each owner that may declare one of these is rendered."""
    mentioned: tuple[ObjectId, ...] = ()
    """Each owner that mentions the name of one of these is rendered."""
    defined: tuple[Kind, ...] = ()
    """Each owner that may hold the CRD of one of these is rendered."""


class _File:
    """What one file spells."""

    def __init__(self, content: bytes) -> None:
        self._text = text = b"\n" + content.lower()
        self._spelled: dict[bytes, bool] = {}
        # Kustomize also reads UTF-16, as PowerShell saves it.
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self.is_opaque = is_wide or ((b"enc[" in text or b"\\" in text) and _DISGUISED.search(text) is not None)

    def spells(self, text: bytes) -> bool:
        if text not in self._spelled:
            self._spelled[text] = text in self._text
        return self._spelled[text]

    @cached_property
    def may_hold_namespace(self) -> bool:
        return _NAMESPACE_AS_VALUE.search(self._text) is not None

    @cached_property
    def words(self) -> frozenset[bytes]:
        return frozenset(_WORD.findall(self._text))


# Clusters that share an application, and both sides of a review, have most files in common.
_file = cache(_File)


@record
class InputText:
    """An object's kind and name must be spelled somewhere in what it is made from, unless a step computes them."""

    files: tuple[bytes, ...] = ()
    """Manifests, patches, templates, and what variables make of their text."""
    renames: bool = False
    """A step gives objects names or namespaces that no file spells."""
    unbounded: bool = False
    """It may hold anything: the files could not be listed, or a plugin or a remote base adds to them."""
    remote: bool = False
    """It is also made from a chart that is not at hand without a download, and that the change does not touch."""
    paths: frozenset[str] = frozenset()
    """The files of the checkout that it is made from."""

    def may_hold_kind(self, kind: Kind) -> bool:
        if kind == NAMESPACE:
            return self._is_opaque or any(file.may_hold_namespace for file in self._files)
        # A generator spells its kind as in `configMapGenerator`.
        return self._is_opaque or ((not kind.group or self._spells(f"{kind.group}/v")) and self._spells(kind.name))

    def may_hold(self, wanted: Wanted) -> bool:
        if any(map(self.may_hold_kind, wanted.kinds if self._is_opaque or self.renames else wanted.whole_kinds)):
            return True
        return any(self.may_hold_kind(id.type) and self._may_place(id) for id in wanted.spelled_by(self._words))

    def may_define(self, kind: Kind) -> bool:
        is_crd = self._spells("CustomResourceDefinition")
        return self._is_opaque or (is_crd and self._mentions(kind.group) and self._mentions(kind.name))

    def may_name(self, wanted: Wanted) -> bool:
        return bool(wanted) and (self._is_opaque or any(wanted.spelled_by(self._words)))

    def may_spell(self, text: str) -> bool:
        return self._is_opaque or self._spells(text)

    def names(self, id: ObjectId) -> bool:
        """Whether its files spell the object's kind and name. This is a sign, and no proof either way."""
        return self._spells(id.kind) and self._mentions(id.name)

    @cached_property
    def _files(self) -> list[_File]:
        return list(map(_file, self.files))

    def _spells(self, text: str) -> bool:
        if text not in self._spelled:
            spelling = to_bytes(text.lower())
            self._spelled[text] = any(file.spells(spelling) for file in self._files)
        return self._spelled[text]

    @cached_property
    def _spelled(self) -> dict[str, bool]:
        return {}

    @cached_property
    def _words(self) -> frozenset[bytes]:
        return frozenset().union(*(file.words for file in self._files))

    @cached_property
    def _is_opaque(self) -> bool:
        """Whether the text tells nothing."""
        return self.unbounded or any(file.is_opaque for file in self._files)

    def _may_place(self, id: ObjectId) -> bool:
        # kustomize gives a namespace to every custom resource, whatever its scope.
        namespaced = id.type.is_of_toolkit or (builtin_versions(id.type) and not is_cluster_scoped(id.type))
        return not namespaced or self._mentions(id.namespace)

    def _mentions(self, name: str) -> bool:
        return self._words.issuperset(_words_of(name))


@cache
def _words_of(name: str) -> list[bytes]:
    """No file spells the hash that ends a generated name."""
    return _WORD.findall(to_bytes(HASH_SUFFIX.sub("", name).lower()))
