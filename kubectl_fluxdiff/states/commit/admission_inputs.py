"""What the API server consults when it admits an object, which a review must therefore render."""

from kubectl_fluxdiff.engine.input_text import Sought
from kubectl_fluxdiff.forecast.api_server.policies import BINDING, POLICY, stems
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, Kind, ObjectId, defined_kind
from kubectl_fluxdiff.model.rendering import RenderedObject


def sought_for_admission(id: ObjectId, old: RenderedObject | None, new: RenderedObject | None) -> Sought:
    if new is None:
        return Sought()
    is_custom = not (builtin_versions(id.type) or id.type == CRD or id.type.is_of_flux)
    namespaces = [NAMESPACE.id("", id.namespace)] if id.namespace else []
    covered = [] if old and old.content.get("spec") == new.content.get("spec") else _covered_by(new)
    whole_kinds = (kind.id("", "") for kind in (POLICY, BINDING, *covered))
    return Sought(declared=(*namespaces, *whole_kinds), defined=(id.type,) if is_custom else ())


def _covered_by(rule: RenderedObject) -> list[Kind]:
    """The kinds whose untouched objects a changed CRD or policy judges anew."""
    if rule.id.type == CRD:
        return [defined_kind(rule.content)]
    return list(stems(rule.content)) if rule.id.type in (POLICY, BINDING) else []
