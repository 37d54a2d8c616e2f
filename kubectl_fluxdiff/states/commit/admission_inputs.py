"""What the API server consults when it admits an object, which a review must therefore render."""

from kubectl_fluxdiff.engine.input_text import Sought
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import CRD, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject


def sought_for_admission(id: ObjectId, old: RenderedObject | None, new: RenderedObject | None) -> Sought:
    is_custom = not (builtin_versions(id.type) or id.type == CRD or "fluxcd." in id.group)
    return Sought(defined=(id.type,) if new and is_custom else ())
