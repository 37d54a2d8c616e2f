"""Whether groups of objects come out of one build just as they come out of a build each.

In a job that `is_transparent`, an object can affect one of another group in three ways:

- The two have the same identity, which fails the build.
- One refers to a ConfigMap or Secret by a name to which kustomize has added a hash, and so gets the new name.
- One names a ServiceAccount or Service together with a namespace, and so gets that object's namespace.

The references are those of kustomize's namereference.go. Any word of an object counts as a possible reference.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from kubectl_fluxdiff.model.builtin_kinds import builtin_kinds
from kubectl_fluxdiff.model.objects import HASH_SUFFIX

# A pattern that begins with plain text is many times quicker than one that begins with `^`.
SEPARATOR = re.compile(r"---\n(?<![^\n]---\n)")

_KIND = re.compile(r"^kind: (.*)", re.MULTILINE)
_METADATA = re.compile(r"^metadata:(?:\n(?: .*)?)*", re.MULTILINE)
_NAME = re.compile(r"\n  name: (.*)")
_NAMESPACE = re.compile(r"\n  namespace: (.*)")
_WORD = re.compile(r"""[^\s"'\\|>]+""")
_GENERATED_KINDS = ("ConfigMap", "Secret")
_NEVER_REFER = (*_GENERATED_KINDS, "Namespace", "CustomResourceDefinition")
_TAKES_NAMESPACE_OF = {
    "RoleBinding": "ServiceAccount",
    "ClusterRoleBinding": "ServiceAccount",
    "MutatingWebhookConfiguration": "Service",
    "ValidatingWebhookConfiguration": "Service",
    "Node": "ConfigMap",
}
_ANY_NAMESPACE = "*"
FOUND_BY_NAME = frozenset({*_NEVER_REFER, *_TAKES_NAMESPACE_OF.values()})
"""The kinds whose names decide what kustomize makes of other objects."""


class Identity(NamedTuple):
    kind: str
    namespace: str
    name: str
    """The name lacks the hash that kustomize appends to a generated object."""


class _Object(NamedTuple):
    group: int
    id: Identity
    is_hashed: bool
    text: str


def identity(kind: str, namespace: str, name: str) -> Identity:
    """Objects that kustomize takes for the same one get the same identity. A few others do too, which is safe."""
    place = _ANY_NAMESPACE if _is_namespaced().get(kind) is False else namespace or "default"
    return Identity(kind, place, HASH_SUFFIX.sub("", name) if kind in _GENERATED_KINDS else name)


def header(text: str) -> tuple[str, str, str]:
    """The kind, namespace and name of an object, as written. This is reliable only for kustomize's own output."""
    metadata = match[0] if (match := _METADATA.search(text)) else ""
    kind, namespace, name = _KIND.search(text), _NAMESPACE.search(metadata), _NAME.search(metadata)
    return kind[1] if kind else "", namespace[1] if namespace else "", name[1] if name else ""


def crossings(groups: Sequence[Sequence[str]]) -> set[tuple[int, int]]:
    """The positions of the groups that may affect each other, in pairs. A group is the text of each of its objects."""
    objects = []
    for group, texts in enumerate(groups):
        for text in texts:
            kind, namespace, name = header(text)
            if not all(map(_WORD.fullmatch, (kind, namespace or "default", name))):
                # A name that needs quotes or several lines could be referred to unnoticed.
                return set(itertools.pairwise(range(len(groups))))
            id = identity(kind, namespace, name)
            objects.append(_Object(group, id, id.name != name, text))
    pairs = itertools.chain(_namesakes(objects), _hashed_references(objects), _namespace_references(objects))
    return {(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}


def _namesakes(objects: list[_Object]) -> Iterator[tuple[int, int]]:
    first: dict[Identity, int] = {}
    return ((first.setdefault(each.id, each.group), each.group) for each in objects)


def _hashed_references(objects: list[_Object]) -> Iterator[tuple[int, int]]:
    hashed = {each.id.name for each in objects if each.is_hashed}
    if not hashed:
        return
    holders: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for each in objects:
        if each.id.kind in _GENERATED_KINDS and each.id.name in hashed:
            holders[each.id.namespace, each.id.name].add(each.group)
            holders[_ANY_NAMESPACE, each.id.name].add(each.group)
    for each in objects:
        if each.id.kind in _is_namespaced() and each.id.kind not in _NEVER_REFER:
            # A custom kind with the name of a cluster-scoped one is under _ANY_NAMESPACE too, which errs safely.
            names = {HASH_SUFFIX.sub("", word) for word in set(_WORD.findall(each.text))} & hashed
            yield from ((each.group, other) for name in names for other in holders[each.id.namespace, name])


def _namespace_references(objects: list[_Object]) -> Iterator[tuple[int, int]]:
    holders: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for each in objects:
        holders[each.id.kind, each.id.name].add(each.group)
    for each in objects:
        if kind := _TAKES_NAMESPACE_OF.get(each.id.kind):
            words = set(_WORD.findall(each.text))
            yield from ((each.group, other) for word in words for other in holders.get((kind, word), ()))


@cache
def _is_namespaced() -> dict[str, bool]:
    """Map the name of each built-in kind to whether it is namespaced.

    Kustomize matches most references by that name alone, whatever the group.
    """
    kinds = {kind.name: all(entry.namespaced for entry in entries) for kind, entries in builtin_kinds().items()}
    return kinds | dict.fromkeys(("APIService", "CustomResourceDefinition", "PodSecurityPolicy"), False)
