"""What happened before the merge, and what the merge changes. Each history suits every route."""

from dataclasses import dataclass, field, replace

from scripts.testbed.manifests import config_map
from tests.canary.plants import LITERAL, REFUSED
from tests.canary.routes import Revision, plain_manifest


@dataclass(frozen=True)
class Story:
    second: Revision
    """The commit that the cluster follows, and the base of a review."""
    merge: Revision
    first: Revision = field(default_factory=Revision)
    unhealthy: bool = False
    """The second commit was applied and never became healthy, so the first is still the applied revision."""
    specs_ahead: bool = False
    """The root has applied the merge, and its children have not reconciled yet."""
    by_hand: bool = False
    """Someone installed the first commit's charts with helm, so their objects name no HelmRelease."""


HISTORIES = []


def history(tell):
    """`tell` gets the route, the plant as deployed, and the plant with a rotated secret and an edited colour."""
    HISTORIES.append(tell)
    return tell


def _edited(old, new):
    return replace(new, secret=old.secret)


def _from_another_folder(plant, **changes):
    """A Kustomization with no secret that declares the plant's object."""
    plain_manifest(replace(plant, owner=f"{plant.owner}-next", transform=LITERAL, **changes), revision := Revision())
    return revision


@history
def edit_nearby(route, old, new):
    return Story(route.with_secret(old), route.with_secret(_edited(old, new)))


@history
def rotation(route, old, new):
    return Story(route.with_secret(old), route.with_secret(new))


@history
def first_use(route, old, new):
    return Story(route.without_secret(old), route.with_secret(new))


@history
def removal(route, old, new):
    return Story(route.with_secret(old), Revision())


@history
def literal_after_rotation(route, old, new):
    return Story(route.with_secret(old), route.with_secret(replace(new, transform=LITERAL)))


@history
def source_dropped(route, old, new):
    return Story(route.with_secret(old), route.without_secret(new))


@history
def source_dropped_and_spec_applied(route, old, new):
    return Story(route.with_secret(old), route.without_secret(new), specs_ahead=True)


@history
def revert_of_attempt(route, old, new):
    return Story(route.with_secret(old), route.without_secret(new), route.without_secret(old), unhealthy=True)


@history
def rename(route, old, new):
    return Story(route.with_secret(old), route.without_secret(replace(new, owner=f"{new.owner}-next")))


@history
def take_over(route, old, new):
    return Story(route.with_secret(old), _from_another_folder(new))


@history
def take_over_that_ignores_the_field(route, old, new):
    merge = _from_another_folder(new)
    merge.top[0]["spec"]["ignore"] = [{"paths": ["/data", "/spec", "/metadata/annotations/note"]}]
    return Story(route.with_secret(old), merge)


@history
def adoption_of_orphan(route, old, new):
    return Story(Revision(), route.without_secret(replace(new, owner=f"{new.owner}-next")), route.with_secret(old))


@history
def edit_after_take_over(route, old, new):
    """The new owner does not set the field, so whatever another manager wrote there stays."""

    def bare(name, namespace, _):
        obj = old.place.build(name, namespace, "public")
        return config_map(name, namespace, {}) if obj["kind"] == "ConfigMap" else obj

    second, merge = (_from_another_folder(plant, place=replace(old.place, build=bare)) for plant in (old, new))
    return Story(second, merge, route.with_secret(old), by_hand=True)


@history
def refusal(route, old, new):
    """The server refuses the secret, so it is in an owner's status and in the answer to the dry-run."""
    if len(route.places) > 1:
        place = REFUSED[old.result["kind"] == "Deployment"]
        refused = (replace(plant, place=place) for plant in (old, _edited(old, new)))
        return Story(*map(route.with_secret, refused), route.without_secret(old))
    return edit_nearby(route, old, new)
