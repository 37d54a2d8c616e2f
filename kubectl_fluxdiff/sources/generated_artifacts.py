"""What one ArtifactGenerator delivers, given that source-watcher stops at the first artifact that fails."""

import itertools
import json
from functools import partial

from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.sources.artifact_generator import Generator
from kubectl_fluxdiff.sources.trees import Tree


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
        return (generator.id, json.dumps(rules), generator.namesake(name), *generator.sources_of(rules))

    def _assemble(self, name: str) -> Tree:
        return self.generator.assemble(self.generator.artifacts[name], name)
