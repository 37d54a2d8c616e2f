"""The variables that `--substitute-file` and `--substitute` set."""

import re

from kubectl_fluxdiff.cli.options import RenderingOptions
from kubectl_fluxdiff.kinds.kustomization.substitute import Uncommitted
from kubectl_fluxdiff.sources.trees import read_file
from kubectl_fluxdiff.support.errors import FluxdiffError

# As in a shell, a `#` begins a comment only after a space, and never inside quotes.
_ASSIGNMENT = re.compile(r"""\s*(?:export\s+)?(\w+)\s*=(?:\s*"(.*?)"|\s*'(.*?)'|(.*?))(?:\s+#.*)?\s*""")
_OPEN_QUOTE = re.compile(r"""\s*(?:"[^"]*|'[^']*)""")


def given_variables(options: RenderingOptions) -> dict[str, str]:
    variables = {}
    for file in options.substitute_file or ():
        for number, line in enumerate(read_file(file).decode("utf-8-sig", "replace").splitlines(), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                if not (match := _ASSIGNMENT.fullmatch(line)) or "\ufffd" in line:
                    raise FluxdiffError("this line is not NAME=VALUE in UTF-8", file=file, line=number)
                if _OPEN_QUOTE.fullmatch(match[4] or ""):
                    raise FluxdiffError("a quoted value must be closed on its own line", file=file, line=number)
                variables[match[1]] = match[2] or match[3] or (match[4] or "").strip()
    for assignment in options.substitute or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise FluxdiffError("--substitute takes NAME=VALUE")
        variables[name] = value
    return {name: Uncommitted(value) for name, value in variables.items()}
