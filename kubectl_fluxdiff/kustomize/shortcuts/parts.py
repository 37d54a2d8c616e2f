"""One large build as several small ones, since kustomize's time grows with the square of the objects.

A part's key depends only on its own files, so both sides of a review and all clusters build each equal part once.
"""

import itertools
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from kubectl_fluxdiff.kustomize.plan import staged_files
from kubectl_fluxdiff.kustomize.references import references
from kubectl_fluxdiff.kustomize.shortcuts.crossings import crossings
from kubectl_fluxdiff.kustomize.shortcuts.job import PER_OBJECT_FIELDS, Job, resolve, weight_of
from kubectl_fluxdiff.support.concurrency import CORES, parallel_map
from kubectl_fluxdiff.support.documents import Json, list_at, mappings_at, to_bytes
from kubectl_fluxdiff.support.records import record

PART_WEIGHT = 160
"""With parts smaller than this, starting more processes costs more time than dividing the build saves."""

_DOCUMENT_START = re.compile(rb"(?<=\n)(?=---\n)")
_SEPARATOR_TWICE = re.compile(rb"^---.*\n---", re.MULTILINE)
_ONE_OBJECT = re.compile(rb"^kind: \w+(?<!List)$", re.MULTILINE)
_CONTENT = re.compile(rb"^(?!---$)[ \t]*[^#\s]", re.MULTILINE)


@record
class _Piece:
    """The least that a part can hold: a folder, a file, or one document of a large file."""

    route: tuple[tuple[str, str], ...]
    """The way to it from the top: each kustomization file, with the entry of `resources` to follow."""
    paths: frozenset[str]
    weight: float
    document: bytes | None = None


def build_in_parts(job: Job, build: Callable[[Job], list[str]], part_weight: float = PART_WEIGHT) -> list[str] | None:
    """Return the text of each object, or None if the job cannot be divided. Errors of `build` are not caught."""
    if job.weight < 2 * part_weight or not job.is_transparent:
        return None
    divider = _Divider(job, part_weight)
    runs = list(_runs(list(divider.pieces_of(job.by_folder[job.folder], ())), part_weight))
    while len(runs) > 1:
        outputs = parallel_map(lambda run: build(divider.job_of(run)), runs, CORES + 1)
        if not (pairs := crossings(outputs)):
            return [text for output in outputs for text in output]
        runs = _joined(runs, pairs)
    return None


class _Divider:
    def __init__(self, job: Job, part_weight: float) -> None:
        self._job = job
        self._part_weight = part_weight
        self._targets = {
            path: [self._target(path, reference.target) for reference in references(document)]
            for path, document in job.kustomizations.items()
        }
        self._uses = Counter(itertools.chain.from_iterable(self._targets.values()))

    def pieces_of(self, kustomization: str, route: tuple[tuple[str, str], ...]) -> Iterator[_Piece]:
        """Divide what a kustomization file lists into pieces. Yield none if it needs to see its objects together."""
        job = self._job
        if not self._divides(kustomization):
            return
        for entry in list_at(job.kustomizations[kustomization], "resources"):
            path, way = self._target(kustomization, entry), (*route, (kustomization, entry))
            paths = self._reachable(path)
            weight = sum(weight_of(job.files[file]) for file in paths if file not in job.kustomizations)
            inner: list[_Piece] = []
            # A file or folder that is listed twice stays whole, since cutting it down would affect both uses.
            if weight > self._part_weight and self._uses[path] == 1:
                if path in job.kustomizations:
                    inner = list(self.pieces_of(path, way))
                else:
                    inner = [_Piece(way, paths, weight_of(text), text) for text in _documents(job.files[path])]
            yield from inner or [_Piece(way, paths, weight)]

    def job_of(self, run: Sequence[_Piece]) -> Job:
        """The job cut down to these pieces. It holds no other file, so an edit elsewhere leaves its key alone."""
        job = self._job
        entries: dict[str, dict[str, None]] = {}
        documents: dict[str, list[bytes]] = {}
        for piece in run:
            for kustomization, entry in piece.route:
                entries.setdefault(kustomization, {})[entry] = None
            if piece.document is not None:
                documents.setdefault(min(piece.paths), []).append(piece.document)
        cut: dict[str, Json] = {
            path: job.kustomizations[path] | {"resources": list(kept)} for path, kept in entries.items()
        }
        patches = (resolve(path, r.target) for path in cut for r in references(cut[path]) if r.field == "patches")
        paths = set(patches).union(*(piece.paths for piece in run))
        files = {path: job.files[path] for path in paths} | {path: b"".join(texts) for path, texts in documents.items()}
        whole = {path: job.kustomizations[path] for path in paths if path in job.kustomizations}
        return Job(job.folder, whole | cut, staged_files(cut, files))

    def _divides(self, kustomization: str) -> bool:
        document = self._job.kustomizations[kustomization]
        entries = list_at(document, "resources")
        return (
            all(field in PER_OBJECT_FIELDS for field in document if document[field])
            and all(isinstance(entry, str) and entry for entry in entries)
            and len(set(entries)) == len(entries)
            # A patch with no target must find its object, and one that deletes could hide two objects of one name.
            and all(isinstance(patch.get("target"), dict) for patch in mappings_at(document, "patches"))
            and not any(isinstance(patch, dict) and "$patch" in patch for patch in self._job.patches_of(kustomization))
        )

    def _target(self, kustomization: str, entry: str) -> str:
        path = resolve(kustomization, entry)
        return self._job.by_folder.get(path, path)

    def _reachable(self, path: str) -> frozenset[str]:
        found, pending = set(), [path]
        while pending:
            # An inline patch looks like a path, but is no file.
            if (path := pending.pop()) not in found and path in self._job.files:
                found.add(path)
                pending += self._targets.get(path, ())
        return frozenset(found)


def _documents(content: bytes) -> list[bytes]:
    """Split a file into its documents, or return none unless each is plainly one object.

    Kustomize moves the items of a List to the end of their file, so splitting such a file would change the order.
    """
    texts = _DOCUMENT_START.split(content)
    plain = all(b"\n---" not in text and (_ONE_OBJECT.search(text) or not _CONTENT.search(text)) for text in texts)
    return texts if plain and not _SEPARATOR_TWICE.search(content) else []


def _runs(pieces: list[_Piece], part_weight: float) -> Iterator[list[_Piece]]:
    """Group the pieces into parts.

    A hash of each piece decides whether a part ends with it, so that a new piece does not shift all later parts.
    """
    run: list[_Piece] = []
    weight = 0.0
    for piece in pieces:
        run.append(piece)
        weight += piece.weight
        chance = zlib.crc32(piece.document or to_bytes(piece.route[-1][1])) / 2**32
        if weight >= 2 * part_weight or (weight >= part_weight / 2 and chance < 2 * piece.weight / part_weight):
            yield run
            run, weight = [], 0.0
    if run:
        yield run


def _joined(runs: list[list[_Piece]], pairs: set[tuple[int, int]]) -> list[list[_Piece]]:
    """Parts that affect each other become one, with all that lies between them, which keeps the order."""
    continuing = {position for first, last in pairs for position in range(first + 1, last + 1)}
    joined: list[list[_Piece]] = []
    for position, run in enumerate(runs):
        if position in continuing:
            joined[-1] += run
        else:
            joined.append(list(run))
    return joined
