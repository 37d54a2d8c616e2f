"""Several small builds in one kustomize process, since starting one takes twice as long as such a build."""

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kubectl_fluxdiff.kustomize.kustomization_file import NAMES
from kubectl_fluxdiff.kustomize.shortcuts.crossings import SEPARATOR, Identity, crossings, header, identity
from kubectl_fluxdiff.kustomize.shortcuts.job import Job
from kubectl_fluxdiff.kustomize.shortcuts.parts import PART_WEIGHT
from kubectl_fluxdiff.kustomize.shortcuts.tags import tagged, untagged
from kubectl_fluxdiff.support.documents import Json, mappings_at, text_at, to_text

_FOLDER = "batch"
_BOUNDARY = "apiVersion: fluxdiff/v1\nkind: Boundary\n"
_GENERATORS = {"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"}
_MOST_OPEN_BATCHES = 32


@dataclass
class _Batch:
    jobs: list[Job] = field(default_factory=list)
    ids: set[Identity] = field(default_factory=set)
    weight: float = 0


def can_share_a_process(job: Job) -> bool:
    """Kustomize heeds `buildMetadata` only in the top folder, which is the batch's own."""
    return job.weight < PART_WEIGHT / 2 and job.is_transparent and not job.top.get("buildMetadata")


def batches(jobs: Iterable[Job], most_jobs: int) -> Iterator[list[Job]]:
    """Yield each batch as soon as it is full. Jobs that seem to make the same object are kept apart."""
    waiting: list[_Batch] = []
    for number, job in enumerate(jobs):
        ids = set(_likely_objects(tagged(job, number)))
        batch = next((batch for batch in waiting if batch.ids.isdisjoint(ids)), None)
        if batch is None:
            batch = _Batch()
            waiting.append(batch)
        batch.jobs.append(job)
        batch.ids |= ids
        batch.weight += job.weight
        if len(batch.jobs) >= most_jobs or batch.weight >= PART_WEIGHT or len(waiting) > _MOST_OPEN_BATCHES:
            waiting.remove(batch)
            yield batch.jobs
    yield from (batch.jobs for batch in waiting)


def build_together(jobs: Sequence[Job], build: Callable[[Job], list[str]]) -> dict[bytes, list[str]]:
    """Return the objects of each job that no other job has affected, by its key. Errors of `build` are not caught."""
    outputs: list[list[str]] = [[]]
    members = [tagged(job, number) for number, job in enumerate(jobs)]
    for text in build(_combined(members)):
        if text.startswith(_BOUNDARY):
            outputs.append([])
        else:
            outputs[-1].append(text)
    if len(outputs) != len(jobs):
        return {}
    affected = {position for pair in crossings(outputs) for position in pair}
    return {
        job.key: texts if member is job else list(map(untagged, texts))
        for position, (job, member, texts) in enumerate(zip(jobs, members, outputs, strict=True))
        if position not in affected
    }


def _combined(jobs: Sequence[Job]) -> Job:
    """Combine the jobs into one.

    Each gets its own copy of its files, and a boundary object between two jobs shows where the output of the first
    ends.
    """
    files: dict[str, bytes] = {}
    kustomizations: dict[str, Json] = {}
    resources = []
    for position, job in enumerate(jobs):
        if position:
            files[f"{_FOLDER}/{position}.yaml"] = f"{_BOUNDARY}metadata:\n  name: before-{position}\n".encode()
            resources.append(f"{position}.yaml")
        files |= {f"{position}/{path}": content for path, content in job.files.items()}
        kustomizations |= {f"{position}/{path}": document for path, document in job.kustomizations.items()}
        resources.append(posixpath.join("..", str(position), job.folder))
    path, top = f"{_FOLDER}/{NAMES[0]}", {"resources": resources, "sortOptions": {"order": "fifo"}}
    return Job(_FOLDER, kustomizations | {path: top}, files | {path: json.dumps(top).encode()})


def _likely_objects(job: Job) -> Iterator[Identity]:
    """Guess the job's objects from its raw text. If a clash is missed, the jobs are built one by one."""
    documents = (job.top, *job.kustomizations.values())
    target = next(filter(None, (text_at(document, "namespace") for document in documents)), "")
    for path, content in job.files.items():
        if path in job.kustomizations:
            continue
        for text in SEPARATOR.split(to_text(content)):
            kind, namespace, name = header(text)
            if kind and name:
                # Kustomize's `namespace` field also renames a Namespace.
                built_name = target if kind == "Namespace" and target else name.strip("\"'")
                yield identity(kind, target or namespace, built_name)
    for document in job.kustomizations.values():
        for generators, kind in _GENERATORS.items():
            for generator in mappings_at(document, generators):
                yield identity(kind, target or text_at(generator, "namespace"), text_at(generator, "name"))
