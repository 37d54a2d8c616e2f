"""Which folders of a checkout are clusters, told from its files without building any."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.fluxinstance.owner import FluxInstance
from kubectl_fluxdiff.kustomize.kustomization_file import NAMES
from kubectl_fluxdiff.kustomize.references import Role, listed_in
from kubectl_fluxdiff.model.objects import FLUX_INSTANCE, GIT_REPOSITORY, KUSTOMIZATION, RESOURCE_SET, ObjectId
from kubectl_fluxdiff.sources.trees import Entry, Tree, content_of, is_yaml
from kubectl_fluxdiff.support.documents import Json, leaves, text_at
from kubectl_fluxdiff.support.paths import clamp, is_within

_OWNER_SIGN = re.compile(rb"kustomize\.toolkit\.fluxcd\.io/v\d|fluxcd\.controlplane\.io/v\d")
# A search that begins with plain letters is many times quicker, and this one reads the whole checkout.
_INSTANCE_SIGN = re.compile(rb"nstance(?:(?<=FluxInstance)|(?<=instance): *\r?$)", re.MULTILINE)
_SOURCE_SIGN = re.compile(rb"""(?m)^["']?kind["']?: *["']?GitRepository""")
_COMPUTED = re.compile(r"\$\{[^}]*\}|<<.*?>>")
_PATH_IN_TEMPLATE = re.compile(r"""^ *path: *["']?(.*?)["']? *$""", re.MULTILINE)
_STAGE = re.compile(r"(?:prod|stag|stg|dev|test|qa|uat)\w*|\d+")
_CLUSTERS = "clusters"


class Survey:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._documents = cache(self._parse)
        self._next = cache(self._leads_to)
        self._files = cache(lambda folder: list(tree.walk(folder)) if self._is_folder(folder) else [])
        self._instances_with_files = cache(lambda folder: list(self._find_instances(folder)))

    def clusters(self) -> list[str]:
        """Return the cluster folders. These exclude a shared base, and any folder that another cluster applies."""
        bootstrapped = {_up(path, 2) for path in self._tree.find("gotk-sync.yaml")}
        siblings = {f for folder in {"", *bootstrapped} for f in self._subfolders(_up(folder) or _CLUSTERS)}
        # Where `flux bootstrap` made every cluster folder, there is no need to parse the whole checkout.
        all_bootstrapped = bootstrapped and siblings <= bootstrapped
        if all_bootstrapped and not any(map(self._is_in_base, bootstrapped)) and not self.instances():
            return sorted(bootstrapped)
        synced = {instance.folder or "" for instance in self.instances() if instance.sync}
        synced |= {f"{subfolder}/{instance.folder}" for instance, subfolder in self.pushed_instances()}
        synced = {folder for folder in synced | bootstrapped if self._is_folder(folder) and folder not in self._listers}
        tops = self._lifted({top for file in self._owner_files for top in self._tops(file)}, synced)
        # A root's own manifest may lie in a subfolder of its path, where it is applied by hand at first.
        around = {folder for top in tops for folder in self._applied_folders(top) if is_within(top, folder)}
        certain = synced | set(filter(self._applies_itself, tops | around))
        # With no certain cluster, folders of plain manifests count too, if they have the conventional names.
        plain = set() if certain else {f for f in self._subfolders(_CLUSTERS) if not _holds_any(f, tops)}
        if not (tops or certain or plain) and self._is_folder("cluster"):
            plain.add("cluster")
        candidates = self._unreached(tops | certain | (plain - self._listers.keys()), certain)
        return self._likeliest(candidates, certain)

    def _likeliest(self, candidates: set[str], certain: set[str]) -> list[str]:
        """Choose the certain folders, their siblings, and those below `clusters`. Failing that, guess more widely."""
        parents = {_up(folder) for folder in candidates & certain} - {""}
        likely = {
            f for f in candidates if f in certain or _up(f) in parents or {_CLUSTERS, "cluster"} & {*f.split("/")}
        }
        chosen = likely or {f for f in candidates if self._applied_folders(f)} or candidates
        return sorted(f for f in chosen if f in certain or not any(is_within(f, other) for other in chosen - {f}))

    def overlays(self) -> list[str]:
        """Return the folders whose kustomization file no other one lists."""
        files = (file for name in NAMES for file in self._tree.find(name) if _up(file) not in self._references)
        whole = (file for file in files if all(text_at(d, "kind") != "Component" for d in self._documents(file)))
        return sorted({_up(file) for file in whole if not file.startswith(".")})

    def hand_applied(self, id: ObjectId, cluster: str) -> Json | None:
        """Return the GitRepository `id` from the file nearest to a cluster's folder. Other clusters' don't count."""
        found: dict[int, list[Json]] = {}
        for file, manifest in self._git_repositories:
            declared = ObjectId.of(manifest)
            if declared in (id, id._replace(namespace="")) and not self._is_of_another(file, cluster):
                found.setdefault(len(posixpath.commonpath([file, cluster])), []).append(manifest)
        first, *others = found[max(found)] if found else [{}]
        return first if first and all(other.get("spec") == first.get("spec") for other in others) else None

    @cached_property
    def _git_repositories(self) -> list[tuple[str, Json]]:
        files = (file for file in self._manifests("") if _SOURCE_SIGN.search(self._read(file)))
        return [(file, m) for file in files for m in self._documents(file) if ObjectId.of(m).type == GIT_REPOSITORY]

    def _is_of_another(self, file: str, cluster: str) -> bool:
        if is_within(file, cluster) or file in self._closure(cluster, through_flux=True):
            return False
        others = (folder for folder in self.clusters() if folder != cluster and _holds_any(folder, self._owner_files))
        return any(is_within(file, folder) or file in self._closure(folder, through_flux=True) for folder in others)

    def instances(self, folder: str = "") -> list[FluxInstance]:
        return [instance for _, instance in self._instances_with_files(folder)]

    def pushed_instances(self, folder: str = "") -> Iterator[tuple[FluxInstance, str]]:
        """Yield each FluxInstance whose artifact is pushed from a subfolder of the checkout, with that subfolder.

        Its own file shows this, because the file then lies in the synced path below that subfolder.
        """
        for file, instance in self._instances_with_files(folder):
            if instance.folder and instance.source.type != GIT_REPOSITORY and not self._is_folder(instance.folder):
                subfolder, found, _ = file.partition(f"/{instance.folder}/")
                if found:
                    yield instance, subfolder

    def _find_instances(self, folder: str) -> Iterator[tuple[str, FluxInstance]]:
        for file in self._manifests(folder):
            if _INSTANCE_SIGN.search(self._read(file)):
                for instance in filter(None, map(FluxInstance.declared_by, self._documents(file))):
                    yield file, instance

    @cached_property
    def reached(self) -> set[str]:
        """The files and folders that some cluster applies, as far as the files tell."""
        return {path for folder in self.clusters() for path in self._closure(folder, through_flux=True)}

    def is_of_one_cluster(self, file: str) -> bool:
        """Whether the files show that no second cluster applies this one."""
        clusters, path = self.clusters(), _up(file) if posixpath.basename(file) in NAMES else file
        return len(clusters) < 2 or sum(path in self._closure(folder, through_flux=True) for folder in clusters) == 1

    def bears_on_clusters(self, path: str) -> bool:
        """Whether an edit to this file could change which folders are clusters."""
        content = self._read(path) if is_yaml(path) else b""
        return posixpath.basename(path) in NAMES or any(sign.search(content) for sign in (_OWNER_SIGN, _INSTANCE_SIGN))

    def syncing(self, folder: str) -> str | None:
        """The gotk-sync.yaml whose Kustomization applies this folder, if any does."""
        files = self._tree.find("gotk-sync.yaml")
        return next((f for f in files for m in self._documents(f) if folder in map(clamp, _paths_in(m))), None)

    def is_listed(self, path: str) -> bool:
        return path in self._references

    def _is_in_base(self, folder: str) -> bool:
        """Whether the folder's gotk-sync.yaml serves other folders than its own."""
        manifests = self._documents(posixpath.join(folder, "flux-system", "gotk-sync.yaml"))
        return any(clamp(path) != folder for manifest in manifests for path in _paths_in(manifest))

    def _tops(self, path: str, seen: frozenset[str] = frozenset()) -> Iterator[str]:
        """The folders that apply a file or a base, and that no kustomization file lists."""
        if listers := self._listers.get(path, set()) - seen:
            for lister in listers:
                yield from self._tops(lister, seen | {path})
        elif self._is_folder(path):
            yield path
        elif not self.is_listed(path) and not self._kustomization_file(_up(path)):
            yield _up(path)

    def _lifted(self, tops: set[str], synced: set[str]) -> set[str]:
        """Replace the tops inside each `clusters/NAME` with that folder, unless they are clusters of their own."""
        for folder in self._subfolders(_CLUSTERS):
            inner = {top for top in tops if is_within(top, folder)}
            if inner and not _holds_any(folder, synced) and not self._kustomization_file(folder):
                units = inner | {base for base in self._listers if _up(base) == folder and self._is_folder(base)}
                owners = Counter(id for unit in units for id in self._owners_in(unit, units))
                stages = {top for top in inner if _STAGE.fullmatch(posixpath.basename(top)) and top != folder}
                # Folders that repeat a Kustomization, or are named like `prod` and `staging`, are separate clusters.
                are_separate = max(owners.values(), default=1) > 1 or len(stages) > 1
                if not (are_separate or any(map(self._applies_itself, inner))):
                    tops = tops - inner | {folder}
        return {top for top in tops if not any(part.startswith(".") for part in top.split("/"))}

    def _unreached(self, candidates: set[str], certain: set[str]) -> set[str]:
        """Return the candidates that no other candidate applies."""
        reach = {folder: self._closure(folder, through_flux=True) for folder in candidates}
        applied = {folder: self._applied_folders(folder, reach[folder]) for folder in candidates}

        def is_below(folder: str, other: str) -> bool:
            # A root's own manifest may lie in a subfolder that it does not list, such as `flux-system`.
            if folder in certain and other not in certain and is_within(other, folder):
                return False
            # An application that its parent has stopped listing still lies inside the parent's path.
            inside = folder not in certain and any(is_within(folder, path) for path in applied[other] - {other})
            return (inside or folder in reach[other]) and other not in reach[folder]

        return {folder for folder in candidates if not any(is_below(folder, other) for other in candidates - {folder})}

    def _applies_itself(self, folder: str) -> bool:
        manifests = (m for path in self._closure(folder) & self._owner_files for m in self._documents(path))
        # A root is installed by hand, with no variables, so an owner with a computed name cannot be one.
        named = (manifest for manifest in manifests if not _COMPUTED.search(ObjectId.of(manifest).name))
        return bool(folder) and any(clamp(path) == folder for manifest in named for path in _paths_in(manifest))

    def _owners_in(self, folder: str, others: set[str]) -> set[ObjectId]:
        inner = () if self._kustomization_file(folder) else [o for o in others - {folder} if is_within(o, folder)]
        files = (f for f in self._closure(folder) & self._owner_files if not any(is_within(f, o) for o in inner))
        return {id for file in files for id in map(ObjectId.of, self._documents(file)) if id.type == KUSTOMIZATION}

    def _applied_folders(self, folder: str, reach: set[str] | None = None) -> set[str]:
        files = (reach or self._closure(folder)) & self._owner_files
        return {target for file in files for target in self._next(file)}

    def _closure(self, start: str, *, through_flux: bool = False) -> set[str]:
        """Return all that a build of `start` reads. `through_flux` adds what the Flux objects among that apply."""
        seen, pending = {start}, [start]
        for path in pending:
            if through_flux or path not in self._owner_files:
                found = self._next(path) - seen
                pending += found
                seen |= found
        return seen

    def _leads_to(self, path: str) -> set[str]:
        """What a folder's build reads, or the folders that a file's Flux objects apply."""
        if path in self._owner_files:
            paths = {clamp(_COMPUTED.sub("*", p)) for manifest in self._documents(path) for p in _paths_in(manifest)}
            # An owner whose path is the root usually reads another repository, so that path is ignored.
            return {folder for pattern in paths - {""} for folder in self._matching(pattern)}
        if not self._is_folder(path):
            return set()
        if file := self._kustomization_file(path):
            return {target for target, _ in self._listed_in(file)}
        return {posixpath.join(path, name) for name in self._tree.entries(path)}

    def _matching(self, pattern: str) -> list[str]:
        found = [""]
        for part in pattern.split("/"):
            if "*" in part:
                found = [
                    sub for f in found for sub in self._subfolders(f) if fnmatchcase(posixpath.basename(sub), part)
                ]
                # No input or variable is likely to name the folder that holds every cluster.
                found = [sub for sub in found if sub != _CLUSTERS]
            else:
                found = [path for f in found if self._is_folder(path := posixpath.join(f, part))]
        return found

    @cached_property
    def _owner_files(self) -> set[str]:
        kinds = (KUSTOMIZATION, RESOURCE_SET, FLUX_INSTANCE)
        files = (path for path in self._manifests("") if _OWNER_SIGN.search(self._read(path)))
        return {file for file in files if any(ObjectId.of(m).type in kinds for m in self._documents(file))}

    @cached_property
    def _references(self) -> dict[str, list[tuple[str, Role]]]:
        """For each listed path, the folders whose kustomization files list it, and as what."""
        found: dict[str, list[tuple[str, Role]]] = {}
        for file in (path for path in self._files("") if path.rpartition("/")[2] in NAMES):
            for target, role in self._listed_in(file):
                found.setdefault(target, []).append((_up(file), role))
        return found

    @cached_property
    def _listers(self) -> dict[str, set[str]]:
        """For each path that is listed as a resource, the folders whose kustomization files list it."""
        found = {path: {f for f, role in uses if role is Role.RESOURCE} for path, uses in self._references.items()}
        return {path: folders for path, folders in found.items() if folders}

    def _listed_in(self, file: str) -> Iterator[tuple[str, Role]]:
        return ((path, role) for path, roles in listed_in(file, self._read(file)).items() for role in roles)

    def _kustomization_file(self, folder: str) -> str | None:
        return next((path for name in NAMES if self._tree.kind(path := posixpath.join(folder, name))), None)

    def _manifests(self, folder: str) -> list[str]:
        return [path for path in self._files(folder) if is_yaml(path) and not self._is_template(path)]

    def _is_template(self, path: str) -> bool:
        chart, found, _ = f"/{path}".partition("/templates/")
        return bool(found) and self._tree.kind(clamp(f"{chart}/Chart.yaml")) is Entry.FILE

    def _subfolders(self, folder: str) -> list[str]:
        entries = self._tree.entries(folder) if self._is_folder(folder) else {}
        return [posixpath.join(folder, name) for name, entry in entries.items() if entry is Entry.FOLDER]

    def _is_folder(self, path: str) -> bool:
        return self._tree.kind(path) is Entry.FOLDER

    def _read(self, path: str) -> bytes:
        # A file that cannot be read is reported by the build that needs it, if one does.
        return content_of(self._tree, path) or b""

    def _parse(self, path: str) -> list[Json]:
        content = self._read(path)
        try:
            return [d.value for d in yamlio.parse(content, unique_keys=False) if isinstance(d.value, dict)]
        except yamlio.YamlError:
            # A cluster whose only Kustomization is broken must still be found, so that its build says so.
            broken = {"apiVersion": f"{KUSTOMIZATION.group}/v1", "kind": KUSTOMIZATION.name, "metadata": {"name": path}}
            return [broken] if _OWNER_SIGN.search(content) else []


def _paths_in(manifest: Json) -> Iterator[str]:
    """Yield the `spec.path` of a Kustomization, or each path that a ResourceSet's templates seem to give."""
    kind = ObjectId.of(manifest).type
    if kind == KUSTOMIZATION:
        yield from filter(None, [text_at(manifest, "spec", "path")])
    elif kind == RESOURCE_SET:
        for path, leaf in leaves(manifest.get("spec")):
            if isinstance(leaf, str):
                yield from [leaf] if path[-2:] == ("spec", "path") else _PATH_IN_TEMPLATE.findall(leaf)


def _holds_any(folder: str, paths: Iterable[str]) -> bool:
    return any(is_within(path, folder) for path in paths)


def _up(path: str, levels: int = 1) -> str:
    return "/".join(path.split("/")[:-levels])
