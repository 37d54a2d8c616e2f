"""What `status` says, already sanitized."""

from collections.abc import Mapping

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.support.records import record


@record
class Event:
    subject: str
    reason: str
    message: str
    time: str


@record
class Workload:
    id: ObjectId
    state: str
    events: tuple[Event, ...] = ()


@record
class RootCause:
    id: ObjectId
    state: str
    """What is the matter with it, in words that follow its name."""
    command: str
    """What to run next."""
    reason: str = ""
    since: str = ""
    message: str = ""
    file: str = ""
    revision: str = ""
    subject: str = ""
    """The subject of that revision's commit."""
    note: str = ""
    workloads: tuple[Workload, ...] = ()
    waiting: tuple[ObjectId, ...] = ()


@record
class Pending:
    id: ObjectId
    reason: str


@record
class Fight:
    owners: tuple[ObjectId, ...]
    objects: tuple[ObjectId, ...]


@record
class Landing:
    commit: str
    subject: str
    followers: int
    """How many Flux objects must have it, or be Ready after it."""
    pending: tuple[Pending, ...]
    doubt: str = ""
    """Why it is not known who follows it."""

    @property
    def is_done(self) -> bool:
        return not (self.pending or self.doubt)


@record
class StatusReport:
    context: str
    counts: Mapping[str, int]
    """How many objects of each kind were read."""
    causes: tuple[RootCause, ...] = ()
    suspended: tuple[ObjectId, ...] = ()
    lagging: tuple[Pending, ...] = ()
    fights: tuple[Fight, ...] = ()
    unread: tuple[str, ...] = ()
    """The kinds that could not be listed."""
    landing: Landing | None = None
    problems: tuple[Problem, ...] = ()

    @property
    def is_well(self) -> bool:
        if self.landing:
            return self.landing.is_done and not self.unread
        return bool(self.counts) and not (self.causes or self.suspended or self.lagging or self.fights or self.unread)
