"""Rendering a release several times over, to learn which fields are secret, unknown or random."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm import Capabilities, Helm, HelmError
from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.adapters.kustomize import Kustomize
from kubectl_fluxdiff.kinds.helm.capabilities import with_group_versions
from kubectl_fluxdiff.kinds.helm.carried_over import files_and_values
from kubectl_fluxdiff.kinds.helm.charts import Chart, LocalChart, chart_files, name_and_version, with_version
from kubectl_fluxdiff.kinds.helm.decision import Decision, ReleaseAction
from kubectl_fluxdiff.kinds.helm.downloads import Downloads
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.manifest import hook_events
from kubectl_fluxdiff.kinds.helm.output_cache import OutputCache
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease, is_delete_hook
from kubectl_fluxdiff.kinds.helm.subcharts import Keys
from kubectl_fluxdiff.kinds.helm.templating import Attempt, Templating, Tools
from kubectl_fluxdiff.kinds.helm.unread import unread_values
from kubectl_fluxdiff.kinds.helm.value_places import schema_refusal
from kubectl_fluxdiff.kinds.helm.values import secret_texts, unmarked
from kubectl_fluxdiff.kinds.helm.variants import Variants, paired, wholly_hidden
from kubectl_fluxdiff.kinds.helm.versions import UNKNOWN_COMMIT, ChartId, flux_version, identify, with_commit_of
from kubectl_fluxdiff.model.objects import owner_labels
from kubectl_fluxdiff.model.problems import Problem, counted, listed
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering, with_metadata
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.text import KnownSecrets, elide_quoted_input
from kubectl_fluxdiff.sanitizer.twins import hidden_values, shown_id
from kubectl_fluxdiff.sources.trees import Entry
from kubectl_fluxdiff.support.documents import Json, leaves, mapping_at, merge_maps, same
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.unknown import Cause, Unknown, as_written

_TEMPLATE_LINE = re.compile(r"[\w.-]+/((?:charts/[\w.-]+/)*templates/[\w./-]*\w)(?::(\d+))?")
_UNREADABLE_FILE = re.compile(r"cannot load (\w+\.(?:yaml|lock)): (?:.*?\bline (\d+))?")


class ReleaseError(HelmError):
    """A release that cannot be rendered, with the secret values that were met on the way."""

    secret_inputs: frozenset[str] = frozenset()
    refusal: Problem | None = None
    """The same error at the value that the chart's schema refuses."""


class ReleaseRenderer:
    def __init__(
        self,
        helm: Helm,
        kustomize: Kustomize,
        capabilities: Callable[[str | None], Capabilities],
        cluster: Cluster | None = None,
        *,
        use_cache: bool = False,
        checks_values: bool = False,
    ) -> None:
        """`cluster` answers `lookup`. `checks_values` warns of values that the chart does not read."""
        self._helm = helm
        self._downloads = Downloads(helm.runtime)
        self._kustomize = kustomize
        self._capabilities = capabilities
        self._cluster = cluster
        self._cache = OutputCache(helm) if use_cache else None
        self._checks_values = checks_values

    def files(self, chart: Chart) -> dict[str, bytes]:
        return chart_files(chart, self._downloads)

    def identify(self, chart: Chart, deployed: DeployedRelease | None = None) -> ChartId:
        return identify(chart, self._downloads, deployed)

    def render(self, inputs: ReleaseInputs, decision: Decision, *, api_versions: Iterable[str] = ()) -> Rendering:
        """All that the `decision` applies: a Namespace, CRDs, the manifest and the hooks that run.

        `api_versions` are added to the capabilities.
        """
        release = inputs.release
        if release.is_forced(server_side=decision.server_side) and decision.server_side and decision.previous:
            raise ReleaseError("Flux before 2.8.6 fails if upgrade.force meets server-side apply; drop one of the two")
        files, values = files_and_values(inputs, decision, self.files)
        chart = replace(inputs.chart, generation=decision.generation or inputs.chart.generation)
        predicted = flux_version(chart, name_and_version(files)[1], self._downloads)
        # With the deployed commit in place of the unknown one, only what differs for another reason is a change.
        deployed = decision.previous.chart_version if isinstance(decision.previous, DeployedRelease) else ""
        files = with_version(files, with_commit_of(predicted, deployed))
        runs = Templating(self._tools(release, api_versions), release, files, values, decision)
        real, objects, secrets = _marked_objects(runs, inputs, files, values)
        parts = [
            *_namespace(release, decision),
            *(_labelled(RenderedObject(crd, part=Part.CRD), release, common=False) for crd in _crds(runs, chart)),
            # A hook may have the name of an object in the manifest, and `Rendering.by_id` keeps the last.
            *sorted(_manifest_and_hooks(objects, release, decision), key=lambda r: r.part is Part.MANIFEST),
        ]
        problems = [Problem.warning(f"{release.id} was rendered without some values: {why}") for why in inputs.unread]
        is_of_base = decision.upgrades and decision.previous is None
        problems += _crd_race_warning(release, decision, runs)
        if UNKNOWN_COMMIT in predicted and not is_of_base:
            version = predicted.replace(UNKNOWN_COMMIT, "y" * len(UNKNOWN_COMMIT))
            other = runs.again(version=version, next_revision=not decision.certain)
            problems += _commit_warning(release, objects, _counterparts(real, other))
        if runs.skips_schema and not is_of_base:
            doubt = "its values were not checked against the chart's schema, which refers to one that cannot be fetched"
            problems.append(Problem.warning(f"{release.id}: {doubt}"))
        if release.controller.has("AllowDNSLookups") and any(b"getHostByName" in text for text in files.values()):
            doubt = "its chart may look up host names, which Flux does under AllowDNSLookups; here each is empty"
            problems.append(Problem.warning(f"{release.id}: {doubt}"))
        if self._checks_values:
            problems += unread_values(inputs, decision, files, self.files, partial(_stays, runs, real, objects))
        unsure = inputs.unread or any(r.skip_reason and r.part is Part.MANIFEST for r in parts)
        return Rendering(
            tuple(parts),
            tuple(problems),
            gap="the release could not be rendered in full" if unsure else None,
            secret_inputs=secrets | runs.secrets.values,
            delete_hooks=tuple(r for r in objects if is_delete_hook(r.content) and not r.skip_reason),
        )

    def _tools(self, release: HelmRelease, api_versions: Iterable[str]) -> Tools:
        capabilities = self._capabilities(release.controller.kube_version)
        apis = (*capabilities.api_versions, *with_group_versions(api_versions))
        return Tools(self._helm, self._kustomize, replace(capabilities, api_versions=apis), self._cluster, self._cache)


def _marked_objects(
    runs: Templating, inputs: ReleaseInputs, files: dict[str, bytes], values: Json
) -> tuple[list[Json], list[RenderedObject], frozenset[str]]:
    """Return the real objects, the same objects with their fields marked, and the secret values.

    Each further render is run only if its result can differ from the real one.
    """
    real = runs.first()
    hidden = secret_texts(values) | runs.secrets.values
    copied = _hidden_in_spec(inputs.release)
    known = KnownSecrets(hidden | copied)
    causes = {leaf.cause for _, leaf in leaves(unmarked(values)) if isinstance(leaf, Unknown)}
    twins = runs.again(hide=True) if hidden or runs.secrets.found else real
    if isinstance(real, FluxdiffError):
        message = known.hide_in_message(elide_quoted_input(public_words(real, twins)))
        doubts = list(inputs.unread)
        if causes:
            doubts.append("some of its values are encrypted or use unknown variables")
        if doubts:
            message += f" (perhaps because {'; '.join(doubts)})"
        if runs.crd_apis:
            message += "; Flux applies the chart's CRDs even so, and they are not shown"
        file, line = place_in_checkout(real, inputs.chart)
        error = ReleaseError(message, file=file, line=line)
        error.secret_inputs = frozenset(hidden | copied)
        error.refusal = schema_refusal(message, inputs, files)
        raise error
    repeats = runs.again(later=True) if runs.is_volatile else real
    varied = runs.again(vary=True) if causes else real
    cause = Cause.ENCRYPTED if Cause.ENCRYPTED in causes else Cause.VARIABLE
    in_twin = KnownSecrets(copied)
    objects = []
    for row in zip(real, *(_counterparts(real, result) for result in (repeats, varied, twins)), strict=True):
        variants = Variants(*row)
        marked = variants.marked(cause, in_twin, known)
        objects.append(wholly_hidden(marked) if runs.secrets.found and variants.twin is None else marked)
    return real, objects, frozenset(hidden | copied)


def _counterparts(real: list[Json], other: Attempt) -> list[Json | None]:
    return paired(real, other if isinstance(other, list) else [])


def _crds(runs: Templating, chart: Chart) -> list[Json]:
    try:
        return runs.crds()
    except FluxdiffError as error:
        file, line = place_in_checkout(error, chart)
        raise ReleaseError(error.message, file=file, line=line) from None


def _namespace(release: HelmRelease, decision: Decision) -> Iterator[RenderedObject]:
    def namespace(source: HelmRelease) -> Json:
        name = source.release_namespace
        return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}}

    if release.creates_namespace and decision.action in (ReleaseAction.INSTALL, ReleaseAction.REINSTALL):
        real, twin = namespace(release), namespace(HelmRelease(release.masked or release.manifest))
        yield RenderedObject(real, None if twin == real else twin, part=Part.NAMESPACE)


def _manifest_and_hooks(
    objects: list[RenderedObject], release: HelmRelease, decision: Decision
) -> Iterator[RenderedObject]:
    acts = decision.action is not ReleaseAction.NOTHING
    for rendered in objects:
        written = as_written(rendered.content) if rendered.has_unknowns else rendered.content
        if not hook_events(written):
            yield _labelled(rendered, release)
        elif acts and release.runs_hook(written, "upgrade" if decision.upgrades else "install"):
            hook = replace(rendered, part=Part.HOOK)
            yield hook if release.post_render_strategy == "nohooks" else _labelled(hook, release)


def _labelled(rendered: RenderedObject, release: HelmRelease, *, common: bool = True) -> RenderedObject:
    def metadata(source: HelmRelease) -> Json:
        own: Json = as_written(mapping_at(source.spec, "commonMetadata")) if common else {}
        return merge_maps(own, {"labels": owner_labels(source.id)})

    return with_metadata(rendered, metadata(release), metadata(HelmRelease(release.masked)) if release.masked else None)


def _crd_race_warning(release: HelmRelease, decision: Decision, runs: Templating) -> list[Problem]:
    waits = not release.options(upgrade=decision.upgrades).get("disableWait")
    if waits or decision.action is ReleaseAction.NOTHING or not runs.needs_new_crds:
        return []
    message = (
        f"{release.id}: with disableWait, Flux may render the chart before its new CRDs are served. "
        "This shows the result when they are"
    )
    return [Problem.warning(message)]


def _changed(objects: list[RenderedObject], others: list[Json | None]) -> list[RenderedObject]:
    """The objects that another render made otherwise, in a field that is neither generated nor unknown."""

    def is_same(ours: Json, other: Json | None) -> bool:
        fields, theirs = dict(leaves(ours)), dict(leaves(other))
        known = ((path, leaf) for path, leaf in fields.items() if not isinstance(leaf, Unknown))
        return fields.keys() == theirs.keys() and all(same(theirs[path], leaf) for path, leaf in known)

    return [rendered for rendered, other in zip(objects, others, strict=True) if not is_same(rendered.content, other)]


def _stays(runs: Templating, real: list[Json], objects: list[RenderedObject], without: Iterable[Keys]) -> bool:
    """Whether the release is the same without some of its values."""
    other = runs.again(without=without)
    return isinstance(other, list) and len(other) == len(real) and not _changed(objects, paired(real, other))


def _commit_warning(release: HelmRelease, objects: list[RenderedObject], others: list[Json | None]) -> list[Problem]:
    """Warn of the objects that change with every commit. `others` were rendered for another commit."""
    names = [str(shown_id(rendered)) for rendered in _changed(objects, others)]
    message = (
        f"{release.id}: its chart's version ends in the revision of its source, which is not known before the merge. "
        f"Each new revision also changes text in {counted(len(names), 'object')}, which is not shown: {listed(names)}"
    )
    return [Problem.warning(message)] if names else []


def _hidden_in_spec(release: HelmRelease) -> set[str]:
    """Secrets that reach the objects other than as values, such as through a post-renderer's patch."""
    if release.masked is None:
        return set()
    real, twin = (merge_maps(manifest, {"spec": {"values": None}}) for manifest in (release.manifest, release.masked))
    return set(hidden_values(real, twin, whole=False))


def public_words(error: FluxdiffError, twin: object) -> str:
    """Return the error's message with only the words that the `twin` render's error has too.

    A chart may quote a secret in any disguise, but a word that also appears with stand-ins cannot come from one.
    """
    public = set(twin.message.split()) if isinstance(twin, FluxdiffError) else set()
    words = [word if word in public else HIDDEN for word in error.message.split()]
    if 2 * words.count(HIDDEN) <= len(words):
        return " ".join(words)
    place = _TEMPLATE_LINE.search(error.message)
    return f"{place[0] if place else 'the chart'} fails on a secret value, so helm's message is hidden"


def place_in_checkout(error: FluxdiffError, chart: Chart) -> tuple[str | None, int | None]:
    """The file and line. For invalid YAML, helm counts lines in the rendered text, so only the file is given."""
    path, line = error.file, error.line
    if not path and (match := _TEMPLATE_LINE.search(error.message) or _UNREADABLE_FILE.match(error.message)):
        path, line = match[1], int(match[2]) if match[2] else None
    elif not path and "chart.metadata" in error.message:
        path = "Chart.yaml"
    origin = chart.origin
    if not path or not isinstance(origin, LocalChart):
        return None, None
    path = posixpath.join(origin.path, path)
    return (origin.tree.origin(path), line) if origin.tree.kind(path) is Entry.FILE else (None, None)
