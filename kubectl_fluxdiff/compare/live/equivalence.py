"""When a live value is just how the server stores the desired one: with defaults, without zeros, or respelled."""

from decimal import Decimal
from typing import Any

from kubectl_fluxdiff.compare.normalise import is_typed
from kubectl_fluxdiff.documents import same
from kubectl_fluxdiff.model.objects import CRD, ObjectId
from kubectl_fluxdiff.regexes import regex

_QUANTITY = regex(r"([-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]{1,2})?)(|[numkMGTPE]|[KMGTPE]i)")
_FACTORS = {suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)}
_FACTORS |= {f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)}
_QUANTITY_MAPS = frozenset({"requests", "limits", "hard", "capacity", "default", "defaultRequest", "max", "min"})
_QUANTITIES = _QUANTITY_MAPS | {"sizeLimit", "averageValue", "divisor"}
# The server adds these defaults inside lists and maps that are otherwise replaced whole.
_DEFAULTS: dict[str, Any] = {
    "apiGroup": "rbac.authorization.k8s.io",
    "apiVersion": "v1",
    "creationTimestamp": None,
    "divisor": "0",
    "expirationSeconds": 3600,
    "kind": "PersistentVolumeClaim",
    "protocol": "TCP",
    "scope": "*",
    "volumeMode": "Filesystem",
}


class Equivalence:
    def __init__(self, id: ObjectId, *, any_default: bool) -> None:
        self._any_default = any_default
        self._is_crd = id.type == CRD
        self._is_typed = is_typed(id)
        self._built_in = "." not in id.group or (id.group.endswith(".k8s.io") and not id.group.startswith("gateway."))

    def holds(self, desired: Any, live: Any, field: str) -> bool:
        if isinstance(desired, dict) and isinstance(live, dict):
            if not all(self._is_default(field, key, live[key]) for key in live.keys() - desired.keys()):
                return False
            return all(
                self.holds(value, live[key], context_of(field, key))
                if key in live
                else self.is_dropped(key, value, was_sent=self._is_crd or self._any_default)
                for key, value in desired.items()
            )
        if isinstance(desired, list) and isinstance(live, list):
            return len(desired) == len(live) and all(
                self.holds(*pair, field) for pair in zip(desired, live, strict=True)
            )
        return same(desired, live) or (
            field in _QUANTITIES and _amount(desired) is not None and _amount(desired) == _amount(live)
        )

    def is_dropped(self, key: str, value: Any, *, was_sent: bool) -> bool:
        """Whether the server drops this empty value. `was_sent` says that it was applied before and not stored."""
        if value or not self._built_in:
            return False
        if value == {}:
            return was_sent or key in ("matchLabels", "metadata", "resources", "spec")
        # A typed object has already lost the empty values that Go omits, so those that remain are stored.
        return was_sent or (value in ("", []) and not self._is_typed)

    def _is_default(self, field: str, key: str, value: Any) -> bool:
        if self._any_default:
            return True
        return (
            self._built_in
            and key in _DEFAULTS
            and _DEFAULTS[key] == value
            and not field.lower().endswith(("selector", "labels"))
        )


def context_of(field: str, key: str) -> str:
    """The field name by which to judge a value. For an entry such as `limits.cpu`, that is the name of its map."""
    return field if field in _QUANTITY_MAPS and key not in _QUANTITY_MAPS else key


def _amount(value: Any) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value))
    return Decimal(match[1]) * _FACTORS[match[2]] if match else None
