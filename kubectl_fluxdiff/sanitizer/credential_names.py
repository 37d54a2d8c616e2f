"""Telling a credential from a reference to one, by a setting's name and its value."""

import re
from enum import Enum, auto
from functools import lru_cache

from kubectl_fluxdiff.model.objects import HASH_SUFFIX


class Naming(Enum):
    CREDENTIAL = auto()
    """Such as `password`. Its value is secret unless it plainly points elsewhere."""
    AMBIGUOUS = auto()
    """Such as `tlsSecret` or `secretKey`, which hold the name of a Secret or of its key as often as a secret."""


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CREDENTIAL = re.compile(
    r"(?:passwords?|passwd|passphrase|token|api ?keys?|secret ?access ?key|secret key base|\bpsk|\bbind ?pw"
    r"|(?<!by )(?<!proxy )(?<!cgi )\b(?:require|db|root|admin)?pass|masterauth|\w pwd"
    r"|(?:client|jwt|cookie|session|api|app|shared|signing|hmac|consumer) ?secret"
    r"|(?:encryption|signing|master|licen[cs]e|account|auth|shared|shared access|app) ?key)$"
)
_AMBIGUOUS = re.compile(r"(?:secret|(?:secret|private|access) ?key|credentials?|\bauth|^pwd)$")
_POINTS_ELSEWHERE = re.compile(r"^(?:existing|use|enable|disable|require|automount|create|generate|from|max|min|num)\b")
_NO_VALUE = re.compile(
    r"(?i)true|false|yes|no|on|off|null|none|nil|~|enabled|disabled|required|optional|auto|read|write|\W*"
)
_REFERENCE = re.compile(
    r"\$\{.+\}|\$\(|\{\{|<<.+>>|<%|\$__\w+\{|%\(\w+\)|\{(?:env|file)[.:]|\*{3}|\*\*SOPS|fluxdiff(?:hidden|gap)"
    r"|^(?:\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|[a-z][\w.-]*[.:][A-Za-z][\w.-]*)|<.+>|%\w+%?|\{\w*\}|__\w+__|@\w+@)$"
    r"|^(?:ENC\[|!(?:secret|env\w*|include) |ref\+|arn:|os\.environ|(?:vault|env|file|secret|exec):|[a-z][a-z0-9+]*://)"
    r"|^[.~]{0,2}(?:/[a-z0-9._-]+){2,}$|^/[a-z]+$|^[~./\w-]+\.(?:json|ya?ml|pem|key|txt)$"
    r"|^\$?[a-z_][\w.]*[(\[](?:$|[\"')]|[a-z_.]+[,)\]])"
    r"|^(?:[A-Z0-9]+_)+(?:PASSWORD|TOKEN|SECRET|KEY)$|^(?:[a-z_]+\.)+[A-Za-z_]*(?:[pP]assword|[tT]oken|[sS]ecret)$"
)
_NAME_PART = re.compile(
    r"[a-z]{0,24}(?:[0-9]{1,2}[a-z]{0,12})?|[0-9]{1,4}|[A-Z]{1,16}[0-9]?|[A-Za-z][a-z]+(?:[A-Z][a-z]{2,})*"
)
_SEPARATOR = re.compile(r"[-_./, ]")
_VARIABLE = re.compile(r"[A-Z0-9_]+")
_TERM = re.compile(r"(?i)password|token|secret|key|credentials?|auth")


@lru_cache(maxsize=16384)
def naming_of(name: str) -> Naming | None:
    """Only the end of a name counts, so `passwordKey`, `secretName` and `tokenTTL` name no credential."""
    words = " ".join(_WORD.findall(name.rpartition("/")[2][-80:])).lower().removesuffix(" value")
    if _POINTS_ELSEWHERE.match(words):
        return None
    if _CREDENTIAL.search(words):
        return Naming.CREDENTIAL
    return Naming.AMBIGUOUS if _AMBIGUOUS.search(words) else None


def is_reference(value: str) -> bool:
    """Whether a value only says where the secret is: a variable, a template, a path, an address or ciphertext."""
    return bool(_NO_VALUE.fullmatch(value.strip()) or _REFERENCE.search(value[:500]))


def is_credential(name: str, value: str) -> bool:
    naming = naming_of(name)
    if naming is None or is_reference(value):
        return False
    if naming is Naming.CREDENTIAL:
        return True
    if "\n" in value.strip():
        return name.lower().endswith("key")
    parts = _SEPARATOR.split(HASH_SUFFIX.sub("", value.strip()))
    if not all(map(_NAME_PART.fullmatch, parts)):
        return True
    # One word is more likely a weak secret than a name, if a variable or a `secretKey` holds it.
    takes_secret = name.lower().endswith("key") or (_VARIABLE.fullmatch(name) and name.endswith("SECRET"))
    return bool(takes_secret) and len(parts) == 1 and not _TERM.fullmatch(value)
