"""The commands that might print a secret."""

from dataclasses import dataclass, replace

REVIEW = ("--base", "main", "--cluster-path", "cluster")
RENDER = ("--helm", "--enable-alpha-plugins")


@dataclass(frozen=True)
class Output:
    words: tuple
    shallow: bool = False
    """It runs in a clone that has only the merge's commit."""
    external_diff: bool = False

    def __str__(self):
        return " ".join(self.words) + " (shallow clone)" * self.shallow + " (external diff)" * self.external_diff


DRY_RUN = ("--dry-run", "--cluster-path", "cluster", "--decrypt")
EVERY_FIELD = ("--field", "data", "--field", "spec", "--field", "metadata")
WHOLE_OBJECTS = Output(("diff", *RENDER), external_diff=True)
"""Every fleet gets this one first. An external diff is given each object whole, so it has all that any format has."""
OTHERS = [
    Output(("diff", *RENDER, "-o", "text")),
    Output(("trace",)),
    Output(("diff", *RENDER, *REVIEW, "-o", "json")),
    Output(("diff", *RENDER, "-o", "markdown")),
    Output(("build", *RENDER)),
    Output(("diff", *RENDER, "-o", "flux")),
    Output(("diff", *RENDER, "-o", "yaml", "--context", "viewer")),
    Output(("trace", "-o", "json")),
    Output(("diff", *RENDER, *REVIEW, "-o", "markdown")),
    Output(("diff", "-o", "name")),
    Output(("build", *RENDER, "--dry-run", "--cluster-path", "cluster", "-o", "json")),
    Output(("diff", *RENDER, "--exhaustive", "-o", "json")),
    Output(("get", "images", *RENDER, "-o", "json")),
    Output(("diff", *RENDER, "-o", "github")),
    Output(("get", "ks", *RENDER, "-o", "yaml")),
    Output(("get", "hr", *RENDER, "--dry-run", "--cluster-path", "cluster", "-o", "json")),
    Output(("diff", *RENDER, "-o", "html")),
    Output(("validate", *RENDER, "--cluster-path", "cluster", "-o", "json")),
    Output(("status",)),
    Output(("diff", *RENDER, "-o", "sarif")),
    Output(("build", *RENDER, *REVIEW)),
    Output(("get", "ks", *RENDER, "-o", "tree", "--objects")),
    Output(("diff", *RENDER, *REVIEW, "-o", "junit")),
    Output(("diff", *RENDER, *REVIEW, "--scratch-cluster", "always", "-o", "html")),
    Output(("get", "orphans", "-o", "json")),
    Output(("get", "history", "-o", "json")),
]


def outputs_of(seed, chance, count=7):
    """Consecutive seeds go through all of them. The key, the log and the history vary by chance."""

    def varied(output):
        flags = ["-v"] * (chance.random() < 0.5)
        flags += ["--decrypt"] * (chance.random() < 0.5 and output.words[0] not in ("trace", "status"))
        shallow = chance.random() < 0.4 and "--base" not in output.words
        return replace(output, words=(*output.words, *flags), shallow=shallow)

    return [varied(WHOLE_OBJECTS), *(varied(OTHERS[(seed * count + step) % len(OTHERS)]) for step in range(count))]
