"""The question of who set a field, and the answer that each kind of owner gives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from kubectl_fluxdiff.documents import FieldPath, Json
from kubectl_fluxdiff.field_report import FieldStep, NoValue
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.trace.field_path import Selector


@dataclass
class Account:
    """Its steps hide what their own owner knows to be secret. They still have to pass the gate."""

    steps: list[FieldStep] = field(default_factory=list)
    value: Any = NoValue.UNKNOWN
    """What the owner applies. It may be secret."""
    shown: Any = NoValue.UNKNOWN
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
    """Where the field is a text, such as a patch or a file of values: the one line of it that matters."""
    notes: list[str] = field(default_factory=list)
    ask: "Callable[[Json, FieldPath, int | None], Account]" = lambda *_: Account()

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)

    def follow(self, step: FieldStep, holder: Json, path: FieldPath, line: int | None = None) -> FieldStep:
        """Complete a step that is a field of another live object with the file and the steps which set that."""
        account = self.ask(holder, path, line)
        self.notes.extend(account.notes)
        winner = account.winner or step
        return replace(step, file=winner.file, line=winner.line, steps=tuple(account.steps))
