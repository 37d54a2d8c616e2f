"""A git revision as the baseline: both sides are rendered, but only where the change can reach."""

import re
from collections.abc import Mapping, Set
from dataclasses import replace

from kubectl_fluxdiff.compare.arrivals import Arrivals
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.renderings import compare_renderings
from kubectl_fluxdiff.discover.cluster_path import DECLARES_KUSTOMIZATION
from kubectl_fluxdiff.discover.edited_charts import edited_charts
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.discover.selection import Selection
from kubectl_fluxdiff.documents import Json, to_bytes
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId, labelled_owner, version_of
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering, as_written
from kubectl_fluxdiff.model.scopes import is_cluster_scoped
from kubectl_fluxdiff.render.decryption.objects import HASH_SUFFIX
from kubectl_fluxdiff.render.normalise import is_typed
from kubectl_fluxdiff.render.plan import Plan
from kubectl_fluxdiff.report import Action

_SHAPES_THE_FLEET = re.compile(DECLARES_KUSTOMIZATION.pattern + rb"|GitRepository|ArtifactGenerator")
_RENAMES = re.compile(rb"namePrefix|nameSuffix|name\W+[\w.-]*\$\{|metadata.name")
_COMPUTES_NAMESPACE = re.compile(rb"[nN]amespace\W+[\w.-]*\$\{|metadata.namespace")


class RevisionBaseline:
    name = "base"
    concurrency = 1

    def __init__(self, base: Selection, head: Selection, revision: str, *, exhaustive: bool, helm: bool) -> None:
        self.state = self._base = base.fleet
        self._selections = (base, head)
        self.revision = revision
        self._head = head.fleet
        self._exhaustive = exhaustive
        self._helm = helm
        self._changed: set[ObjectId] = set()
        self._sought: set[ObjectId] = set()
        self._head.applied_by = lambda member: self._applied(member.id)
        for selection in (base, head):
            selection.fleet.needs_rendering = self._matters
            selection.start()
        self._settle()
        if not helm and (charts := edited_charts(self._head.sources.checkout, revision)):
            head.problems.append(Problem.warning(f"only --helm shows what the edits to {', '.join(charts)} change"))
        self._arrivals = Arrivals([*self._base.catalog.declared.values(), *self._head.catalog.declared.values()])
        self._objects = {self.identify(id): rendered for id, rendered in self._base.catalog.declared.items()}
        self._in_other_clusters = {
            self.identify(rendered.id): rendered
            for member in self._base.members.values()
            if member.kustomization.spec.get("kubeConfig")
            for rendered in member.objects
        }

    def selected(self) -> list[Member]:
        base, head = self._selections
        present = head.members()
        # Where its parent is selected too, the parent's pruning tells what becomes of a Kustomization.
        selected = {member.id for member in (*present, *base.members())}
        gone = [m for m in base.members() if m.id not in self._head.members and m.parent not in selected]
        if not gone:
            return head.require_members()
        return [*present, *map(self._departed, gone)]

    def is_affected(self, member: Member) -> bool:
        old = self._base.members.get(member.id)
        if member.id in self._changed or member.skip_reason or (member.rendering and member.rendering.gap):
            return True
        return old is None or old.objects != member.objects

    def identify(self, id: ObjectId) -> ObjectId:
        namespaced = self._arrivals.is_namespaced(id.type)
        return (
            id._replace(namespace="")
            if namespaced is False or (namespaced is None and is_cluster_scoped(id.type))
            else id
        )

    def inventory(self, owner: ObjectId) -> Mapping[ObjectId, str]:
        member = self._base.members.get(owner)
        return {
            self.identify(rendered.id): version_of(rendered.content) for rendered in (member.objects if member else ())
        }

    def current(self, id: ObjectId, version: str) -> Json | None:
        rendered = self._objects.get(id) or self._in_other_clusters.get(id)
        return as_written(rendered.content) if rendered else None

    def can_delete(self, kustomization: Kustomization) -> bool:
        return True

    def refusal_to_delete(self, kustomization: Kustomization, id: ObjectId, version: str) -> str | None:
        return None

    def predict(self, member: Member, rendered: RenderedObject) -> Outcome:
        id = self.identify(rendered.id)
        own = self.earlier(member.id)
        old = own.by_id.get(rendered.id) if own else None
        if old is None and not member.kustomization.spec.get("kubeConfig"):
            old = self._objects.get(id)
        outcome = compare_renderings(id, old, rendered, self.revision, member.kustomization.spec)
        outcome = replace(outcome, owner=labelled_owner(old.content)) if old else outcome
        if outcome.action is Action.CREATED and self._unknown_at_base(member):
            return replace(outcome, notes=("it may exist already: the base could not be rendered",))
        return outcome

    def gap(self, member: Member) -> str | None:
        return None

    def earlier(self, owner: ObjectId) -> Rendering | None:
        member = self._base.members.get(owner)
        return member.rendering if member else None

    def applier_of(self, owner: ObjectId) -> Kustomization | None:
        member = self._base.members.get(owner)
        return member.kustomization if member else None

    def problems(self, member: Member) -> list[Problem]:
        problems = []
        if member.kustomization.spec.get("suspend"):
            problems.append(Problem.warning("it is suspended: Flux applies none of this until it is resumed"))
        if (plan := _plan(self._head, member)) and plan.gap:
            problems.append(Problem.warning(f"some of it was not compared: {plan.gap}"))
        old = self.earlier(member.id)
        if old and old.failed and member.rendering and not member.rendering.failed:
            problems += [
                replace(
                    problem,
                    severity="warning",
                    message=f"broken at {self.revision}, so not compared: {problem.message}",
                )
                for problem in old.problems
                if problem.is_error
            ]
        if old and member.is_complete:
            problems += [
                Problem.warning(
                    f"{child.kustomization.shown_id.key} leaves the checkout, and its objects are not shown: "
                    f"it could not be rendered in full at {self.revision}"
                )
                for id in old.by_id
                if (child := self._base.members.get(id)) and id not in self._head.members and not child.is_complete
            ]
        return problems

    def _departed(self, old: Member) -> Member:
        """What a Kustomization is after the merge, given that the checkout no longer leads to it."""
        parent = self._base.members.get(old.parent) if old.parent else None
        survivor = self._head.members.get(parent.id) if parent else None
        manifest = as_written(old.kustomization.manifest)
        if parent is None or (survivor and not survivor.is_complete):
            unsure = Problem.error("it may have left the checkout, but its parent could not be rendered in full")
            return Member(old.kustomization, rendering=Rendering.failure(unsure))
        if survivor:
            reason = survivor.kustomization.reason_to_keep(manifest)
        elif (departed := self._departed(parent)).removed:
            reason = parent.kustomization.reason_to_orphan() or parent.kustomization.reason_to_spare(manifest)
        else:
            return replace(departed, kustomization=old.kustomization)
        skip_reason = reason and f"it left the checkout, but stays: {reason}"
        return Member(old.kustomization, skip_reason=skip_reason, removed=not reason)

    def _unknown_at_base(self, member: Member) -> bool:
        olds = (self._base.members.get(m.id) for m in (member, *self._head.ancestors(member)))
        return any(old and not old.is_complete for old in olds)

    def _applied(self, owner: ObjectId) -> Mapping[ObjectId, RenderedObject]:
        rendering = self.earlier(owner)
        return rendering.by_id if rendering else {}

    def _settle(self) -> None:
        pending = [self._base, self._head]
        while True:
            for fleet in pending:
                fleet.settle()
            ids = self._base.members.keys() | self._head.members.keys()
            changed = {id for id in ids if _inputs(self._base, id) != _inputs(self._head, id)}
            sought = {other for id in ids for other in self._depends_on(id)}
            if changed <= self._changed and sought <= self._sought:
                self._changed = changed
                return
            self._changed |= changed
            self._sought |= sought
            pending = [fleet for fleet in (self._base, self._head) if self._has_more_to_render(fleet)]

    def _has_more_to_render(self, fleet: Fleet) -> bool:
        return any(m.target and m.rendering is None and self._matters(m) for m in fleet.members.values())

    def _depends_on(self, owner: ObjectId) -> set[ObjectId]:
        """Objects whose declaration elsewhere would alter what is said of this Kustomization."""
        members = [fleet.members.get(owner) for fleet in (self._base, self._head)]
        rendered = [member for member in members if member and member.rendering]
        sides = [set(member.rendering.by_id) if member and member.rendering else set() for member in members]
        sought = (sides[0] ^ sides[1]) | {id for member in rendered for id, _ in member.kustomization.variable_sources}
        releases = (
            r.content for member in rendered for r in member.objects if self._helm and r.id.type == HELM_RELEASE
        )
        return sought | {id for release in releases for id in HelmRelease(release).dependencies}

    def _matters(self, member: Member) -> bool:
        """Whether a Kustomization must be rendered. Its files' text tells, in doubt with a yes."""
        if self._exhaustive or member.id in self._changed:
            return True
        plan = _plan(self._head, member)
        if plan is None or plan.gap or plan.has_remote_bases:
            return True
        text = b"\n".join(plan.files.values())
        if _SHAPES_THE_FLEET.search(text) or (self._helm and b"Helm" in text):
            return True
        return _may_declare(text, self._sought)


def _may_declare(text: bytes, ids: Set[ObjectId]) -> bool:
    lowered = text.lower()
    kinds = {kind for kind in {id.kind for id in ids} if to_bytes(kind.lower()) in lowered}
    if not kinds:
        return False
    any_name, any_namespace = _RENAMES.search(text), _COMPUTES_NAMESPACE.search(text)
    return any(
        (any_name or _mentions(text, HASH_SUFFIX.sub("", id.name)))
        and (any_namespace or not (id.namespace and _is_surely_namespaced(id)) or _mentions(text, id.namespace))
        for id in ids
        if id.kind in kinds
    )


def _mentions(text: bytes, name: str) -> bool:
    """`app1` is not mentioned by `app10`."""
    return any(not rest[:1].isalnum() for rest in text.split(to_bytes(name))[1:])


def _is_surely_namespaced(id: ObjectId) -> bool:
    """kustomize gives a namespace to every custom resource, whatever its scope."""
    return id.group.endswith(".fluxcd.io") or (is_typed(id) and not is_cluster_scoped(id.type))


def _plan(fleet: Fleet, member: Member) -> Plan | None:
    try:
        return fleet.renderer.plan(member.target) if member.target else None
    except FluxdiffError:
        return None


def _inputs(fleet: Fleet, id: ObjectId) -> object:
    member = fleet.members.get(id)
    if member is None:
        return None
    plan = _plan(fleet, member)
    return (member.kustomization.spec, plan and plan.fingerprint, member.variables, member.skip_reason)
