"""The Secrets that a chart reads with `lookup`. Their values are as secret as those from `valuesFrom`."""

from kubectl_fluxdiff.documents import Json, mapping_at, merge_maps, to_base64
from kubectl_fluxdiff.sanitizer.placeholders import secret_values
from kubectl_fluxdiff.sanitizer.twins import STAND_IN


class LookedUpSecrets:
    def __init__(self) -> None:
        self.found = False
        self.values: set[str] = set()

    def record(self, secret: Json) -> Json:
        self.found = True
        self.values.update(filter(None, secret_values(secret).values()))
        return secret


def twin_of(secret: Json) -> Json:
    """Replace a Secret's values with stand-ins.

    Its annotations are replaced too, since kubectl and other tools keep a copy of the whole object in one.
    """
    annotations = [key for key in mapping_at(secret, "metadata", "annotations") if not key.startswith("meta.helm.sh/")]
    hidden = {"metadata": {"annotations": dict.fromkeys(annotations, STAND_IN)}} if annotations else {}
    twin = merge_maps(secret, hidden)
    data = {key: to_base64(STAND_IN) for key, value in mapping_at(secret, "data").items() if value}
    return merge_maps(twin, {"data": data} if data else {})
