"""What the engine needs of each kind that makes objects, and what it offers in return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import field
from typing import ClassVar, NamedTuple, Protocol

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.kustomize.locating import Place
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sources.resolver import SourceResolver
from kubectl_fluxdiff.support.documents import FieldPath, Json
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Cause, Unknown


@record
class Value:
    """One entry of a ConfigMap or Secret."""

    text: str | None
    secret: bool
    why_unknown: str = ""
    written: Unknown | None = None

    @classmethod
    def unknown(cls, written: Unknown, holder: ObjectId) -> "Value":
        why = "is encrypted (--decrypt reads it)" if written.cause is Cause.ENCRYPTED else "uses an unknown variable"
        return cls(None, True, f"its value in {holder} {why}", written)


class Inputs(Protocol):
    """All that a producer may read. Reads are recorded, so an owner is rendered again when an answer changes."""

    @property
    def cluster(self) -> Cluster | None: ...

    @property
    def sources(self) -> SourceResolver: ...

    def declared(self, id: ObjectId) -> RenderedObject | None:
        """An object as some owner renders it from the checkout."""

    def live(self, id: ObjectId) -> Json | None: ...

    def find(self, id: ObjectId) -> Json | None:
        """An object as it will be: as declared, else as the cluster has it."""

    def select(self, kind: Kind, namespace: str) -> list[ObjectId]:
        """The declared and the live objects of a kind."""

    def data(self, id: ObjectId) -> dict[str, Value] | None:
        """The entries of a ConfigMap or Secret, or None if there is none. Raises ApiError where it may not be read."""

    def twin(self, live: Json) -> Json:
        """A live object, with whatever its owner may have decrypted or substituted hidden."""

    def is_missing(self, id: ObjectId) -> bool:
        """Whether an object is surely not there when the reader needs it, which is before it applies anything."""


@record
class Applied:
    """What an owner has in the cluster, or at the base, before the merge."""

    inventory: Mapping[ObjectId, str] = field(default_factory=dict)
    """This holds the API version of each object."""
    rendering: Rendering | None = None
    """The objects as they were rendered, where that is on record: at the base, or in Helm's storage."""
    record: object = None
    """The recipe at the base, or whatever else the producer found in the cluster."""
    is_itself: bool = False
    """The owner belongs to the base revision, so its own rendering stands for what is applied."""


@record
class Past:
    """An owner's earlier renderings, which tell what is secret in the text that it has written to the cluster."""

    renderings: Mapping[str, Rendering] = field(default_factory=dict)
    """The keys are revisions. A rendering may be partial, so it never proves that an object was absent."""
    public: bool = False
    """No secret can have reached its objects, other than Secrets."""
    doubt: str = ""
    """Why the renderings may not explain everything, in words for the user."""


class Template(NamedTuple):
    """A place in an owner's own manifest."""

    path: FieldPath
    line_in_field: int = 0


class Recipe(ABC):
    """An owner together with everything that it has read. Equal recipes render the same."""

    @abstractmethod
    def render(self) -> Rendering: ...

    @property
    @abstractmethod
    def fingerprint(self) -> Hashable:
        """This is equal on both sides of a review if the change cannot have altered the rendering."""

    @property
    @abstractmethod
    def input_text(self) -> InputText: ...

    @property
    def has_inputs(self) -> bool:
        """False if it is already clear that something is lacking, so that it will render nothing."""
        return True

    def render_definition(self, kind: Kind) -> Rendering:
        """A rendering that holds the CRD of `kind` if the owner applies one. It may lack all else."""
        return Rendering()

    def adopt(self, rendering: Rendering, applied: Applied) -> Rendering:
        """Complete the rendering with what only the applied objects can tell, such as a hashed name."""
        return rendering

    @property
    def shown_path(self) -> str | None:
        """Where it was built from, if that is not what its spec says."""
        return None

    def locate(self, id: ObjectId, path: FieldPath, line_in_field: int = 0) -> Place | Template | None:
        """Where a field of one of its objects is written. None stands for its owner as a whole."""
        return None

    @property
    def suspended_source(self) -> ObjectId | None:
        """The suspended source, if any, that keeps a new commit from reaching the owner."""
        return None

    @property
    def obstacles(self) -> tuple[Problem, ...]:
        """What keeps Flux from applying a sound rendering. An error holds up all of it."""
        return ()


class Producer(ABC):
    kind: ClassVar[Kind]
    owner: ClassVar[type[Owner]]
    """The class that states the controller's rules for applying and pruning."""
    reported_with_parent: ClassVar[bool] = False
    """Its objects are selected and listed with the owner that declares it."""
    has_source: ClassVar[bool] = True
    """A live owner with no source is compared only if the checkout declares it, or something that it reads."""
    at_once: ClassVar[int] = 0
    """How many to render side by side, if that is more than the cores suggest."""

    is_on_demand = False
    """Only the owners that the change reaches are evaluated, and one that we cannot render is no error."""

    @abstractmethod
    def prepare(self, owner: Owner, inputs: Inputs, applied: Applied) -> Recipe:
        """Read all that the owner needs, but build nothing. Raises NotLocalError if its files are not at hand."""

    def prefetch(self, recipes: Sequence[Recipe]) -> None:  # noqa: B027
        """These recipes of its own are about to be rendered, so work that they share may start."""

    def applied(self, owner: Owner, cluster: Cluster) -> Applied:
        """`owner` is the live one or, if there is none, the one that the merge creates."""
        return Applied(owner.inventory)

    def past(
        self, live: Owner, applied: Applied, now: tuple[Recipe, Rendering] | None, inputs_at: Callable[[str], Inputs]
    ) -> Past:
        """Work out what the live owner rendered before the merge.

        `now` is its recipe and rendering after the merge. `inputs_at` gives the files of a commit, with the values that
        are live in the cluster.
        """
        return Past()
