"""The question of who set a field, and the answer that each kind of owner gives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from kubectl_fluxdiff.model.field_report import FieldStep, NoValue
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.support.documents import FieldPath, Json
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.field_path import Selector


@dataclass
class Account:
    """How a field got its value. The steps hide the secrets that their owner knows of, but must still pass the gate."""

    steps: list[FieldStep] = field(default_factory=list)
    value: Any = NoValue.UNKNOWN
    """What the owner applies. It may be secret."""
    shown: Any = NoValue.UNKNOWN
    """The same value with its secret parts hidden."""
    notes: list[str] = field(default_factory=list)

    @property
    def winner(self) -> FieldStep | None:
        """The last step that is written in a file."""
        return next((step for step in reversed(self.steps) if step.file), None)


@record
class Question:
    manifest: Json
    """The live object."""
    selector: Selector
    line: int | None = None
    """If the field holds text, such as a patch or a file of values, this is the line of it that we ask about."""
    notes: list[str] = field(default_factory=list)
    ask: "Callable[[Json, FieldPath, int | None], Account]" = lambda *_: Account()

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)

    def follow(self, step: FieldStep, holder: Json, path: FieldPath, line: int | None = None) -> FieldStep:
        """The step comes from the field `path` of the live object `holder`. Add the file and steps behind that."""
        account = self.ask(holder, path, line)
        self.notes.extend(account.notes)
        winner = account.winner or step
        return replace(step, file=winner.file, line=winner.line, steps=tuple(account.steps))
