"""Kubernetes label selectors, for objects that the server has not seen."""

import re
from collections.abc import Mapping

from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)"
    r"|(?P<key>[\w./-]+)(?:\s*(?P<equality>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?"
    r")\s*(?:,|$)"
)


@record
class _Requirement:
    key: str
    values: frozenset[str] | None
    negated: bool

    def holds(self, labels: Mapping[str, object]) -> bool:
        found = self.key in labels and (self.values is None or str(labels[self.key]) in self.values)
        return found != self.negated


class Selector:
    def __init__(self, text: str) -> None:
        self._requirements = []
        position = 0
        while text[position:].strip():
            term = _TERM.match(text, position)
            if not term:
                raise FluxdiffError(f"{text!r} is not a label selector; write it as in 'tier=web,env in (a,b),!old'")
            listed = term["values"] if term["set"] else term["value"]
            values = None if listed is None else frozenset(value.strip() for value in listed.split(","))
            negated = bool(term["absent"]) or term["equality"] == "!=" or term["set"] == "notin"
            self._requirements.append(_Requirement(term["absent"] or term["key"], values, negated))
            position = term.end()

    def matches(self, labels: Mapping[str, object]) -> bool:
        return all(requirement.holds(labels) for requirement in self._requirements)
