"""The words after a command that say what it is about: a kind, and names."""

from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION, RESOURCE_SET, Kind
from kubectl_fluxdiff.model.problems import nearest

KUSTOMIZATION_WORDS = ("kustomization", "kustomizations", "ks")
KIND_WORDS = {
    **dict.fromkeys(KUSTOMIZATION_WORDS, KUSTOMIZATION),
    **dict.fromkeys(("helmrelease", "helmreleases", "hr"), HELM_RELEASE),
    **dict.fromkeys(("resourceset", "resourcesets", "rset"), RESOURCE_SET),
}


def subjects_in(words: list[str] | None) -> tuple[Kind, tuple[str, ...]]:
    words = words or []
    first = KIND_WORDS.get(words[0].lower()) if words else None
    kinds, names = {first} if first else set(), []
    rest = words[1:] if first else words
    for word in rest:
        prefix, slash, name = word.rpartition("/")
        if slash and prefix.lower() not in KIND_WORDS:
            raise FluxdiffError(f"{word!r} is not a name; give a namespace with -n, and a folder with --path")
        if slash:
            kinds.add(KIND_WORDS[prefix.lower()])
        names.append(name)
    if len(kinds) > 1 or (len(names) > 1 and not kinds):
        raise FluxdiffError(
            f"expected ks, hr or rset and then names, not {' '.join(words)!r}{nearest(words[0], KIND_WORDS)}"
        )
    return next(iter(kinds), KUSTOMIZATION), tuple(dict.fromkeys(names))
