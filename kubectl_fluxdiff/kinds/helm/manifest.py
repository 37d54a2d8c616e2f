"""A release's manifest: reading it, and post-rendering it (helm-controller's internal/postrender)."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kubectl_fluxdiff.adapters.helm import Helm
from kubectl_fluxdiff.adapters.kustomize import Kustomize
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.endings import Endings, documents_in
from kubectl_fluxdiff.kinds.helm.owner import HOOK, HelmRelease
from kubectl_fluxdiff.kustomize.kustomization_file import inline_patches
from kubectl_fluxdiff.model.builtin_kinds import is_cluster_scoped
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.support.documents import (
    Json,
    dig,
    list_at,
    mapping_at,
    mappings_at,
    merge_maps,
    text_at,
    to_bytes,
)
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.unknown import as_written

_BLOCK_HEADER = re.compile(r"[|>][-+\d]*[ \t]*[#\r\n]")
_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"))


class _Batch(NamedTuple):
    """Objects that pass through the post-renderers together, with the text that the chart wrote for them."""

    manifests: dict[object, Json]
    texts: list[str]


class _Document(NamedTuple):
    template: str
    text: str
    manifests: list[Json]

    @property
    def is_hook(self) -> bool:
        return bool(self.manifests) and all(map(hook_events, self.manifests))


def read_manifest(text: str | bytes) -> list[Json]:
    """Read the objects leniently, since Helm has accepted this text already."""
    objects = (item for document in yamlio.parse(text, unique_keys=False) for item in _items(document.value))
    return [manifest for manifest in objects if all(text_at(manifest, *path) for path in _IDENTITY)]


def hook_events(manifest: Json) -> str:
    """Return the events at which a hook runs. The text is empty for an object that is not a hook."""
    return text_at(manifest, "metadata", "annotations", HOOK)


def release_objects(
    output: str, release: HelmRelease, kustomize: Kustomize, helm: Helm, endings: Callable[[], Endings]
) -> list[Json]:
    """The post-rendered objects and hooks in helm's output. Raises for what Flux would refuse.

    Flux labels every release with kustomize's libraries, so their rules hold even without `postRenderers`.
    `endings` is asked only where helm has trimmed white space that matters.
    """
    strategy = release.post_render_strategy
    main, separate_hooks = _Batch({}, []), _Batch({}, [])
    untouched = []
    # Helm 3 ends each document with exactly one newline before Flux sees it.
    has_helm_4 = release.controller.rules.has_helm_4
    printed = [(place, text if has_helm_4 else f"{text.rstrip()}\n") for place, text in documents_in(output)]
    documents = [(place, _read(place.template, text, strategy)) for place, text in printed]
    # Every helm trims the last document before the hooks.
    trimmed = next((document for _, document in reversed(documents) if not document.is_hook), None)
    for place, document in documents:
        if strategy == "nohooks" and document.is_hook:
            untouched += [_named(manifest, document.template) for manifest in document.manifests]
        elif document.manifests:
            batch = separate_hooks if strategy == "separate" and document.is_hook else main
            exact = _without_added_newline(document, strategy) if has_helm_4 else document
            # Asking helm for its version starts a process, so that comes last.
            if exact is not document and (document is trimmed or not helm.keeps_ends()):
                text = f"{document.text.rstrip()}{endings().get(place, '')}\n"
                exact = _without_added_newline(_read(document.template, text, strategy), strategy)
            batch.texts.append(exact.text)
            for manifest in exact.manifests:
                _add(batch.manifests, manifest, document.template)
    spec = as_written(release.spec)
    rendered = []
    for batch in (main, separate_hooks):
        rendered += post_render(list(batch.manifests.values()), spec, kustomize, "\n---\n".join(batch.texts))
    return rendered + untouched


def _read(template: str, text: str, strategy: str) -> _Document:
    return _Document(template, text, _objects_of(template, text, strategy))


def _without_added_newline(document: _Document, strategy: str) -> _Document:
    """Helm prints a newline after each document. Flux does not see it, so it is no part of a final block scalar."""
    if document.text.endswith("\n\n") or not _BLOCK_HEADER.search(document.text):
        return document
    manifests = _objects_of(document.template, document.text.removesuffix("\n"), strategy)
    if manifests == document.manifests:
        return document
    return _Document(document.template, yamlio.strip_last_block(document.text), manifests)


def _objects_of(template: str, text: str, strategy: str) -> list[Json]:
    def parse(*, unique_keys: bool) -> list[Json]:
        return [item for found in yamlio.parse(to_bytes(text), unique_keys=unique_keys) for item in _items(found.value)]

    try:
        # Hooks that kustomize never sees may repeat a key.
        if strategy == "nohooks" and HOOK in text:
            manifests = parse(unique_keys=False)
            if all(map(hook_events, manifests)):
                return manifests
        return parse(unique_keys=True)
    except yamlio.YamlError as error:
        raise FluxdiffError(f"{template} renders {error.message}, which Flux refuses") from None


def _items(document: Any) -> Iterator[Json]:
    if isinstance(dig(document, "items"), list) or (text_at(document, "kind").endswith("List") and "items" in document):
        for item in mappings_at(document, "items"):
            yield from _items(item)
    elif mapping_at(document):
        yield document


def _named(hook: Json, template: str) -> Json:
    """Where kustomize does not see hooks, one may leave its name to the server."""
    prefix = "" if dig(hook, "metadata", "name") else text_at(hook, "metadata", "generateName")
    return _identified(merge_maps(hook, {"metadata": {"name": prefix}}) if prefix else hook, template)


def _identified(manifest: Json, template: str) -> Json:
    for path in _IDENTITY:
        if not text_at(manifest, *path):
            raise FluxdiffError(f"{template} renders an object with no {'.'.join(path)}, which Flux refuses")
    return manifest


def _add(group: dict[object, Json], manifest: Json, template: str) -> None:
    id = ObjectId.of(_identified(manifest, template))
    # To kustomize, two versions of a kind are two objects, and no namespace means `default`.
    key = (manifest["apiVersion"], id.kind, id.name, is_cluster_scoped(id.type) or id.namespace or "default")
    if key in group:
        has_hook = hook_events(manifest) or hook_events(group[key])
        advice = "; for a hook, postRenderStrategy: nohooks allows that" if has_hook else ""
        raise FluxdiffError(f"{template} renders {id} a second time, which Flux refuses{advice}")
    group[key] = manifest


def post_render(manifests: list[Json], spec: Json, kustomize: Kustomize, text: str = "") -> list[Json]:
    """Run the release's `postRenderers` over the manifests.

    `text` is the manifests as the chart wrote them. That matters because a patch drops a key with no value, but keeps
    an explicit null.
    """
    if not manifests:
        return manifests
    output = to_bytes(text or "---\n".join(map(yamlio.dump, manifests)))
    for renderer in mappings_at(spec, "postRenderers"):
        patches = inline_patches(mapping_at(renderer, "kustomize"))
        for patch in patches:
            yamlio.enforce_limits(text_at(patch, "patch").encode(), "spec.postRenderers")
        kustomization = {
            "resources": ["release.yaml"],
            "patches": patches,
            "images": list_at(renderer, "kustomize", "images"),
            "sortOptions": {"order": "fifo"},
        }
        files = {
            "kustomization.yaml": yamlio.dump(kustomization).encode(),
            "release.yaml": output,
        }
        output = kustomize.build(files, "", piped=files)
        manifests = [_identified(document.value, "a post-renderer") for document in yamlio.parse(output)]
    return manifests
