"""The two kinds of glob in an ArtifactGenerator: Go's own, and those of the doublestar library."""

import posixpath
import re
from collections.abc import Iterator

from kubectl_fluxdiff.gocompat import patterns
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.errors import FluxdiffError

_MOST_ALTERNATIVES = 1024
_CLASS = r"\[(?P<negation>[!^]?+)(?P<members>(?:\\.|[^\]\\])+)\]"
_BRACE_TOKEN = re.compile(rf"\\.|{_CLASS}|(?P<mark>[{{,}}])")
_CLASS_TOKEN = re.compile(rf"\\.|{_CLASS}")
_RANGE_OR_DASH = re.compile(r"(?:\\.|[^-\\])(?:-(?:\\.|[^-\\]))?|(?P<dash>-)")

# A step matches one name. None stands for `**`, which matches any number of them.
_Step = re.Pattern[str] | None


def go_glob(tree: Tree, pattern: str) -> list[str]:
    """What Go's fs.Glob finds: `**` is one level, as `*` is, and braces are plain text."""
    found = [""]
    for step in [_compile(step, pattern) for step in pattern.split("/")]:
        found = [
            posixpath.join(folder, name)
            for folder in found
            if tree.kind(folder) is Entry.FOLDER
            for name in sorted(tree.entries(folder))
            if step.fullmatch(name) and tree.entries(folder)[name] is not Entry.LINK
        ]
    return found


class DoubleStar:
    """A glob in which `**` is any number of levels, `{a,b}` is a choice, and `[!a]` is a negation."""

    def __init__(self, pattern: str) -> None:
        self._alternatives = [
            [
                None if step == "**" else _compile(_CLASS_TOKEN.sub(_as_go_class, step), pattern)
                for step in re.sub(r"(^|/)\*\*/$", r"\1**", alternative).split("/")
            ]
            for alternative in _without_braces(pattern)
        ]

    def matches(self, path: str) -> bool:
        return any(_fits(steps, path.split("/")) for steps in self._alternatives)

    def glob(self, tree: Tree) -> list[str]:
        """The files and folders that match, with a folder's own entries before those of its subfolders."""
        return list(filter(self.matches, _everything(tree, "")))


def _compile(step: str, pattern: str) -> re.Pattern[str]:
    expression = patterns.glob_expression(step)
    if expression is None:
        raise FluxdiffError(f"the pattern {pattern} is malformed; check its brackets and backslashes")
    return re.compile(expression)


def _as_go_class(token: re.Match[str]) -> str:
    """Go spells negation only with `^`, and wants a backslash before a dash that makes no range."""
    if not token["members"]:
        return token[0]
    members = _RANGE_OR_DASH.sub(lambda member: r"\-" if member["dash"] else member[0], token["members"])
    return f"[^{members}]" if token["negation"] else f"[{members}]"


def _without_braces(pattern: str) -> list[str]:
    """Expand the braces of a pattern, so that `a{b,c}` gives `ab` and `ac`."""
    # Each open brace has the texts that lead up to it, and the choices that it has had so far.
    open_braces: list[tuple[list[str], list[str]]] = []
    texts, position = [""], 0
    for token in _BRACE_TOKEN.finditer(pattern):
        # Outside braces, a comma or a closing brace is plain text.
        if token["mark"] != "{" and not (token["mark"] and open_braces):
            continue
        texts = [text + pattern[position : token.start()] for text in texts]
        position = token.end()
        if token["mark"] == "{":
            open_braces.append((texts, []))
            texts = [""]
        elif token["mark"] == ",":
            open_braces[-1][1].extend(texts)
            texts = [""]
        else:
            starts, choices = open_braces.pop()
            choices = choices + texts
            if len(starts) * len(choices) > _MOST_ALTERNATIVES:
                raise FluxdiffError(f"the pattern {pattern} has over {_MOST_ALTERNATIVES} alternatives; simplify it")
            texts = [start + choice for start in starts for choice in choices]
    if open_braces:
        raise FluxdiffError(f"the pattern {pattern} is malformed; close its brace")
    return [text + pattern[position:] for text in texts]


def _fits(steps: list[_Step], names: list[str]) -> bool:
    # These are the numbers of names that the steps so far can have matched.
    consumed = {0}
    for step in steps:
        if step is None:
            consumed = set(range(min(consumed), len(names) + 1))
        else:
            consumed = {count + 1 for count in consumed if count < len(names) and step.fullmatch(names[count])}
        if not consumed:
            return False
    return len(names) in consumed


def _everything(tree: Tree, folder: str) -> Iterator[str]:
    entries = {posixpath.join(folder, name): entry for name, entry in sorted(tree.entries(folder).items())}
    yield from (path for path, entry in entries.items() if entry is not Entry.LINK)
    for path, entry in entries.items():
        if entry is Entry.FOLDER:
            yield from _everything(tree, path)
