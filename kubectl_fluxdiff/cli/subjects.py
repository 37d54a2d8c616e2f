"""The words after a command that say what it is about: a kind, and names."""

from kubectl_fluxdiff.model.objects import KUSTOMIZATION, OWNER_KINDS, Kind
from kubectl_fluxdiff.model.problems import did_you_mean
from kubectl_fluxdiff.support.errors import FluxdiffError

KIND_WORDS = {word: kind for kind, own in OWNER_KINDS.items() for word in own.words}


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
            f"expected ks, hr or rset and then names, not {' '.join(words)!r}{did_you_mean(words[0], KIND_WORDS)}"
        )
    return next(iter(kinds), KUSTOMIZATION), tuple(dict.fromkeys(names))
