"""The API server's rules for names, and for the keys and values of labels, annotations and data."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_fluxdiff.forecast.api_server.refusal import Refusal, has_variable, must
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, mapping_at, to_bytes


class Syntax(NamedTuple):
    pattern: str
    longest: int
    description: str

    def refusals(self, text: object, path: FieldPath, verb: str = "be") -> Iterator[Refusal]:
        if not isinstance(text, str) or has_variable(text):
            return
        if len(text) > self.longest or not re.fullmatch(self.pattern, text, re.ASCII):
            yield must(path, f"{verb} {self.description.format(self.longest)}")


_WORD = r"[a-z0-9](?:[-a-z0-9]{0,251}[a-z0-9])?"
_LABEL_WORD = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_ENDS = "with a letter or digit at each end"
_ANNOTATION_BYTES = 256 * 1024

DNS_LABEL = Syntax(_WORD, 63, f"at most {{}} lower-case letters, digits and '-', {_ENDS}")
PORT_NAME = DNS_LABEL._replace(longest=15)
DATA_KEY = Syntax(r"[-\w.]+", 253, "at most {} letters, digits, '-', '_' and '.'")
_SUBDOMAIN = Syntax(rf"{_WORD}(?:\.{_WORD})*", 253, f"at most {{}} lower-case letters, digits, '-' and '.', {_ENDS}")
_PATH_SEGMENT = Syntax(r"[^/%]+", 2**20, "free of '/' and '%'")
_LABEL_VALUE = Syntax(f"(?:{_LABEL_WORD})?", 63, f"at most {{}} letters, digits, '-', '_' and '.', {_ENDS}")
_LABEL_KEY = Syntax(
    f"(?:{_SUBDOMAIN.pattern}/)?{_LABEL_WORD}",
    253 + 1 + 63,
    f"at most 63 letters, digits, '-', '_' and '.', {_ENDS}, after an optional prefix such as example.com/",
)
_ANNOTATION_KEY = _LABEL_KEY._replace(pattern=f"(?i){_LABEL_KEY.pattern}")
_BUILTIN_NAMES = {
    **dict.fromkeys(("Namespace", "Service", "StatefulSet"), DNS_LABEL),
    **dict.fromkeys(("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"), _PATH_SEGMENT),
    **dict.fromkeys(("CertificateSigningRequest", "ClusterTrustBundle", "Event"), _PATH_SEGMENT),
    **dict.fromkeys(("IPAddress", "LeaseCandidate", "PodDisruptionBudget", "StorageVersion"), _PATH_SEGMENT),
    "CronJob": _SUBDOMAIN._replace(longest=52),
    # The server copies a Job's name into a label.
    "Job": _SUBDOMAIN._replace(longest=63),
}


def name_refusals(manifest: Json) -> Iterator[Refusal]:
    id = ObjectId.of(manifest)
    special = builtin_versions(id.type) and not dig(manifest, "spec", "manualSelector")
    syntax = _BUILTIN_NAMES.get(id.kind, _SUBDOMAIN) if special else _SUBDOMAIN
    return syntax.refusals(id.name or None, ("metadata", "name"))


def label_refusals(labels: Json, path: FieldPath) -> Iterator[Refusal]:
    for key, value in labels.items():
        yield from _LABEL_KEY.refusals(key, (*path, key), "have a key of")
        yield from _LABEL_VALUE.refusals(value, (*path, key))


def metadata_refusals(metadata: Json, path: FieldPath) -> Iterator[Refusal]:
    yield from label_refusals(mapping_at(metadata, "labels"), (*path, "labels"))
    annotations, path = mapping_at(metadata, "annotations"), (*path, "annotations")
    for key in annotations:
        yield from _ANNOTATION_KEY.refusals(key, (*path, key), "have a key of")
    texts = (text for pair in annotations.items() for text in pair if isinstance(text, str))
    if sum(len(to_bytes(text)) for text in texts) > _ANNOTATION_BYTES:
        yield must(path, "be at most 256 KiB in all")
