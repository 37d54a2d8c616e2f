"""Rendering a ResourceSet with no checkout and no cluster."""

from dataclasses import dataclass, field

from kubectl_fluxdiff.kinds.resourceset.owner import ResourceSet
from kubectl_fluxdiff.kinds.resourceset.renderer import gather, render
from kubectl_fluxdiff.model.objects import SECRET, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.placeholders import secret_values
from kubectl_fluxdiff.support.documents import map_leaves
from kubectl_fluxdiff.support.unknown import Cause, Unknown

GROUP = "fluxcd.controlplane.io"
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: conf\n  namespace: ns\n"


@dataclass(frozen=True)
class Hidden:
    """A value of a manifest that its twin hides."""

    value: object
    shown: object = HIDDEN


def variable(name="VAR"):
    return Unknown(Cause.VARIABLE, f"${{{name}}}", literals=("", ""))


def with_twin(manifest):
    content = map_leaves(manifest, lambda _, leaf: leaf.value if isinstance(leaf, Hidden) else leaf)
    twin = map_leaves(manifest, lambda _, leaf: leaf.shown if isinstance(leaf, Hidden) else leaf)
    return content, None if twin == content else twin


def manifest(kind, name, api_version="v1", metadata=None, **fields):
    metadata = {"name": name, "namespace": "ns", **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name="conf", **data):
    return manifest("ConfigMap", name, data=data)


@dataclass(frozen=True)
class Entry:
    text: str | None
    secret: bool
    written: Unknown | None = None


@dataclass
class World:
    """The `Inputs` of a checkout and a cluster that hold these manifests. A `cluster` of None is no cluster."""

    checkout: list = field(default_factory=list)
    cluster: list | None = None

    def twin(self, live):
        return live

    def is_missing(self, id):
        return False

    def declared(self, id):
        objects = (RenderedObject(*with_twin(item)) for item in self.checkout)
        return next((rendered for rendered in objects if rendered.id == id), None)

    def live(self, id):
        return next((item for item in self.cluster or [] if ObjectId.of(item) == id), None)

    def select(self, kind, namespace):
        ids = dict.fromkeys(ObjectId.of(with_twin(item)[0]) for item in [*self.checkout, *(self.cluster or [])])
        return [id for id in ids if id.type == kind and id.namespace == namespace]

    def data(self, id):
        declared = self.declared(id)
        if (found := declared.content if declared else self.live(id)) is None:
            return None
        written = found.get("data", {}) | found.get("stringData", {})
        known = secret_values(found) if id.type == SECRET else written
        return {
            key: Entry(None, True, value) if isinstance(value, Unknown) else Entry(known[key], id.type == SECRET)
            for key, value in written.items()
        }


def resource_set(**spec):
    return manifest("ResourceSet", "my-set", f"{GROUP}/v1", spec=spec)


def gathered(world=None, **spec):
    return gather(ResourceSet(*with_twin(resource_set(**spec))), world or World())


def rendering(world=None, **spec):
    return render(gathered(world, **spec))


def only_object(result):
    assert len(result.objects) == 1, result.problems
    return result.objects[0]


def names(result):
    assert not result.failed, result.problems
    return [rendered.id.name for rendered in result.objects]


def error_of(result):
    (error,) = (problem.message for problem in result.problems if problem.is_error)
    return error
