"""What `cli.wiring` had. `fleet` and `selection` are methods of `Wiring`."""

from dataclasses import replace

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.cli.subjects import KUSTOMIZATION_WORDS
from kubectl_fluxdiff.cli.wiring import Wiring
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.released.catalog import Catalog, Sources
from kubectl_fluxdiff.released.fleet import Fleet
from kubectl_fluxdiff.released.selection import Query, Selection
from kubectl_fluxdiff.sources.resolver import Locations


def name_in(words: list[str] | None) -> str | None:
    """The command line now takes other kinds and several names, which a caller of this could not tell apart."""
    words = words or []
    names = words[1:] if words and words[0].lower() in KUSTOMIZATION_WORDS else words
    if len(names) > 1:
        raise FluxdiffError(f"expected [kustomization|ks] NAME, not {' '.join(words)!r}")
    kind, slash, name = names[0].rpartition("/") if names else ("", "", None)
    if slash and kind.lower() not in KUSTOMIZATION_WORDS:
        raise FluxdiffError(f"{names[0]!r} is not a name; give a namespace with -n, and a folder with --path")
    return name


def fleet(wiring: Wiring, cluster: Cluster | None, commit: str | None = None) -> Fleet:
    setup, catalog = wiring.setup(cluster=cluster), Catalog(cluster)
    sources = Sources(setup.checkout, catalog, Locations(sources=wiring.local_sources), commit)
    made = Fleet(wiring.renderer, catalog, sources, wiring.variables)
    made.wired, made.on_progress = setup, setup.on_progress
    return made


def selection(wiring: Wiring, name: str | None, cluster: Cluster | None, commit: str | None = None) -> Selection:
    query = wiring.query((name,) if name else (), cluster=cluster)
    if query.root:
        raise FluxdiffError("--path needs the Kustomization's NAME")
    query = replace(query, cluster_path=next(iter(wiring.cluster_folders), None))
    made = Selection(fleet(wiring, cluster, commit), Query.of(query))
    wiring.prefetch(setup=made.fleet.setup(), query=query)
    return made
