"""Reading a Helm repository over HTTP: its index, and the archives that the index names."""

import contextlib
import json
import re
from datetime import datetime
from urllib.parse import SplitResult, urljoin, urlsplit

from kubectl_fluxdiff.adapters.logins import helm_repository_entry
from kubectl_fluxdiff.adapters.network import origin_of
from kubectl_fluxdiff.adapters.remote_file import Server, shown_url
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError, failed_download
from kubectl_fluxdiff.support.records import record

_SCHEMES = ("http://", "https://")


@record
class IndexEntry:
    name: str
    version: str
    url: str
    created: float


class HelmRepository:
    def __init__(self, runtime: Runtime, url: str) -> None:
        self._runtime = runtime
        url = runtime.network.route(url)
        self.name = shown_url(url)
        if not url.startswith(_SCHEMES):
            raise FluxdiffError(f"{self.name} is not an http, https or oci address")
        self._address = self._split(url)
        self._server = Server(runtime, url, helm_repository_entry(url))
        self._index: Once[bytes] = Once()
        self._parts: Once[bytes] = Once()
        self._whole: Once[Json] = Once()
        self._entries: Once[list[IndexEntry]] = Once()

    def entries(self, chart: str) -> list[IndexEntry]:
        """The versions of a chart. The index is downloaded once."""
        return self._entries.get(chart, lambda: [_entry(chart, listed) for listed in self._listed(chart)])

    def entries_of_version(self, chart: str, version: str) -> list[IndexEntry]:
        """Those that have exactly this text. A chart may have thousands of versions, so the others are not parsed."""
        head, *items = self._part(chart).split(b"\n  - ")
        spelling = (item for item in items if version.encode() in item)
        listed = mappings_at(_parsed(b"\n  - ".join([head, *spelling]) + b"\n"), chart)
        entries = [_entry(chart, own) for own in listed] or self.entries(chart)
        return [entry for entry in entries if entry.version == version]

    def archive(self, entry: IndexEntry) -> bytes:
        what = f"the chart {entry.name} {entry.version}"
        if entry.url.startswith("oci://"):
            raise FluxdiffError(
                f"the index of {self.name} sends {what} to an OCI registry, which Flux does not follow; "
                "use an OCIRepository, or a HelmRepository of type oci"
            )
        if not entry.url:
            raise FluxdiffError(f"the index of {self.name} has no address for {what}")
        return self._get(entry.url, what, archive=True)

    def _index_text(self) -> bytes:
        return self._index.get(None, lambda: self._get("index.yaml", "the index"))

    def _part(self, chart: str) -> bytes:
        return self._parts.get(chart, lambda: _part_for(chart, self._index_text()))

    def _listed(self, chart: str) -> list[Json]:
        if listed := mappings_at(_parsed(self._part(chart)), chart):
            return listed
        whole = self._whole.get(None, lambda: _parsed(self._index_text()))
        if not whole.get("apiVersion"):
            raise FluxdiffError(f"{self.name} is not a Helm repository: its index.yaml is not an index")
        return mappings_at(whole, "entries", chart)

    def _get(self, reference: str, what: str, *, archive: bool = False) -> bytes:
        """A relative address keeps the repository's query, as in helm's ResolveReferenceURL."""
        base, address = self._address, self._split(reference)
        if address.scheme:
            url = self._runtime.network.route(reference)
        else:
            folder = base._replace(path=f"{base.path.rstrip('/')}/").geturl()
            url = self._split(urljoin(folder, reference))._replace(query=base.query).geturl()
        server = self._server
        if address.scheme and url != reference and origin_of(url) != origin_of(base.geturl()):
            # The mirror of the archives is another host, which gets its own login and never the repository's.
            server = Server(self._runtime, url, {})
        answer = server.get(url, most_bytes=limits.EXTRACTED_BYTES, archive=archive)
        if (status := answer.response.status_code) != 200:
            advice = "; try `helm repo add` with your login" if status in (401, 403) else ""
            raise failed_download(f"cannot read {what} of {self.name}: HTTP status {status}{advice}", status)
        return answer.content

    def _split(self, url: str) -> SplitResult:
        try:
            return urlsplit(url)
        except ValueError:
            raise FluxdiffError(f"the address of {self.name} or of one of its charts is not a URL") from None


def _part_for(chart: str, index: bytes) -> bytes:
    """One chart's lines of an index that is laid out as helm writes it. A whole index can take seconds to parse."""
    start = index.find(f"\n  {chart}:\n".encode()) + 1
    end = re.compile(rb"\n(?=(?:  )?[^\s#-])").search(index, start)
    return index[start : end.end() if end else None] if start else b""


def _parsed(text: bytes) -> Json:
    """Text that cannot be parsed counts as empty, because the parser's complaint would quote the response."""
    with contextlib.suppress(ValueError, RecursionError):
        return mapping_at(json.loads(text))
    try:
        documents = yamlio.parse(text, typed=False, unique_keys=False)
    except yamlio.YamlError:
        return {}
    return mapping_at(documents[0].value) if documents else {}


def _entry(chart: str, listed: Json) -> IndexEntry:
    try:
        created = datetime.fromisoformat(text_at(listed, "created")).timestamp()
    except (ValueError, OverflowError):
        created = 0.0
    return IndexEntry(chart, text_at(listed, "version"), text_at(listed, "urls", 0), created)
