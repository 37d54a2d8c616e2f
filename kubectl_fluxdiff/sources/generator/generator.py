"""ExternalArtifacts, assembled by an ArtifactGenerator's copy rules (fluxcd/source-watcher)."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from kubectl_fluxdiff.model.flux_releases import Rules
from kubectl_fluxdiff.model.objects import ObjectId, source_id
from kubectl_fluxdiff.sources.artifact import Artifact
from kubectl_fluxdiff.sources.assembled import AssembledTree
from kubectl_fluxdiff.sources.generator.copy_rule import CopyRule
from kubectl_fluxdiff.sources.generator.templates import expand, may_be_called
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError

_RECONCILE = "source.extensions.fluxcd.io/reconcile"


class Generator:
    def __init__(self, manifest: Json, open_source: Callable[[ObjectId], Tree], flux: Rules) -> None:
        self.flux = flux
        self.id = ObjectId.of(manifest)
        self._manifest = manifest
        self._spec = mapping_at(manifest, "spec")
        self._open_source = open_source

    def is_disabled(self, live: Json | None) -> bool:
        """An ArtifactGenerator has no `spec.suspend`; an annotation pauses it, in the checkout or in the cluster."""
        values = (text_at(manifest, "metadata", "annotations", _RECONCILE) for manifest in (self._manifest, live))
        return "disabled" in map(str.lower, values)

    def rules_for(self, name: str) -> list[Json] | None:
        """The copy rules of the artifact called `name`, if this generator makes it."""
        may_make_it = any(may_be_called(template, name) for template in self.name_templates)
        return self.artifacts.get(name) if may_make_it else None

    @property
    def name_templates(self) -> list[str]:
        return [text_at(artifact, "name") for artifact in mappings_at(self._spec, "artifacts")]

    @cached_property
    def artifacts(self) -> dict[str, list[Json]]:
        """Each name with its copy rules, in the order in which source-watcher builds them."""
        with self._explaining(""):
            return expand(self._spec, lambda reference: self._open_source(self._source_id(reference)))

    def source_ids(self, rules: list[Json]) -> list[ObjectId]:
        with self._explaining(""):
            return [self._source_id(text_at(rule, "from")) for rule in rules]

    def sources_of(self, rules: list[Json]) -> list[Tree]:
        return [self._open_source(id) for id in self.source_ids(rules)]

    def namesake(self, name: str) -> Tree | None:
        """The source whose alias is `name`. Source-watcher builds the artifact of that name on top of its files."""
        is_alias = any(source.get("alias") == name for source in mappings_at(self._spec, "sources"))
        return self._open_source(self._source_id(f"@{name}")) if is_alias else None

    def assemble(self, rules: list[Json], name: str = "") -> Tree:
        def left_out() -> AssembledTree:
            tree = AssembledTree()
            for rule, source in zip(rules, sources, strict=True):
                CopyRule(rule, source, tree, self.flux).copy_uncommitted()
            return tree

        artifact, sources = AssembledTree(left_out), self.sources_of(rules)
        if namesake := self.namesake(name):
            artifact.add_folder("", namesake, "")
        for rule, source in zip(rules, sources, strict=True):
            origin = text_at(rule, "from")
            with self._explaining(f"`from: {origin}` fails: "):
                CopyRule(rule, source, artifact, self.flux, in_place=origin.startswith(f"@{name}/")).apply()
        return Artifact(artifact, generated=True)

    def _source_id(self, reference: str) -> ObjectId:
        alias = reference.partition("/")[0]
        source = next(
            (entry for entry in mappings_at(self._spec, "sources") if f"@{entry.get('alias')}" == alias), None
        )
        if source is None:
            raise FluxdiffError(f"{reference} starts with no alias of spec.sources")
        return source_id(source, self.id.namespace)

    @contextlib.contextmanager
    def _explaining(self, context: str) -> Iterator[None]:
        """Name this generator in a plain error. Other kinds of error pass, because callers tell them apart."""
        try:
            yield
        except FluxdiffError as error:
            if type(error) is not FluxdiffError:
                raise
            raise FluxdiffError(f"{self.id}: {context}{error.message}", file=error.file, line=error.line) from None


class GeneratedArtifacts:
    def __init__(self, generator: Generator, trees: Once[Tree]) -> None:
        """`trees` keeps one tree for equal rules and sources, so that what was built from it is not built again."""
        self.generator = generator
        self._trees = trees
        self._sound: set[str] = set()

    def tree(self, name: str) -> Tree:
        for earlier in itertools.takewhile(lambda other: other != name, self.generator.artifacts):
            if earlier not in self._sound:
                self._check(earlier)
                self._sound.add(earlier)
        return self._trees.get(self._key(name), partial(self._assemble, name))

    def _check(self, name: str) -> None:
        """Raise if the artifact `name` fails, because source-watcher then builds none of those after it."""
        self.generator.source_ids(self.generator.artifacts[name])  # This raises if a rule names an unknown alias.
        try:
            key = self._key(name)
        except ClusterError:
            raise
        except FluxdiffError:
            return  # One of its sources is elsewhere or broken, so Flux uses files that we cannot judge.
        try:
            self._trees.get(key, partial(self._assemble, name))
        except FluxdiffError as error:
            message = f"{error.message}. That rule is in the artifact {name}, and Flux builds none after it"
            raise FluxdiffError(message, file=error.file, line=error.line) from None

    def _key(self, name: str) -> tuple[object, ...]:
        generator, rules = self.generator, self.generator.artifacts[name]
        return (generator.id, generator.flux, json.dumps(rules), generator.namesake(name), *generator.sources_of(rules))

    def _assemble(self, name: str) -> Tree:
        return self.generator.assemble(self.generator.artifacts[name], name)
