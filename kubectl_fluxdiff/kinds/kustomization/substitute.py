"""Post-build substitution (fluxcd/pkg kustomize.SubstituteVariables), once for real and once for the twin."""

import contextlib
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import field, replace
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

from kubectl_fluxdiff.engine import settings
from kubectl_fluxdiff.engine.producer import Inputs, Value
from kubectl_fluxdiff.gocompat import envsubst, yamlio
from kubectl_fluxdiff.gocompat.envsubst import Expression, SubstitutionError
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import IDENTITY_PATHS, KUSTOMIZE_GROUP, SECRET, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credential_names import is_credential
from kubectl_fluxdiff.sanitizer.twins import align, hide_all_but_identity, leaf_text
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, map_leaves, mapping_at, same, to_bytes, to_text
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import STAND_IN, Cause, Unknown

_NAME = re.compile(r"[_A-Za-z][_A-Za-z0-9]*")
_WORD_WITH_VARIABLES = re.compile(r"(?<![\w./-])[\w./-]*+(?:\$\{(?:[^${}]|\$\{[^${}]*+\})*+\}[\w./-]*+)+")
_INNERMOST = re.compile(r"\$\{[^${}]*\}")
_LONG_NUMBER = re.compile(r"[0-9]{16}")
# An integer past 2**53 takes this many digits even in hexadecimal, unless it has an exponent.
_MAY_BE_HUGE = re.compile(r"[0-9a-fA-F_.]{14}|[0-9._][eE]")
# An expression whose value is unknown passes through YAML as this numbered word, and is put back afterwards.
_PLACEHOLDER = re.compile(r"fluxdiffgap([0-9]+)x")
_INLINE = ("spec", "postBuild", "substitute")


@record
class Variables:
    values: Mapping[str, str] = field(default_factory=dict)
    secret: frozenset[str] = frozenset()
    unknown: Mapping[str, str] = field(default_factory=dict)
    """Names that have a value which we lack, each with the reason."""
    unread: str | None = None
    """Why any other name may have a value too."""
    origins: Mapping[str, ObjectId | str] = field(default_factory=dict, compare=False)
    """For each name, the object that gives its value, or else where the user set it."""

    def __bool__(self) -> bool:
        return bool(self.values or self.unknown or self.unread)

    @cached_property
    def key(self) -> Hashable:
        return frozenset(self.values.items()), self.secret, frozenset(self.unknown.items()), self.unread

    @cached_property
    def refused_name(self) -> str | None:
        return next((name for name in (*self.values, *self.unknown) if not _NAME.fullmatch(name)), None)

    def why_unknown(self, name: str) -> str | None:
        return None if name in self.values else self.unknown.get(name) or self.unread

    def spellings(self, files: Iterable[bytes]) -> Iterator[bytes]:
        """What substitution makes of each word in `files` that has a variable in it."""
        for word in {word for file in files for word in _words_with_variables(file)}:
            with contextlib.suppress(SubstitutionError):
                parts = _parts_of(word) or ()
                texts = (p if isinstance(p, str) else p.evaluate(lambda name: self.values.get(name, "")) for p in parts)
                yield to_bytes("".join(texts))


class Substitution:
    """Substitutes in the objects of one Kustomization, and collects the variables that are unset or unknown."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.unset: set[str] = set()
        self.unset_and_bare: set[str] = set()
        """Those among them that are used with no operator, as in `${name}`."""
        self.users: dict[str, set[ObjectId]] = {}
        """For each variable that is unset or unknown, the objects that use it."""
        self.unknown: dict[str, str] = {}
        self.secret_results = {variables.values[name] for name in variables.secret}

    def apply(self, rendered: RenderedObject, text: str | None) -> RenderedObject:
        """`text` is the object as kustomize wrote it, unless it has been decrypted since."""
        key = f"{KUSTOMIZE_GROUP}/substitute"
        if any(dig(rendered.content, "metadata", place, key) == "disabled" for place in ("labels", "annotations")):
            return rendered
        if (name := self._variables.refused_name) is not None:
            raise SubstitutionError(f"Flux refuses the variable name {name!r}: use only letters, digits and _")
        text = text or yamlio.dump(rendered.content)
        if (parts := _parts_of(text)) is None:
            return rendered
        # A decrypted value may hold what looks like a variable, whose name is then a part of the secret.
        public_text = text if rendered.masked is None else yamlio.dump(rendered.masked)
        missing = self._note_missing(parts, public_text)
        content, has_unknowns = self._expand(parts, hide=False)
        for name in missing:
            self.users.setdefault(name, set()).add(ObjectId.of(content))
        masked = None
        if rendered.masked is not None or any(self._is_secret(part) for part in parts):
            try:
                twin_parts = parts if rendered.masked is None else envsubst.parse(public_text)
                masked = align(content, self._expand(twin_parts, hide=True)[0])
            except FluxdiffError:
                masked = hide_all_but_identity(content, self.secret_results)
        return replace(rendered, content=content, masked=masked, has_unknowns=rendered.has_unknowns or has_unknowns)

    def _note_missing(self, parts: list[str | Expression], public_text: str) -> set[str]:
        """Record the variables that are unset or unknown, and return the names of those that this object uses."""
        variables, names = self._variables, set()
        for expression in (part for part in parts if isinstance(part, Expression)):
            for inner in expression.with_nested:
                if inner.name in variables.values:
                    continue
                is_public = f"{{{inner.name}" in public_text or f"#{inner.name}" in public_text
                name = inner.name if is_public else HIDDEN
                if reason := variables.why_unknown(inner.name):
                    if inner in _needed(expression, variables):
                        self.unknown[name] = reason
                elif not inner.has_default:
                    self.unset.add(name)
                    if inner.source == f"${{{inner.name}}}":
                        self.unset_and_bare.add(name)
                names.add(name)
        return names & {*self.unset, *self.unknown}

    def _is_secret(self, part: str | Expression) -> bool:
        secret = self._variables.secret
        return bool(secret) and isinstance(part, Expression) and any(e.name in secret for e in part.with_nested)

    def _expand(self, parts: list[str | Expression], *, hide: bool) -> tuple[Json, bool]:
        """Return the substituted object, and whether it has unknown values. With `hide`, make its twin instead."""
        unknowns: list[str] = []
        pieces = []
        size = 0
        for part in parts:
            pieces.append(part if isinstance(part, str) else self._evaluate(part, unknowns, hide=hide))
            size += len(pieces[-1])
            if size > limits.SUBSTITUTED_BYTES:
                raise envsubst.too_large()
        content = _loaded("".join(pieces))
        if unknowns:
            content = _restore_unknowns(content, unknowns, ())
        return content, bool(unknowns)

    def _evaluate(self, expression: Expression, unknowns: list[str], *, hide: bool) -> str:
        variables = self._variables
        may_lack = variables.unknown or variables.unread
        if may_lack and any(variables.why_unknown(inner.name) for inner in _needed(expression, variables)):
            unknowns.append(re.sub(r"\s*\n\s*", " ", expression.source))
            return f"fluxdiffgap{len(unknowns) - 1}x"
        if hide and self._is_secret(expression):
            return STAND_IN
        result = expression.evaluate(lambda name: variables.values.get(name, ""))
        if self._is_secret(expression):
            self.secret_results.add(result)
        return result


# Clusters that share an application, and both sides of a review, have most objects in common.


@cache
def _parts_of(text: str) -> list[str | Expression] | None:
    """None if substitution cannot change the text."""
    return envsubst.parse(text) if "${" in text or "$$" in text or _LONG_NUMBER.search(text) else None


@cache
def _loaded(substituted: str) -> Json:
    try:
        content = yamlio.load(substituted)
    except yamlio.YamlError as error:
        raise SubstitutionError(f"the result is {error.message}; quote the value inside the variable") from None
    if not isinstance(content, dict):
        raise SubstitutionError("the result is not an object")
    rounded: Json = map_leaves(content, _rounded) if _MAY_BE_HUGE.search(substituted) else content
    return rounded


def _needed(expression: Expression, variables: Variables) -> list[Expression]:
    """Return the expressions whose variables are needed. A default that does not apply needs none."""
    return [expression] if expression.has_default and variables.values.get(expression.name) else expression.with_nested


@cache
def _words_with_variables(file: bytes) -> list[str]:
    if b"${" not in file:
        return []
    # A large file has few such lines, and the search is slow. An expression may go on in the next line.
    lines = [line for line in to_text(file).split("\n") if "${" in line]
    are_closed = not any("${" in _INNERMOST.sub("", _INNERMOST.sub("", line)) for line in lines)
    return _WORD_WITH_VARIABLES.findall("\n".join(lines) if are_closed else to_text(file))


def _rounded(_: FieldPath, leaf: Any) -> Any:
    """Flux parses the substituted text with every number as a float, which rounds a very large integer."""
    return int(Decimal(repr(float(leaf)))) if isinstance(leaf, int) and abs(leaf) > 2**53 else leaf


def _restore_unknowns(value: Any, unknowns: list[str], path: FieldPath) -> Any:
    def written(text: str) -> str:
        return _PLACEHOLDER.sub(lambda word: unknowns[int(word[1])] if int(word[1]) < len(unknowns) else word[0], text)

    if isinstance(value, dict):
        return {written(key): _restore_unknowns(child, unknowns, (*path, key)) for key, child in value.items()}
    if isinstance(value, list):
        return [_restore_unknowns(item, unknowns, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, str) or not _PLACEHOLDER.search(value):
        return value
    if path in IDENTITY_PATHS:
        return written(value)
    return Unknown(Cause.VARIABLE, written(value), literals=tuple(_PLACEHOLDER.split(value)[::2]))


class Uncommitted(str):
    """A variable's value from the command line. Unlike one from the settings file, it is not public in git."""


def variables_of(
    kustomization: Kustomization, inputs: Inputs, given: Mapping[str, str], defaults: Mapping[str, str] | None = None
) -> Variables:
    """Later sources beat earlier ones, inline values beat those, and what the user has `given` beats all."""
    if not isinstance(kustomization.spec.get("postBuild"), dict):
        return Variables()
    entries = {name: Value(text, False) for name, text in (defaults or {}).items()}
    origins: dict[str, ObjectId | str] = dict.fromkeys(entries, settings.FILE)
    unread = None
    unread_secret = False
    for id, optional in kustomization.variable_sources:
        try:
            data = inputs.data(id)
        except ApiError as error:
            if error.status != 403:
                message = f"cannot read the variables in {id}: {error.message}"
                raise ApiError(error.status, error.reason, message) from None
            unread = f"you may not read {id}"
            unread_secret |= id.type == SECRET
            continue
        if data is None and inputs.cluster is None:
            unread = f"{id} is not in the checkout"
            unread_secret |= id.type == SECRET
        elif data is None and not optional:
            raise FluxdiffError(
                f"postBuild.substituteFrom names {id}, which will not exist; create it or mark it optional"
            )
        entries |= data or {}
        origins |= dict.fromkeys(data or (), id)
    for name in mapping_at(kustomization.manifest, *_INLINE):
        entries[name], origins[name] = _inline(kustomization, name), kustomization.id
    for name, text in given.items():
        replaces_secret = entries[name].secret if name in entries else unread_secret
        # Even if git has the given value, the live objects still hold the Secret's own.
        entries[name] = Value(str(text), replaces_secret and (isinstance(text, Uncommitted) or bool(inputs.cluster)))
        origins[name] = "the command line" if isinstance(text, Uncommitted) else settings.FILE
    return Variables(
        values={name: entry.text.replace("\n", "") for name, entry in entries.items() if entry.text is not None},
        secret=frozenset(
            name
            for name, entry in entries.items()
            if entry.text is not None and (entry.secret or is_credential(name, entry.text))
        ),
        unknown={name: entry.why_unknown for name, entry in entries.items() if entry.text is None},
        unread=unread,
        origins=origins,
    )


def _inline(kustomization: Kustomization, name: str) -> Value:
    value = dig(kustomization.manifest, *_INLINE, name)
    if isinstance(value, Unknown):
        return Value.unknown(value, kustomization.id)
    derived = kustomization.masked is not None and not same(dig(kustomization.masked, *_INLINE, name), value)
    return Value("" if value is None else leaf_text(value), derived)
