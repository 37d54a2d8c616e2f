"""Running `helm template` for one release, as often as it takes, with one thing different each time."""

import contextlib
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm import Capabilities, Helm, HelmError, ReleaseContext
from kubectl_fluxdiff.adapters.kustomize import Kustomize
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm import preamble, volatile
from kubectl_fluxdiff.kinds.helm.capabilities import with_group_versions
from kubectl_fluxdiff.kinds.helm.charts import packed, with_version
from kubectl_fluxdiff.kinds.helm.crds import CrdFiles
from kubectl_fluxdiff.kinds.helm.decision import Decision
from kubectl_fluxdiff.kinds.helm.endings import Endings, endings_in, with_marked_ends
from kubectl_fluxdiff.kinds.helm.manifest import release_objects
from kubectl_fluxdiff.kinds.helm.output_cache import OutputCache, key_of
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.helm.subcharts import Keys
from kubectl_fluxdiff.kinds.helm.unread import without_keys
from kubectl_fluxdiff.kinds.helm.values import Confidential, integer_paths, resolved
from kubectl_fluxdiff.sanitizer.credentials import holds_credentials
from kubectl_fluxdiff.sanitizer.placeholders import secret_values
from kubectl_fluxdiff.support.documents import Json, leaves, mapping_at, merge_maps, to_base64, to_bytes, to_text
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError, ProgramError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import STAND_IN

_UNSERVED_KIND = re.compile(r'no matches for kind "([^"]+)" in version "([^"]+)"')
_SCHEMA = re.compile(r"(charts/[^/]+/)*values\.schema\.json")
_OUTSIDE_REFERENCE = re.compile(rb'"\$ref"\s*:\s*"[^#"]')
_UNFETCHED_SCHEMA = re.compile(r'^values don.t meet .*(?:failing loading "http|: Get "http|Could not read schema)')

Attempt = list[Json] | FluxdiffError


@record
class Tools:
    helm: Helm
    kustomize: Kustomize
    capabilities: Capabilities
    cluster: Cluster | None
    cache: OutputCache | None


class Templating:
    def __init__(
        self, tools: Tools, release: HelmRelease, files: dict[str, bytes], values: Json, decision: Decision
    ) -> None:
        self._tools = tools
        self._release = release
        self._values = values
        self._revision = decision.revision
        self._applies_crds = release.crd_policy(upgrade=decision.upgrades) != "Skip"
        if release.options(upgrade=decision.upgrades).get("disableSchemaValidation"):
            files = {p: c for p, c in files.items() if not _SCHEMA.fullmatch(p)}
        self._files = files
        self.skips_schema = False
        if tools.helm.runtime.network.offline:
            self._skip_remote_schemas()
        self._crd_files = CrdFiles(files, any_kind=release.controller.rules.applies_any_kind_in_crds)
        self._enabled_crds: frozenset[str] | None = None
        self._unserved: set[str] = set()
        self.secrets = LookedUpSecrets()
        self._endings: Endings | None = None
        texts = [*files.values(), *(to_bytes(leaf) for _, leaf in leaves(resolved(values)) if isinstance(leaf, str))]
        self.is_volatile = volatile.is_volatile(texts)
        # Many charts refuse an upgrade if `lookup` does not find their password, and with no cluster it finds nothing.
        looks_up = volatile.calls_lookup(texts)
        self._may_upgrade = tools.cluster is not None or not looks_up
        has_secrets = release.masked is not None or any(isinstance(leaf, Confidential) for _, leaf in leaves(values))
        is_public = not (has_secrets or holds_credentials(values))
        self._cache = tools.cache if is_public and not (looks_up and tools.cluster) else None

    def first(self) -> Attempt:
        """Render with the real values. This also settles which APIs every later render sees."""
        assumed = self._added_apis()
        result = self.again()
        if isinstance(result, HelmError) and _UNFETCHED_SCHEMA.match(result.message):
            self._skip_remote_schemas()
            result = self.again()
        if isinstance(result, HelmError):
            # Flux tries again until whatever defines these kinds is installed. The comparison judges if it will be.
            self._unserved = {f"{version}/{kind}" for kind, version in _UNSERVED_KIND.findall(result.message)}
        return result if self._added_apis() == assumed else self.again()

    def again(
        self,
        *,
        hide: bool = False,
        vary: bool = False,
        later: bool = False,
        version: str = "",
        next_revision: bool = False,
        without: Iterable[Keys] = (),
    ) -> Attempt:
        """Render once more, with something changed.

        `hide` swaps the secret values, `vary` swaps the unknown ones, `later` puts the clock ahead, `version`
        replaces the chart's version, and `without` leaves values out.
        """
        marked = without_keys(self._values, without)
        values = resolved(marked, hide=hide, vary=vary)
        files = with_version(self._files, version) if version else self._files
        # Both sides of a review get one order, and so can be compared. What a cluster holds may have any.
        files = volatile.pinned(files, later=later, reverses=later and self._tools.cluster is not None)
        revision = self._revision + 1 if next_revision else self._revision
        is_upgrade = revision > 1 and self._may_upgrade
        files[preamble.PATH] = preamble.preamble(revision, is_upgrade, integer_paths(marked))

        def endings() -> Endings:
            if self._endings is None:
                self._endings = {}
                # A chart that parses one of its own templates may not bear the marks.
                with contextlib.suppress(HelmError):
                    self._endings = endings_in(self._run(with_marked_ends(files), values, hide, later))
            return self._endings

        try:
            output = self._run(files, volatile.values_ahead(values) if later else values, hide, later)
            if self._enabled_crds is None:
                self._enabled_crds = preamble.enabled_crd_files(output)
            return release_objects(output, self._release, self._tools.kustomize, self._tools.helm, endings)
        except (ProgramError, ClusterError):
            raise
        except FluxdiffError as error:
            return error

    def crds(self) -> list[Json]:
        return self._crd_files.objects(self._enabled_crds or frozenset(), strict=self._applies_crds)

    @property
    def crd_apis(self) -> set[str]:
        """The APIs of the chart's CRDs that Flux applies. Until a render tells which are enabled, all count."""
        return self._crd_files.api_versions(self._enabled_crds) if self._applies_crds else set()

    @property
    def needs_new_crds(self) -> bool:
        """Whether a template names the API group of one of the chart's CRDs that is not served yet."""
        new = self.crd_apis - set(self._tools.capabilities.api_versions)
        groups = {to_bytes(f"{api.partition('/')[0]}/") for api in new}
        return any(group in text for path, text in self._files.items() if "templates/" in path for group in groups)

    def _skip_remote_schemas(self) -> None:
        """Helm downloads what a schema refers to. That we cannot do so says nothing of what Flux will do."""
        remote = [
            p for p, content in self._files.items() if _SCHEMA.fullmatch(p) and _OUTSIDE_REFERENCE.search(content)
        ]
        self._files = {path: content for path, content in self._files.items() if path not in remote}
        self.skips_schema = bool(remote)

    def _added_apis(self) -> set[str]:
        """Flux applies a chart's CRDs before it renders, so the templates see them."""
        return with_group_versions(self.crd_apis | self._unserved) - set(self._tools.capabilities.api_versions)

    def _run(self, files: dict[str, bytes], values: Json, hide: bool, later: bool) -> str:
        tools, release = self._tools, self._release
        apis = tuple(sorted({*tools.capabilities.api_versions, *self._added_apis()}))
        # This always runs as an upgrade, because for an install helm would also read every object of the release. The
        # preamble sets what the chart sees.
        context = ReleaseContext(
            release.release_name,
            release.release_namespace,
            replace(tools.capabilities, api_versions=apis),
            upgrade=True,
            hooks=True,
        )
        on_secret = twin_of if hide else self.secrets.record
        cluster, cache, text = tools.cluster, self._cache, yamlio.dump(values)
        key = key_of(files, text, (context, later, cluster is None)) if cache else b""
        if (output := cache.get(key) if cache else None) is None:
            with _server(cluster, apis, on_secret) as server:
                output = tools.helm.template(packed(files), text, replace(context, server=server), later=later)
            # With `tpl`, a chart can call `lookup` although no file of it spells the name.
            if cache and not self.secrets.found:
                cache.put(key, output)
        return to_text(volatile.restored(output) if later else output)


def _server(
    cluster: Cluster | None, apis: Iterable[str], on_secret: Callable[[Json], Json]
) -> contextlib.AbstractContextManager[str]:
    if cluster is None:
        return contextlib.nullcontext("")
    # An HTTP server is slow to load, and a review needs none.
    from kubectl_fluxdiff.adapters.lookup_server import lookup_server

    return lookup_server(cluster, apis, on_secret)


class LookedUpSecrets:
    def __init__(self) -> None:
        self.found = False
        self.values: set[str] = set()

    def record(self, secret: Json) -> Json:
        self.found = True
        self.values.update(filter(None, secret_values(secret).values()))
        return secret


def twin_of(secret: Json) -> Json:
    """Replace a Secret's values with stand-ins.

    Its annotations are replaced too, since kubectl and other tools keep a copy of the whole object in one.
    """
    annotations = [key for key in mapping_at(secret, "metadata", "annotations") if not key.startswith("meta.helm.sh/")]
    hidden = {"metadata": {"annotations": dict.fromkeys(annotations, STAND_IN)}} if annotations else {}
    twin = merge_maps(secret, hidden)
    data = {key: to_base64(STAND_IN) for key, value in mapping_at(secret, "data").items() if value}
    return merge_maps(twin, {"data": data} if data else {})
