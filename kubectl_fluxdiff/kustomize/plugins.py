"""Kustomize plugins: which ones a build lists, whether they may run, and where they are."""

import os
import posixpath
import re
import shutil
from collections.abc import Callable

from kubectl_fluxdiff.adapters.kustomize import BuildError, Kustomize
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize import kustomization_file
from kubectl_fluxdiff.kustomize.kustomization_schema import BUILT_IN_PLUGIN, conform
from kubectl_fluxdiff.kustomize.references import FileReference, plugin_references
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sanitizer.text import keep_only_prose
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import Json, dig, list_at, text_at, without
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

NOT_IN_FLUX = Problem("warning", "kustomize plugins ran here, but Flux's controller runs no plugins", about_run=True)
_FUNCTION_ANNOTATIONS = ("config.kubernetes.io/function", "config.k8s.io/function")
_PLAIN_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")
_KUSTOMIZE_FRAMING = re.compile(
    r"(?i:error: )|.*recursed accumulation of path '[^']*': "
    r"|(?:: )?failure in plugin configured via(?s:.*)|couldn't execute function: exit status.*"
)
_MANIFEST_TYPE = re.compile(r"(?:apps/|batch/|\S+\.k8s\.io/)?v1 \w+|\S+ \w*Secret")


class PluginsOffError(FluxdiffError):
    """A build lists a plugin, and the flag that lets it run was not passed."""


class _NotConfigurationError(FluxdiffError):
    """A listing gives no plugin configurations: it does not build, or what it builds is meant for the cluster."""


@record
class Listing:
    """The `generators`, `transformers` or `validators` of one kustomization file."""

    path: str
    field: str


class PluginResolver:
    def __init__(
        self,
        kustomize: Kustomize,
        tree: Tree,
        kustomizations: dict[str, Json],
        staged_files: Callable[[], dict[str, bytes]],
        stage_everything: Callable[[], None],
    ) -> None:
        self._kustomize = kustomize
        self._tree = tree
        self._kustomizations = kustomizations
        self._staged_files = staged_files
        self._stage_everything = stage_everything
        self.found = False
        self.warnings: list[Problem] = []

    def resolve(self, listing: Listing) -> list[FileReference]:
        """Check each plugin of a listing, and give the files that the built-in ones read."""
        try:
            return self._check_all(listing)
        except _NotConfigurationError as rejection:
            misplaced = self._generators_among_configs(listing) if listing.field == "generators" and self.found else []
            if not misplaced:
                raise
            for path in misplaced:
                document = self._kustomizations[path]
                resources = [*list_at(document, "resources"), *list_at(document, "generators")]
                self._kustomizations[path] = without(document, "generators") | {"resources": resources}
            try:
                files = self._check_all(listing)
            except _NotConfigurationError:
                raise rejection from None
        message = (
            "kustomize itself rejects this layout: it runs the generator here, and takes the result for a plugin's "
            "configuration. It was built as you meant it; to mend it, write `resources` for `generators` in this file"
        )
        self.warnings += [Problem.warning(message, self._tree.origin(path)) for path in misplaced]
        return files

    def _check_all(self, listing: Listing) -> list[FileReference]:
        files: list[FileReference] = []
        for config in self._configs(listing):
            if config.get("apiVersion") == "builtin":
                files += plugin_references(conform(config, BUILT_IN_PLUGIN))
            else:
                self._check(config, listing)
        return files

    def _configs(self, listing: Listing) -> list[Json]:
        """Have kustomize build the plugins' configurations, since a folder of them may patch them in any way."""
        files = self._staged_files()
        folder = posixpath.dirname(listing.path)
        entries = []
        for index, entry in enumerate(map(str, list_at(self._kustomizations[listing.path], listing.field))):
            if _is_inline(entry):
                name = f".inline-{index}.yaml"
                files[posixpath.join(folder, name)] = entry.encode()
                entry = name
            entries.append(entry)
        # Without the annotation, configurations marked as local would be left out of the answer.
        probe = {"resources": entries, "commonAnnotations": {"config.kubernetes.io/local-config": "false"}}
        files[listing.path] = yamlio.dump(probe).encode()
        for path, content in files.items():
            yamlio.enforce_limits(content, self._tree.origin(path))
        try:
            output = self._kustomize.build(files, folder, run_plugins=self.found, piped=self._kustomizations)
        except BuildError as error:
            message = f"cannot read its {listing.field}: {plugin_failure(error.message)}"
            raise _NotConfigurationError(message, file=self._tree.origin(listing.path)) from None
        return [document.value for document in yamlio.parse(output)]

    def _check(self, config: Json, listing: Listing) -> None:
        file = self._tree.origin(listing.path)
        api_version, kind = text_at(config, "apiVersion"), text_at(config, "kind")
        function = "".join(text_at(config, "metadata", "annotations", name) for name in _FUNCTION_ANNOTATIONS)
        flags = self._kustomize.plugins
        executable = dig(yamlio.load(function), "exec")
        needs_exec = executable is not None
        if not flags.alpha_plugins or (needs_exec and not flags.exec):
            needed = "--enable-alpha-plugins --enable-exec" if needs_exec else "--enable-alpha-plugins"
            message = f"it lists the plugin {kind} ({api_version}). Flux runs no plugins; to run it here, pass {needed}"
            raise PluginsOffError(message, file=file)
        if needs_exec:
            self._check_function(text_at(executable, "path"), listing)
        elif not function:
            self._check_executable(api_version, kind, file)
        if not self.found:
            self.found = True
            self.warnings.append(NOT_IN_FLUX)
            self._stage_everything()

    def _check_function(self, command: str, listing: Listing) -> None:
        """Check that an exec function exists. Kustomize runs it in the folder of its listing."""
        if "/" in command and not posixpath.isabs(command):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(listing.path), command))
            found, place = self._tree.kind(path) is Entry.FILE, f"at {self._tree.origin(path)}"
        else:
            found, place = bool(shutil.which(command)), "as an executable"
        if not found:
            raise FluxdiffError(f"the function {command} was not found {place}", file=self._tree.origin(listing.path))

    def _check_executable(self, api_version: str, kind: str, file: str) -> None:
        if not (_PLAIN_NAME.fullmatch(api_version) and _PLAIN_NAME.fullmatch(kind)):
            raise FluxdiffError(f"{api_version}/{kind} cannot name a plugin", file=file)
        home = self._kustomize.plugin_home
        expected = home / api_version / kind.lower() / kind
        if (expected.is_file() and os.access(expected, os.X_OK)) or expected.with_name(f"{kind}.so").is_file():
            return
        if expected.is_file():
            raise FluxdiffError(f"the plugin {expected} is not executable; run `chmod +x` on it", file=file)
        message = f"the plugin {kind} was not found; kustomize expects an executable at {expected}"
        if near := next((p for p in sorted(home.rglob("*")) if p.name.lower() == kind.lower() and p.is_file()), None):
            raise FluxdiffError(f"{message}, not at {near}", file=file)
        if _MANIFEST_TYPE.fullmatch(f"{api_version} {kind}"):
            raise _NotConfigurationError(f"{message}. If it is no plugin, list it under resources", file=file)
        raise FluxdiffError(message, file=file)

    def _generators_among_configs(self, listing: Listing) -> list[str]:
        """Find the kustomization files below a listing's folders that have generators of their own."""
        found, pending = [], [listing]
        while pending:
            current = pending.pop()
            for entry in list_at(self._kustomizations.get(current.path), current.field):
                folder = posixpath.normpath(posixpath.join(posixpath.dirname(current.path), str(entry)))
                if self._tree.kind(folder) is Entry.FOLDER and (path := kustomization_file.find_in(self._tree, folder)):
                    pending += [Listing(path, field) for field in ("resources", "bases", "components")]
                    if list_at(self._kustomizations.get(path), "generators") and path not in found:
                        found.append(path)
        return found


def plugin_failure(said: str) -> str:
    """Kustomize passes on what a plugin wrote, which may hold secrets that we have never seen."""
    status = re.search(r"exit status \d+|signal: \w+", said)
    words = keep_only_prose(_KUSTOMIZE_FRAMING.sub("", said)).strip()
    if status is None:
        return words
    return f"a plugin failed with {status[0]}" + (f": {words}" if words else "")


def _is_inline(entry: str) -> bool:
    try:
        return isinstance(yamlio.load(entry), dict)
    except yamlio.YamlError:
        return False
