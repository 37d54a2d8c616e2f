"""Kustomize wraps a failure once for each base on the way to it. Users need the cause, its file, and that chain."""

import posixpath

from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.regexes import regex
from kubectl_fluxdiff.render.plan import Plan

# It tries each entry as a file before it tries it as a folder, and reports both attempts.
_TRIED_AS_FILE = regex(
    r"accumulation err='accumulating resources from '[^']*': "
    r"(?:'[^']*' must resolve to a file|read [^']*: is a directory)': "
)
_ENTERED = regex(r"recursed accumulation of path '([^']*)': ")
_WRAPPING = regex(r'accumulating (?:resources|components): |accumulateDirectory: "?')


def unnested(said: str, plan: Plan) -> Problem:
    """`said` must hold no secret any more. Its paths are relative to the plan's tree."""
    folders = [plan.folder, *("" if folder == "." else folder for folder in _ENTERED.findall(said))]
    cause = _WRAPPING.sub("", _ENTERED.sub("", _TRIED_AS_FILE.sub("", said)))
    if 'accumulateDirectory: "' in said:
        cause = cause.removesuffix('"')
    files = {posixpath.dirname(path): path for path in plan.kustomizations if plan.tree.kind(path)}
    chain = " → ".join(plan.tree.origin(folder) for folder in folders)
    file = files.get(folders[-1])
    reached = f" (reached through {chain})" if len(folders) > 1 else ""
    return Problem.error(f"kustomize build failed: {cause}{reached}", file and plan.tree.origin(file))
