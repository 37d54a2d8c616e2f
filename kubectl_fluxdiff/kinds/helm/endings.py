"""The white space that each document of a chart ends in, which decides the last newline of a block scalar.

Flux keeps it only at the end of a template. `helm template` may trim it, so a further render marks those ends.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubectl_fluxdiff.kinds.helm.charts import is_template

_SOURCE_LINE = re.compile(r"^---\n# Source: (.*)\n", re.MULTILINE)
_CONTENT = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_MARK = "\n# fluxdiff: the template ends here"


class Place(NamedTuple):
    template: str
    number: int
    """How many documents with content helm has printed of this template so far."""


Endings = Mapping[Place, str]


def documents_in(output: str) -> Iterator[tuple[Place, str]]:
    parts, counts = _SOURCE_LINE.split(output), Counter[str]()
    for template, text in zip(parts[1::2], parts[2::2], strict=True):
        counts[template] += bool(_CONTENT.search(text))
        yield Place(template, counts[template]), text


def with_marked_ends(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The mark is an action, so that a template which ends in `-}}` does not trim it."""
    mark = f"{{{{ `{_MARK}` }}}}".encode()
    printed = {path for path in files if is_template(path) and not posixpath.basename(path).startswith("_")}
    return {path: content + mark if path in printed else content for path, content in files.items()}


def endings_in(output: str) -> Endings:
    """`output` is that of a chart `with_marked_ends`."""
    marked = ((place, text.rstrip()) for place, text in documents_in(output) if _CONTENT.search(text))
    bodies = ((place, text.removesuffix(_MARK)) for place, text in marked if text.endswith(_MARK))
    return {place: body[len(body.rstrip()) :] for place, body in bodies}
