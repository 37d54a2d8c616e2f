"""A git revision as the baseline: both sides are rendered, but only where the change can reach."""

import re
from collections.abc import Mapping
from dataclasses import replace

from kubectl_fluxdiff.compare.arrivals import Arrivals
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.renderings import compare_renderings
from kubectl_fluxdiff.discover.cluster_path import DECLARES_KUSTOMIZATION
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.discover.selection import Selection
from kubectl_fluxdiff.documents import Json, to_bytes
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId, version_of
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering, as_written
from kubectl_fluxdiff.model.scopes import is_cluster_scoped
from kubectl_fluxdiff.render.decrypt_objects import HASH_SUFFIX
from kubectl_fluxdiff.render.plan import Plan
from kubectl_fluxdiff.report import Action

_SHAPES_THE_FLEET = re.compile(DECLARES_KUSTOMIZATION.pattern + rb"|GitRepository|ArtifactGenerator")
_RENAMES = re.compile(rb"namePrefix|nameSuffix|name\W+[\w.-]*\$\{|metadata.name")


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
        self._arrivals = Arrivals([*self._base.catalog.declared.values(), *self._head.catalog.declared.values()])
        self._objects = {self.identify(id): rendered for id, rendered in self._base.catalog.declared.items()}

    def selected(self) -> list[Member]:
        base, head = self._selections
        named = base.members()[:1] if head.query.name and not head.members() else []
        if named and all(member.is_complete for member in self._head.members.values() if member.rendering):
            return [Member(member.kustomization, removed=True) for member in named]
        return head.require_members()

    def is_affected(self, member: Member) -> bool:
        old = self._base.members.get(member.id)
        if member.id in self._changed or member.skip_reason or (member.rendering and member.rendering.failed):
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
        return as_written(self._objects[id].content) if id in self._objects else None

    def can_delete(self, kustomization: Kustomization) -> bool:
        return True

    def predict(self, member: Member, rendered: RenderedObject) -> Outcome:
        id = self.identify(rendered.id)
        own = self.earlier(member.id)
        old = own.by_id.get(rendered.id) if own else None
        if old is None and not member.kustomization.spec.get("kubeConfig"):
            old = self._objects.get(id)
        outcome = compare_renderings(id, old, rendered, self.revision, member.kustomization.spec)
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
        return problems

    def _unknown_at_base(self, member: Member) -> bool:
        olds = (self.earlier(m.id) for m in (member, *self._head.ancestors(member)))
        return any(old and old.failed for old in olds)

    def _applied(self, owner: ObjectId) -> Mapping[ObjectId, RenderedObject]:
        rendering = self.earlier(owner)
        return rendering.by_id if rendering else {}

    def _settle(self) -> None:
        while True:
            self._base.settle()
            self._head.settle()
            ids = self._base.members.keys() | self._head.members.keys()
            changed = {id for id in ids if _inputs(self._base, id) != _inputs(self._head, id)}
            sought = {other for id in ids for other in self._depends_on(id)}
            if changed <= self._changed and sought <= self._sought:
                self._changed = changed
                return
            self._changed |= changed
            self._sought |= sought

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
        if plan is None or plan.has_remote_bases:
            return True
        text = b"\n".join(plan.files.values())
        if _SHAPES_THE_FLEET.search(text) or (self._helm and b"Helm" in text):
            return True
        renames = bool(self._sought) and _RENAMES.search(text) is not None
        kinds = {id.kind for id in self._sought if id.kind.lower().encode() in text.lower()}
        return any(
            id.kind in kinds and (renames or to_bytes(HASH_SUFFIX.sub("", id.name)) in text) for id in self._sought
        )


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
