"""One encrypted value: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`."""

import re

from kubectl_fluxdiff.support.documents import from_base64, to_bytes
from kubectl_fluxdiff.support.records import record

PREFIX = "ENC[AES256_GCM,"
_SHAPE = re.compile(r"ENC\[AES256_GCM,data:([^,]*),iv:([^,]*),tag:([^,]*),type:([^\]]*)\]")
_TYPES = ("str", "int", "float", "bool", "bytes", "time", "comment")
_IV_BYTES = 32
_TAG_BYTES = 16


@record
class EncryptedValue:
    size: int
    """The length of the ciphertext in bytes, which is also that of the plaintext."""
    type: str


def looks_encrypted(value: object) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)


def parse_value(text: str) -> EncryptedValue:
    """Raises ValueError with what is wrong, in words that quote none of it."""
    match = _SHAPE.fullmatch(text.rstrip())
    if not match:
        raise ValueError("it is truncated or malformed")
    sizes = []
    for name, encoded, expected in (
        ("data", match[1], None),
        ("iv", match[2], _IV_BYTES),
        ("tag", match[3], _TAG_BYTES),
    ):
        decoded = from_base64(encoded)
        if decoded is None:
            raise ValueError(f"its {name} is not base64")
        sizes.append(len(to_bytes(decoded)))
        if expected and sizes[-1] != expected:
            raise ValueError(f"its {name} has {sizes[-1]} bytes instead of {expected}")
    if match[4] not in _TYPES:
        raise ValueError("its type is unknown")
    return EncryptedValue(sizes[0], match[4])
