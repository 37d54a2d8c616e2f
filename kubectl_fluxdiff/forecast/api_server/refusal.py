"""One reason why the API server would not take an object, and the wording that all checks share."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from kubectl_fluxdiff.support.documents import FieldPath, dotted, leaves
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown

_MOST_CHOICES = 16


@record
class Refusal:
    path: FieldPath
    message: str
    """It names the field and what is expected there. It never quotes a value, which may be secret."""
    certain: bool = True
    """False if the answer depends on something that only the cluster knows. The message then says on what."""
    missing: bool = False
    """The field is required, and the manifest lacks it."""
    ratchets: bool = False
    """In a custom resource, the server lets it pass if the stored object has it too."""

    def unless(self, doubt: str) -> "Refusal":
        return replace(self, message=f"{self.message} (unless {doubt})", certain=False) if self.certain else self

    def for_later(self, why: str) -> "Refusal":
        return replace(self, message=f"{self.message} ({why})", certain=False) if self.certain else self


def must(path: FieldPath, expectation: str) -> Refusal:
    return Refusal(path, f"{dotted(path) or 'the object'} must {expectation}")


def required(path: FieldPath) -> Refusal:
    return Refusal(path, f"{dotted(path)} is required", missing=True)


def undeclared(path: FieldPath, meant: str | None) -> Refusal:
    return Refusal(path, f"{dotted(path)} is not a known field" + (f"; did you mean {meant}?" if meant else ""))


def repeated(path: FieldPath, keys: Iterable[str]) -> Refusal:
    what = " and ".join(keys)
    return Refusal(path, f"{dotted(path)} repeats {f'the {what} of ' if what else ''}an earlier item")


def one_of(choices: Iterable[Any]) -> str:
    words = [str(choice).lower() if isinstance(choice, bool) else str(choice) or '""' for choice in choices]
    rest = f" and {len(words) - _MOST_CHOICES} more" if len(words) > _MOST_CHOICES else ""
    lead = "be one of" if len(words) > 1 else "be"
    return f"{lead} {', '.join(words[:_MOST_CHOICES])}{rest}"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice of which `word` looks like a misspelling."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    found = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.78)
    return by_lower_case[found[0]] if found else None


def has_variable(text: str) -> bool:
    """A name or a key cannot hold an `Unknown`, so it keeps the expression whose value we lack."""
    return "${" in text


def has_unknown(value: Any) -> bool:
    return any(isinstance(leaf, Unknown) or has_variable(dotted(path)) for path, leaf in leaves(value))
