"""The commands that a page of the manual shows, and what it says they print."""

import re
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]
TUTORIAL = PROJECT / "docs/tutorial.md"

_BLOCK = re.compile(r"^```(sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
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


def blocks(text):
    """The commands of each block, with their output.

    A `console` block has `$ command` lines, each followed by its output. A `sh` block shows no output.
    """
    for language, block in _BLOCK.findall(text):
        block = re.sub(r" \\\n\s*", " ", block)
        if language == "sh":
            yield [(line, None) for line in block.splitlines()]
        else:
            yield [part.partition("\n")[::2] for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def examples(text):
    """The plugin's own commands."""
    for steps in blocks(text):
        setup = ()
        for line, shown in steps:
            if line.startswith(("cd ", "export ")):
                setup += (line,)
            elif line.startswith(("kubectl fluxdiff", "kubectl-fluxdiff")):
                yield Example(_COMMENT.sub("", line), setup, shown)


def anchors(text):
    """The headings of a page, as GitHub names them in links."""
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)}


def matches(expected, actual):
    """Line for line. `…` stands for any text within a line or, alone on its line, for any number of lines."""
    lines = (
        r"(?:.*\n)*?" if line.strip() == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in expected.rstrip("\n").split("\n")
    )
    return re.fullmatch("".join(lines), actual.rstrip("\n") + "\n") is not None
