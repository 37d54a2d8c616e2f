"""The changed files that no rendering reads. Silence about them could pass for "no changes"."""

import contextlib
import posixpath
from collections.abc import Iterable, Iterator

from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.settings import FILE, settings_at
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kustomize.kustomization_file import NAMES
from kubectl_fluxdiff.model.objects import RESOURCE_SET, ObjectId
from kubectl_fluxdiff.model.problems import Problem, listed
from kubectl_fluxdiff.sources.ignore_rules import is_hidden, parse_rules
from kubectl_fluxdiff.sources.trees import Entry, content_of, is_yaml
from kubectl_fluxdiff.support.documents import text_at
from kubectl_fluxdiff.support.errors import ProgramError
from kubectl_fluxdiff.support.paths import is_within, parents
from kubectl_fluxdiff.support.records import record


@record
class Unjudged:
    files: tuple[str, ...] = ()
    """Changed files that may belong to an owner which was skipped."""
    suspects: frozenset[ObjectId] = frozenset()
    """The skipped owners to which those files may belong."""
    problems: tuple[Problem, ...] = ()


def unjudged_since(setup: RunSetup, commit: str, snapshots: Iterable[Snapshot], *, whole: bool) -> Unjudged:
    """Find the files that changed since `commit` and that no snapshot has read.

    `whole` says that the run has evaluated every cluster of the checkout, so no file can belong to another cluster.
    """
    try:
        return _Coverage(setup, commit, snapshots).unjudged(whole=whole)
    except ProgramError as error:
        # A slow build may have used up the time, and what was compared is still worth showing.
        return Unjudged(problems=(Problem.error(f"cannot tell which changed files were not judged: {error}"),))


class _Coverage:
    def __init__(self, setup: RunSetup, commit: str, snapshots: Iterable[Snapshot]) -> None:
        self._setup = setup
        self._then, self._now = setup.files(commit), setup.files(None)
        snapshots = list(snapshots)
        self._selected = [evaluation for snapshot in snapshots for evaluation in snapshot.selected]
        evaluations = (evaluation for snapshot in snapshots for evaluation in snapshot.evaluations.values())
        # A cluster has no recipes to compare with, so only unread files show that a change reaches a skipped owner.
        self._read = _paths_of(e for e in evaluations if not (e.skip_reason and setup.cluster))
        edited = sorted(setup.checkout.git.edited_since(commit) - self._read - {FILE})
        # The commit's own settings count, so that a change cannot exempt itself.
        not_applied = parse_rules(settings_at(self._then).not_applied, "in notApplied")
        self._unread = [path for path in edited if not is_hidden(not_applied, path, False) and self._is_changed(path)]

    def unjudged(self, *, whole: bool) -> Unjudged:
        problems = list(self.forgotten())
        unread = [path for path in self._unread if all(problem.file != path for problem in problems)]
        inputs = [path for path in unread if not _is_in_dot_folder(path) and self._is_input(path)]
        blind = [evaluation for evaluation in self._selected if _is_blind(evaluation)] if unread else []
        inside = {
            e.id: [f for f in unread if not f.endswith(".md") and self._may_hold(e, f, f in inputs)] for e in blind
        }
        unjudged = {file for files in inside.values() for file in files}
        suspects = {id for id, files in inside.items() if files}
        # A skipped owner whose files are probably in this checkout may declare others that read any folder.
        if inputs and (whole or suspects or any(self._is_at_home(evaluation) for evaluation in blind)):
            if blind or any(evaluation.failed for evaluation in self._selected):
                unjudged.update(inputs)
            else:
                unjudged.update(self._setup.survey(None).reached.intersection(inputs))
                words = f"no cluster that was found applies {listed(inputs)}; if one does, list it in {FILE}"
                problems.append(Problem.warning(words))
        if unjudged and not suspects:
            suspects = {e.id for e in blind if self._is_at_home(e)} or {e.id for e in blind}
        return Unjudged(tuple(sorted(unjudged)), frozenset(suspects), tuple(problems))

    def _is_changed(self, path: str) -> bool:
        """An edited path that is no file on either side is a submodule."""
        then, now = content_of(self._then, path), content_of(self._now, path)
        return then != now or (now is None and Entry.LINK not in (self._then.kind(path), self._now.kind(path)))

    def _may_hold(self, evaluation: Evaluation, file: str, is_input: bool) -> bool:
        """Whether `file` may be below the owner's path.

        An artifact is often made from a subfolder of the checkout, so that path may begin at any depth.
        """
        folder = evaluation.owner.folder if isinstance(evaluation.owner, Kustomization) else ""
        return bool(folder) and (is_within(file, folder) or (is_input and f"/{folder}/" in f"/{file}"))

    def _is_at_home(self, evaluation: Evaluation) -> bool:
        """Guess whether the files of a skipped owner are in this checkout."""
        owner = evaluation.owner
        if isinstance(owner, Kustomization) and "${" not in owner.folder:
            return self._is_folder(owner.folder)
        return not self._setup.cluster or evaluation.rendering is not None

    def _is_input(self, path: str) -> bool:
        """Whether a build could read the file: it is a manifest, or a kustomization file lists it."""
        return self._is_manifest(path) or (not path.endswith(".md") and self._setup.survey(None).is_listed(path))

    def forgotten(self) -> Iterator[Problem]:
        """Warn of each new manifest that lies below a built kustomization file, and that nothing lists."""
        built = _paths_of(self._selected) if self._unread else set()
        # A Kustomization that fails, as when its path is stale, may be the one that should read a new folder.
        has_failure = any(evaluation.failed for evaluation in self._selected)
        for path in self._unread:
            if self._then.kind(path) or _is_in_dot_folder(path) or not self._is_manifest(path):
                continue
            file = self._nearest_kustomization_file(path, built)
            what = "folder" if posixpath.basename(path) in NAMES else "manifest"
            if file and not self._setup.survey(None).is_listed(path) and not (has_failure and what == "folder"):
                message = f"no kustomization file lists this new {what}, so Flux will not apply it; add it to {file}"
                yield Problem.warning(message, path)

    def _nearest_kustomization_file(self, path: str, built: set[str]) -> str | None:
        for folder in parents(path):
            found = next((file for name in NAMES if self._now.kind(file := posixpath.join(folder, name))), None)
            # A new folder with a kustomization file of its own is forgotten as a whole, unless something lists it.
            if found and (self._then.kind(found) or self._setup.survey(None).is_listed(folder) or found in self._read):
                return found if found in built else None
        return None

    def _is_manifest(self, path: str) -> bool:
        if posixpath.basename(path) in NAMES:
            return True
        is_template = any(self._now.kind(posixpath.join(folder, "Chart.yaml")) for folder in parents(path))
        with contextlib.suppress(yamlio.YamlError):
            if is_yaml(path) and not is_template:
                documents = yamlio.parse(
                    content_of(self._now, path) or content_of(self._then, path) or b"", typed=False
                )
                return any(text_at(d.value, "kind") and text_at(d.value, "metadata", "name") for d in documents)
        return False

    def _is_folder(self, path: str) -> bool:
        return Entry.FOLDER in (self._then.kind(path), self._now.kind(path))


def _is_blind(evaluation: Evaluation) -> bool:
    """Whether an owner may apply files, or make other owners, that the run has not seen."""
    if evaluation.left_behind or evaluation.removed or not evaluation.heads_section:
        return False
    rendering = evaluation.rendering
    lacks_objects = rendering and (rendering.unread_files or (evaluation.id.type == RESOURCE_SET and rendering.gap))
    return bool(evaluation.skip_reason or lacks_objects)


def _paths_of(evaluations: Iterable[Evaluation]) -> set[str]:
    return {path for evaluation in evaluations if evaluation.recipe for path in evaluation.recipe.input_text.paths}


def _is_in_dot_folder(path: str) -> bool:
    return path.startswith(".") and "/" in path
