"""What a file's earlier versions tell without the key: that it was encrypted, and where each ciphertext belongs."""

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.adapters.git_state import checkout_root
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sops.files import (
    Format,
    SopsDocument,
    format_by_marker,
    likely_format,
    mentions_encryption,
    read_documents,
)
from kubectl_fluxdiff.sops.metadata import demands_ciphertext
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.trees import WorkingTree
from kubectl_fluxdiff.sources.trees import content_of
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import FieldPath, dig, dotted, keys_of, leaves
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

NOT_ENCRYPTED = "this file is not encrypted, although git has it encrypted; run `sops encrypt -i` before it is pushed"


@record
class _Version:
    """An encrypted file as a commit has it."""

    root: Path
    commit: str
    path: str
    content: bytes


class FileHistory:
    """Compares a file with HEAD, the base of a review, and the commits that Flux has `applied`.

    A `file` is a path from the checkout's root. Only a file that differs from one of those commits is read there.
    """

    def __init__(self, checkout: Callable[[], Checkout]) -> None:
        self._open_checkout = checkout
        self.applied: tuple[str, ...] = ()
        self._roots: dict[str, Path | None] = {}
        self._edits: Once[dict[str, list[_Version]]] = Once()

    @property
    def _checkout(self) -> Checkout:
        return self._open_checkout()

    def exposed_values(self, file: str, content: bytes) -> list[tuple[FieldPath, object]]:
        """The values that are plain in a file that was decrypted, each with its path.

        A file that is no map of values, or that cannot be parsed, is one value with an empty path.
        """
        versions = self._versions(file)
        if not versions or _is_encrypted(content):
            return []
        sealed = [document for version in versions for document in _documents(version.content)]
        format = format_by_marker(versions[0].content) or likely_format(file)
        is_binary = format is Format.JSON and all(list(document.tree) == ["data"] for document in sealed)
        try:
            documents = [] if is_binary else read_documents(content, format)
        except FluxdiffError:
            documents = []
        if not documents:
            return [((), content)] if content.strip() else []
        return [
            (path, value)
            for document in documents
            for earlier in sealed
            if _is_version_of(document, earlier)
            for path, value in leaves(document.tree)
            if value not in (None, "") and _was_encrypted(earlier, path)
        ]

    def moved_ciphertext(self, file: str, content: bytes) -> list[Problem]:
        """sops authenticates a value with the keys that lead to it, so it decrypts only where it was first written."""
        problems = []
        for version in self._versions(file):
            before = _ciphertext_keys(version.content)
            for document in _documents(content):
                for path, value in leaves(document.tree):
                    if looks_encrypted(value) and before.get(value, keys_of(path)) != keys_of(path):
                        # The earlier version may be the broken one, which this change mends.
                        first = self._first_keys(version, value) or before[value]
                        if first != keys_of(path):
                            message = (
                                f"the ciphertext of {dotted(path)} was made for {dotted(first)}, and decrypts only "
                                "there; restore the file, and rename the key with `sops edit`"
                            )
                            problems.append(Problem.error(message, file, document.line_of(*path)))
                        break
        return list(dict.fromkeys(problems))

    def _first_keys(self, version: _Version, ciphertext: str) -> tuple[str, ...] | None:
        git = Git(self._checkout.git.runtime, version.root)
        commit = git.first_commit_with(ciphertext, version.path, version.commit)
        tree = self._checkout.files_at(commit, version.root) if commit else None
        return _ciphertext_keys((tree and content_of(tree, version.path)) or b"").get(ciphertext)

    def _versions(self, file: str) -> list[_Version]:
        root = self._root_of(posixpath.dirname(file))
        if root is None:
            return []
        return self._edits.get((root, self.applied), lambda: self._edited_files(root)).get(file, [])

    def _root_of(self, folder: str) -> Path | None:
        """A submodule has a history of its own, and so has a checkout that --local-sources names."""
        if folder not in self._roots:
            place = self._checkout.root / folder
            if not folder or folder.startswith(("..", "/")):
                self._roots[folder] = checkout_root(place.resolve()) if os.path.isdir(place) else None
            else:
                is_root = os.path.exists(place / ".git") and not self._checkout.is_in_revision(place)
                self._roots[folder] = place if is_root else self._root_of(posixpath.dirname(folder))
        return self._roots[folder]

    def _edited_files(self, root: Path) -> dict[str, list[_Version]]:
        """The encrypted versions of each file that was edited. One that is gone counts for the new files beside it."""
        files, found = self._checkout.files(root), dict[str, list[_Version]]()
        git = files.git if isinstance(files, WorkingTree) else self._checkout.git
        for version in self._encrypted_versions(git, root):
            paths = [version.path]
            if not files.kind(version.path):
                folder = posixpath.dirname(version.path)
                then = self._checkout.files_at(version.commit, root)
                edited = [path for path in git.edited_since(version.commit) if not (then and then.kind(path))]
                paths = [path for path in edited if posixpath.dirname(path) == folder and _is_renamed(version, path)]
            for path in paths:
                found.setdefault(files.origin(path), []).append(version)
        return found

    def _encrypted_versions(self, git: Git, root: Path) -> Iterator[_Version]:
        checkout, commits = self._checkout, list(map(git.commit, (git.head, *self.applied)))
        if checkout.revisions.is_review and root == checkout.root:
            commits.append(checkout.base_commit())
        for commit in dict.fromkeys(filter(None, commits)):
            edited = git.possibly_changed(commit)
            tree = checkout.files_at(commit, root) if edited else None
            for path in sorted(edited):
                if tree and (content := content_of(tree, path)) and _is_encrypted(content):
                    yield _Version(root, commit, path, content)


def _is_renamed(version: _Version, path: str) -> bool:
    """Such as from `login.sops.yaml` or `login.yaml.enc` to `login.yaml`."""
    old, new = (posixpath.basename(name).lstrip(".").partition(".")[0] for name in (version.path, path))
    return old == new


def _is_encrypted(content: bytes) -> bool:
    return mentions_encryption(content) and format_by_marker(content) is not None


def _documents(content: bytes) -> list[SopsDocument]:
    with contextlib.suppress(FluxdiffError):
        documents = read_documents(content, format_by_marker(content) or Format.YAML)
        return [document for document in documents if document.metadata]
    return []


def _ciphertext_keys(content: bytes) -> dict[str, tuple[str, ...]]:
    found = (leaf for document in _documents(content) for leaf in leaves(document.tree))
    return {value: keys_of(path) for path, value in found if looks_encrypted(value)}


def _is_version_of(document: SopsDocument, earlier: SopsDocument) -> bool:
    """A file may hold plain objects beside encrypted ones, or get an ExternalSecret in place of its Secret."""
    kind = dig(earlier.tree, "kind")
    return looks_encrypted(kind) or kind == dig(document.tree, "kind")


def _was_encrypted(earlier: SopsDocument, path: FieldPath) -> bool:
    """The rule also covers the values that were added since."""
    return looks_encrypted(dig(earlier.tree, *path)) or demands_ciphertext(earlier.metadata or {}, path)
