"""The commands that a page of the manual shows, and what it says they print."""

import re
from dataclasses import dataclass

_BLOCK = re.compile(r"^```(sh|console|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_CI_COMMAND = re.compile(r"(kubectl-fluxdiff diff .*)\n\s*(--.*?) > ")
_COMMENT = re.compile(r"\s+# .*")


@dataclass(frozen=True)
class Example:
    command: str
    setup: tuple = ()
    """The `cd` and `export` lines before it in its block."""
    shown: str | None = None
    """Its output, where the page has it."""

    @property
    def script(self):
        return "\n".join([*self.setup, self.command])


def examples(text):
    """A `console` block has `$ command` lines, each followed by its output. The other blocks show no output."""
    for language, block in _BLOCK.findall(text):
        block = re.sub(r" \\\n\s*", " ", block)
        if language == "yaml":
            steps = [(" ".join(parts), None) for parts in _CI_COMMAND.findall(block)]
        elif language == "sh":
            steps = [(line, None) for line in block.splitlines()]
        else:
            steps = [part.partition("\n")[::2] for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
        setup = ()
        for line, shown in steps:
            if line.startswith(("cd ", "export ")):
                setup += (line,)
            elif line.startswith(("kubectl fluxdiff", "kubectl-fluxdiff")):
                yield Example(_COMMENT.sub("", line), setup, shown)


def matches(expected, actual):
    """Line for line. `…` stands for any text within a line or, alone on its line, for any number of lines."""
    lines = (
        r"(?:.*\n)*?" if line.strip() == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in expected.rstrip("\n").split("\n")
    )
    return re.fullmatch("".join(lines), actual.rstrip("\n") + "\n") is not None
