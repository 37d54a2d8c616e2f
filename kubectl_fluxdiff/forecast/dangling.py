"""References to something that nothing provides: those that a change brings in, and those that it leaves behind."""

from collections.abc import Iterator, Set
from functools import cached_property

from kubectl_fluxdiff.engine.input_text import Sought
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.forecast.providers import Providers
from kubectl_fluxdiff.forecast.provision import Parts, offered_by
from kubectl_fluxdiff.forecast.users import USED_KINDS, User, Users
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import HELM_RELEASE, NAMESPACE, ObjectId
from kubectl_fluxdiff.model.problems import did_you_mean, listed
from kubectl_fluxdiff.model.references import Reference, as_named, flux_references, uses
from kubectl_fluxdiff.model.report import CHANGES, Action, Risk
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, dotted, list_at, same, text_at


def named_by(manifest: Json | None, id: ObjectId) -> list[Reference]:
    """What an object needs in order to work. Whatever keeps Flux from reconciling is a stall, and is left out."""
    if not manifest:
        return []
    stalls = flux_references(manifest, id)
    found = [r for r in uses(manifest, id) if not r.optional and r not in stalls and "${" not in str(r.target)]
    if (namespace := as_named(id).namespace) and "${" not in namespace:
        found.append(Reference(("metadata", "namespace"), NAMESPACE.id("", namespace)))
    storage = text_at(manifest, "spec", "storageNamespace") if id.type == HELM_RELEASE else ""
    if storage and "${" not in storage and not dig(manifest, "spec", "kubeConfig"):
        found.append(Reference(("spec", "storageNamespace"), NAMESPACE.id("", storage)))
    return found


def new_references(old: Json | None, new: Json, id: ObjectId) -> list[Reference]:
    known = {(reference.target, reference.part) for reference in named_by(old, id)}
    return [reference for reference in named_by(new, id) if (reference.target, reference.part) not in known]


class Dangling:
    """Judges the references within one cluster."""

    def __init__(self, merge: Snapshot, before: State | None, users: Users, external: Set[str]) -> None:
        """`before` is None for a remote cluster, whose other objects we do not see."""
        self._merge = merge
        self._before = before
        self._users = users
        self._external = external

    def marked(self, outcome: Outcome, owner: Evaluation) -> Outcome:
        fields = dict(self._brought_in(outcome, owner))
        faults = list(dict.fromkeys([*fields.values(), *self._left_behind(outcome)]))
        return outcome.marked(Risk.DANGLING, "; ".join(faults[:3]), next(iter(fields), ())) if faults else outcome

    def _brought_in(self, outcome: Outcome, owner: Evaluation) -> Iterator[tuple[FieldPath, str]]:
        rendered = outcome.rendered
        if rendered is None:
            return
        for reference in new_references(outcome.current, rendered.content, outcome.id):
            # A secret value may have given the name, or a part of it.
            is_public = not rendered.masked or same(
                *(dig(side, *reference.path) for side in (rendered.content, rendered.masked))
            )
            if fault := self._fault(outcome.id, reference, owner, rendered.content):
                words = fault if is_public else f"a {reference.target.kind} that nothing provides"
                yield reference.path, f"{dotted(reference.path)} names {words}"

    def _fault(self, id: ObjectId, reference: Reference, owner: Evaluation, manifest: Json) -> str | None:
        target, provision = reference.target, self._users.provision
        if provision.has(target):
            parts = provision.offers.get(target)
            if parts is None or reference.part in ("", *parts):
                return None
            word = _part_word(target)
            return f"the {word} {reference.part}, which {target} lacks{did_you_mean(reference.part, parts)}"
        if not self._counts(id, reference, manifest):
            return None
        if target in self._lost:
            return None if provision.may_have(target, but_from=id) else f"{target}, which this change removes"
        if self._before is None or self._before.find(target) is not None or self._before.is_made_elsewhere(target):
            return None
        if other := self._of_like_kind(target):
            return f"{target}, which nothing provides; did you mean the kind {other.kind}?"
        hint = self._near_miss(target)
        if provision.may_have(target, but_from=id if hint else None):
            return None
        if self._before.doubt(target, self._merge):
            # An object of the same name in another namespace may well be copied from there.
            is_fault = "did you mean" in hint
        else:
            is_fault = bool(hint) or self._is_sure(id, reference, owner)
        return f"{target}, which nothing provides{hint}" if is_fault else None

    def _counts(self, id: ObjectId, reference: Reference, manifest: Json) -> bool:
        if str(reference.target).lower() in self._external:
            return False
        if reference.path[0] == "subjects":
            # A binding may well list accounts that are not installed, as Flux's own do.
            subjects = [r.target for r in uses(manifest, id) if r.path[0] == "subjects"]
            return len(subjects) == len(list_at(manifest, "subjects")) and not any(map(self._is_there, subjects))
        # The objects of a rendered chart tell what its values really refer to.
        return not (reference.path[:2] == ("spec", "values") and id in self._users.rendered_releases)

    def _is_there(self, id: ObjectId) -> bool:
        is_kept = self._before and id not in self._lost and self._before.find(id) is not None
        return bool(is_kept) or self._users.provision.may_have(id)

    def _is_sure(self, id: ObjectId, reference: Reference, owner: Evaluation) -> bool:
        """Whether the checkout is where such a target would be, and we have seen all of the checkout."""
        target = reference.target
        # A chart's own references may be to what its programs make when they run.
        is_of_chart = owner.id.type == HELM_RELEASE and target.name not in str(owner.owner.spec.get("values"))
        is_of_chart &= target != NAMESPACE.id("", text_at(owner.owner.spec, "targetNamespace"))
        if reference.is_loose or is_of_chart or not self._merge.is_whole:
            return False
        assert self._before is not None
        if Providers(self._merge, self._before).unrendered_owner(target, id, but_for=HELM_RELEASE):
            return False
        return self._users.sees_cluster or not self._is_habit(target)

    def _is_habit(self, target: ObjectId) -> bool:
        """Whether such objects are evidently made outside git here, as by Terraform or by hand."""
        provision = self._users.provision
        if not (target.namespace and builtin_versions(target.type)) and all(
            other.type != target.type for other in provision.offers
        ):
            return True
        named = {r.target for r in self._old_references if r.target.type == target.type and not r.is_loose} - {target}
        lacking = [other for other in named if other not in self._lost and not provision.may_have(other)]
        return any(other.namespace == target.namespace for other in lacking) or 4 * len(lacking) > len(named)

    def _near_miss(self, target: ObjectId) -> str:
        """Name an object that the reference is likely to mean. Siblings have like names, so it must be unused."""
        offers = [other for other in self._users.provision.offers if other.type == target.type]
        if target.type == NAMESPACE:
            return ""
        if builtin_versions(target.type):
            offers = [other for other in offers if not self._users.declared(other)]
        if namespaces := [other.namespace for other in offers if other.name == target.name]:
            return f"; there is one in the namespace {listed(namespaces)}"
        return did_you_mean(target.name, (other.name for other in offers if other.namespace == target.namespace))

    def _of_like_kind(self, target: ObjectId) -> ObjectId | None:
        offers = self._users.provision.offers
        if any(other.type == target.type for other in offers) or builtin_versions(target.type):
            return None
        alike = (other for other in offers if (other.group, other.name) == (target.group, target.name))
        return next((other for other in alike if did_you_mean(target.kind, [other.kind])), None)

    def _left_behind(self, outcome: Outcome) -> Iterator[str]:
        old = _offered_before(outcome)
        new = offered_by(outcome.rendered.content, outcome.id) if outcome.rendered else {}
        for target, parts in old.items():
            # The deletion of what a pod mounts has the risk in-use, and that of a Namespace takes its objects along.
            is_said = target == outcome.id and target not in new and target.type in (*USED_KINDS, NAMESPACE)
            if is_said or (target in new and (new[target] is None or parts == new[target])):
                continue
            users = [user for user in self._users.declared(target) if self._still_needs(user)]
            provision = self._users.provision
            if not provision.has(target):
                names = [user.label for user in users if not provision.may_have(target, but_from=user.id)]
                what = "it" if target == as_named(outcome.id) else f"its {target.kind} {target.name}"
                if names and target.type != NAMESPACE:
                    yield f"it {_fate(outcome)}, but {_still(names)} {what}"
            elif (left := provision.offers.get(target)) is not None:
                for part in sorted((parts or frozenset()) - left):
                    if names := [user.label for user in users if user.reference.part == part]:
                        yield f"the {_part_word(target)} {part} goes, but {_still(names)} it"

    def _still_needs(self, user: User) -> bool:
        """A reference that is new is judged at the object that holds it."""
        own = self._users.outcomes.get(user.id)
        earlier = own.current if own and own.action in CHANGES else user.manifest
        is_old = any(
            (r.target, r.part) == (user.reference.target, user.reference.part) for r in named_by(earlier, user.id)
        )
        return is_old and self._counts(user.id, user.reference, user.manifest)

    @cached_property
    def _lost(self) -> set[ObjectId]:
        offered = (id for outcome in self._users.outcomes.values() for id in _offered_before(outcome))
        return set(offered) - self._users.provision.offers.keys()

    @cached_property
    def _old_references(self) -> list[Reference]:
        """Where all is new, as when a whole checkout is validated, the others stand for the habit."""
        outcomes, staying = self._users.outcomes, self._users.staying
        olds = {id: outcomes[id].current if id in outcomes else rendered.content for id, rendered in staying.items()}
        manifests = olds if any(olds.values()) else {id: rendered.content for id, rendered in staying.items()}
        return [reference for id, manifest in manifests.items() for reference in named_by(manifest, id)]


def _offered_before(outcome: Outcome) -> dict[ObjectId, Parts]:
    return offered_by(outcome.current, outcome.id) if outcome.action in CHANGES else {}


def _part_word(target: ObjectId) -> str:
    return {"Service": "port", "Gateway": "listener"}.get(target.kind, "key")


def _fate(outcome: Outcome) -> str:
    return "is deleted" if outcome.action is Action.DELETED else "changes"


def _still(names: list[str]) -> str:
    return f"{listed(names)} still {'names' if len(set(names)) == 1 else 'name'}"


def sought_for_references(id: ObjectId, old: Json | None, new: Json | None) -> Sought:
    """Whatever may provide what a changed object newly names, or may name what it no longer provides."""
    before, after = (offered_by(side, id) for side in (old, new))
    lost = [offer for offer, parts in before.items() if offer not in after or after[offer] != parts]
    wanted = [reference.target for reference in new_references(old, new, id)] if new else []
    return Sought(declared=tuple(wanted), mentioned=tuple(offer for offer in lost if offer.type != NAMESPACE))
