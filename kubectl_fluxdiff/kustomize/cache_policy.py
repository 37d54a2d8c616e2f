"""Which builds may be kept on disk: those that hold no secret, and that the same files will always give again."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.sanitizer.credentials import holds_credentials, may_hold_credentials
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.support.documents import Json, leaves, without

_PUBLIC_FIELDS = ("apiVersion", "kind", "metadata", "type", "immutable", "sops")
# These also match JSON, and YAML that is quoted inside a patch or a chart's values.
_SECRET_KIND = re.compile(r"""kind[\\"']*\s*:[\s\\"']*Secret(?:List|Generator)?(?![A-Za-z])|secretGenerator""")
_SECRET_FIELD = re.compile(r"""(?:data(?<!metadata)|stringData)[\\"']*[:/\s]|literals""")


def inputs_may_be_cached(plan: Plan, files: Mapping[str, bytes], kustomization: Kustomization | None) -> bool:
    """`files` are what kustomize is given, which differ from the plan's own if any of them was decrypted."""
    if plan.runs_plugins or plan.has_remote_bases or files != plan.files:
        return False
    if kustomization is not None and kustomization.masked is not None:
        return False
    if any(document.get("secretGenerator") for document in plan.kustomizations.values()):
        return False
    # The lines of a key in an env file become the keys of a ConfigMap.
    if any(use.field == "configMapGenerator" and b"PRIVATE KEY" in files[path] for path, use in plan.uses.items()):
        return False
    # A Secret's value could be copied into another object, and the Secret itself left out of the output.
    return not (plan.copies_values and any(b"Secret" in content for content in files.values()))


def output_may_be_cached(texts: Sequence[str], load: Callable[[str], Json] = yamlio.load) -> bool:
    try:
        return not any(check(text, load) for check in (_may_hold_a_plain_secret, _holds_a_credential) for text in texts)
    except yamlio.YamlError:
        return False


# Clusters that share an application build the same objects.
@lru_cache(maxsize=4096)
def _holds_a_credential(text: str, load: Callable[[str], Json]) -> bool:
    return may_hold_credentials(text) and holds_credentials(load(text))


def _may_hold_a_plain_secret(text: str, load: Callable[[str], Json]) -> bool:
    """A Secret may also lie inside another object, such as a ResourceSet or the patches of a Kustomization."""
    if not (("Secret" in text or "secretGenerator" in text) and _SECRET_KIND.search(text)):
        return False
    if "\nkind: Secret\n" not in text:
        return _SECRET_FIELD.search(text) is not None
    manifest = load(text)
    # A value under a misspelt field is as secret as one under `data`.
    values = (value for _, value in leaves(without(manifest, *_PUBLIC_FIELDS)))
    # The annotation that `kubectl apply` leaves holds the whole Secret once more.
    return not is_secret(manifest) or "last-applied-configuration" in text or not all(map(looks_encrypted, values))
