"""What is left of a controller's message when the secrets of its object are not known."""

import re

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import inventory_of
from kubectl_fluxdiff.model.references import uses
from kubectl_fluxdiff.sanitizer.text import keep_only_prose
from kubectl_fluxdiff.support.documents import Json

# A controller says each of these before it has put any variable or value from a Secret into anything.
_BEFORE_SUBSTITUTION = re.compile(
    r"post build failed for '[^'\n]*': (envsubst error: )?(variable substitution failed: )?"
    r"(variable not set \(strict mode\): \"\w+\"|substitute from '[\w./-]+' error: \w+ \"[\w.-]+\" not found)"
    r"|could not resolve \w+ chart values reference '[\w./-]+' with key '[\w.-]+': "
    r"(\w+ \"[\w.-]+\" not found|key not found)"
    r"|(kustomize build failed|kustomization path not found|dependency '|Source '|Source artifact|HelmChart ').*"
    r"|(Applied revision: |Running health checks for revision )[\w./@:+-]+( with a timeout of [\w.]+)?",
    re.DOTALL,
)
_STATES = ("InProgress", "Failed", "NotFound", "Terminating", "Unknown")


def public_part(message: str, owner: Json) -> str:
    """All of a message that cannot hold a value of the owner's Secrets, whatever those values are."""
    if _BEFORE_SUBSTITUTION.fullmatch(message):
        return message
    id = ObjectId.of(owner)
    checked = (reference.target for reference in uses(owner, id) if "healthChecks" in reference.path)
    return keep_only_prose(message, {*_STATES, *map(str, (id, *checked, *inventory_of(owner)))})
