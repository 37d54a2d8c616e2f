"""What the scratch cluster says of an object, field by field, and which of that a real cluster would say too."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import CRD, Kind
from kubectl_fluxdiff.sanitizer.text import elide_dumped_fields
from kubectl_fluxdiff.support.documents import FieldPath
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import STAND_IN

_INVALID = re.compile(r'\S+ ".*?" is invalid: (.*)', re.DOTALL)
_FIELD = r"(?:<nil>|(?:[\w./-]|\[[^\]]*\])+)"
_TYPE = "(?:Invalid value|Required value|Forbidden|Not found|Duplicate value|Unsupported value|Too |Internal error)"
_NEXT_CAUSE = re.compile(rf", (?={_FIELD}: {_TYPE})")
_FIELD_FIRST = re.compile(rf"({_FIELD}): ")
_STEP = re.compile(r"\[(\d+)\]|\[([^\]]*)\]|([^.\[]+)")
_UNTYPED = re.compile(rf"failed to create typed patch object \(.*?\): (?:errors:\s+)?(({_FIELD})?.*)", re.DOTALL)
_UNDECODABLE = re.compile(r"cannot unmarshal|unable to parse quantity|quantities must match|illegal base64|too large")
_IMMUTABLE = re.compile(r"immutable|(may|can) ?not (be )?(change|update)|updates to .* are forbidden|updates may not")
# The first stands for rules that other causes kept from being evaluated. The others depend on the cluster.
_NO_FAULT = re.compile(r"some validation rules were not checked|already allocated|feature.?gate", re.IGNORECASE)
_READ_BY_POD_SECURITY = frozenset(("securityContext", "hostNetwork", "hostPID", "hostIPC", "hostPort", "hostUsers"))


@record
class Finding:
    text: str
    path: FieldPath = ()
    refuses: bool = True
    """False for a warning."""
    remark: str = ""

    @property
    def is_immutable(self) -> bool:
        return self.refuses and bool(self.path) and bool(_IMMUTABLE.search(self.text))

    @property
    def is_missing(self) -> bool:
        """Whether it may come of a manifest that holds only a part of its object."""
        return self.refuses and ("Required value" in self.text or "does not match template" in self.text)

    def concerns(self, path: FieldPath) -> bool:
        """Whether one of the two fields lies within the other."""
        return self.path[: len(path)] == path[: len(self.path)]


def refusals(said: str, kind: Kind, placeholders: Sequence[FieldPath], *, by_helm: bool) -> list[Finding] | None:
    """The faults that a refusal names. Return None if the server did not get as far as judging the object."""
    if invalid := _INVALID.match(said):
        causes = invalid[1][1:-1] if invalid[1].startswith("[") and invalid[1].endswith("]") else invalid[1]
        found = [_finding(cause) for cause in _NEXT_CAUSE.split(causes) if not _NO_FAULT.search(cause)]
        return _not_of_placeholders(found, placeholders)
    if "violates PodSecurity" in said:
        return pod_security([Finding(said.partition("is forbidden: ")[2] or said)], placeholders)
    if placeholders:
        return None
    if untyped := _UNTYPED.search(said):
        # Helm may apply on the client side, and the real server may be newer than this one and know more fields.
        may_be_newer = "not declared in schema" in said and (builtin_versions(kind) or kind == CRD)
        path = _path(untyped[2] or "") if "=" not in (untyped[2] or "") else ()
        return None if by_helm or may_be_newer else [Finding(" ".join(untyped[1].split()), path)]
    return [Finding(said)] if _UNDECODABLE.search(said) else None


def warnings(texts: Iterable[str], placeholders: Sequence[FieldPath]) -> list[Finding]:
    found = [_finding(text, refuses=False) for text in texts if STAND_IN not in text or "PodSecurity" in text]
    return pod_security([f for f in found if not (f.path and any(map(f.concerns, placeholders)))], placeholders)


def pod_security(found: list[Finding], placeholders: Sequence[FieldPath]) -> list[Finding]:
    """PodSecurity names no field, so it is believed unless a placeholder stands in one that it reads."""
    is_doubtful = any(_READ_BY_POD_SECURITY.intersection(path) for path in placeholders)
    return [finding for finding in found if not (is_doubtful and "PodSecurity" in finding.text)]


def new_since(before: Iterable[Finding], after: Iterable[Finding]) -> list[Finding]:
    """An item that moves in its list has the same fault under another index."""

    def key(finding: Finding) -> tuple[str, bool]:
        return re.sub(r"\[\d+\]", "", elide_dumped_fields(finding.text)), finding.refuses

    before = list(before)
    known, is_partial = Counter(map(key, before)), any(finding.is_missing for finding in before)
    found = []
    for finding in after:
        known[key(finding)] -= 1
        if known[key(finding)] < 0 and not (is_partial and finding.is_missing):
            found.append(finding)
    return found


def _finding(text: str, *, refuses: bool = True) -> Finding:
    field = _FIELD_FIRST.match(text)
    return Finding(text.removeprefix("<nil>: "), _path(field[1]) if field and field[1] != "<nil>" else (), refuses)


def _path(field: str) -> FieldPath:
    return tuple(int(index) if index else key or name for index, key, name in _STEP.findall(field))


def _not_of_placeholders(found: list[Finding], placeholders: Sequence[FieldPath]) -> list[Finding]:
    """A field that is refused for its placeholder also decides which of its siblings are allowed, as `type` does."""
    if not placeholders:
        return found
    doubtful = [f for f in found if STAND_IN in f.text or any(map(f.concerns, placeholders))]
    parents = [f.path[:-1] for f in doubtful if f.path in placeholders and len(f.path) > 1]
    # One field may refer to another by a name or a label, and then either may be the placeholder.
    names = any(path[-1:] == ("name",) or {"labels", "selector"}.intersection(path) for path in placeholders)
    return [
        finding
        for finding in found
        if finding not in doubtful
        and not any(finding.path[: len(parent)] == parent for parent in parents)
        and not (names and re.search("Not found|does not match|must match", finding.text))
    ]
