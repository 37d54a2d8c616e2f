"""The functions that a ResourceSet's template can call. None reads the environment, a file or the network."""

from kubectl_fluxdiff.gocompat.template.functions import (
    builtin,
    containers,
    encodings,
    numbers,
    paths,
    patterns,
    text,
    urls,
)
from kubectl_fluxdiff.gocompat.template.functions.function import Function

FUNCTIONS: dict[str, Function] = {
    name: function
    for module in (builtin, containers, encodings, numbers, paths, patterns, text, urls)
    for name, function in module.TABLE.items()
}
EVALUATED_IN_PLACE = ("and", "or", "inputs")
LACKING = ("mustDateModify", "must_date_modify", "mustToDate", "toDate", "unixEpoch")
"""The operator has these. They work on Go's `time.Time`, in the time zone of the operator's pod."""


def is_defined(name: str) -> bool:
    return name in FUNCTIONS or name in EVALUATED_IN_PLACE or name in LACKING
