"""The state that git keeps beside a checkout: its git folder, and the variables that it gives to a hook."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.errors import FluxdiffError

_PATH_VARIABLES = ("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE")
_OTHER_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_CONFIG_PARAMETERS",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_REPLACE_REF_BASE",
)
_SERIES = {"rebase-merge": "rebase", "rebase-apply": "rebase or `git am`", "sequencer": "cherry-pick or revert"}
# A filter needs none of these, and they can be large.
_NOT_COPIED = {"objects", "lfs", "annex", "modules", "worktrees", "logs", "hooks", "rr-cache", "commondir"}


def checkout_root(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


class GitFolder:
    """The `.git` of the checkout at `root`. That of a linked worktree or a submodule lies elsewhere."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.path = (root / (_text(root / ".git").removeprefix("gitdir: ") or ".git")).resolve()

    @property
    def common(self) -> Path:
        """What the worktrees of a repository share."""
        return self.path / _text(self.path / "commondir")

    def is_partial(self) -> bool:
        return any((self.common / "objects" / "pack").glob("*.promisor"))

    def hook_variables(self) -> dict[str, str]:
        """Those of git's local variables that are about this repository, such as the index of a pending commit.

        GIT_DIR is not among them, because with it git would take a subfolder for the root.
        """
        here = checkout_root(Path.cwd()) or Path.cwd()
        paths = {name: here / value for name in _PATH_VARIABLES if (value := os.environ.get(name))}
        if named := os.environ.get("GIT_DIR"):
            owner = here / named
        elif (index := paths.get("GIT_INDEX_FILE")) and (index.parent / "HEAD").exists():
            owner = index.parent
        else:
            owner = GitFolder(here).path
        if owner.resolve() != self.path:
            return {}
        others = {name: os.environ[name] for name in _OTHER_VARIABLES if name in os.environ}
        return {name: str(path) for name, path in paths.items()} | others

    def merge_heads(self) -> list[str]:
        """The commits that an unfinished merge brings in."""
        # The hook pre-merge-commit runs before MERGE_HEAD is written, and has only these variables to tell.
        named = [name.removeprefix("GITHEAD_") for name in os.environ if name.startswith("GITHEAD_")]
        is_in_hook = named and "GIT_INDEX_FILE" in self.hook_variables()
        return _text(self.path / "MERGE_HEAD").split() or (named if is_in_hook else [])

    def unfinished_series(self) -> str | None:
        """The name of the command that has stopped partway through a series of commits."""
        return next((name for folder, name in _SERIES.items() if (self.path / folder).is_dir()), None)

    def head_moved_at(self) -> float | None:
        """When the reflog of HEAD was last written. Its entries give only whole seconds."""
        with contextlib.suppress(OSError):
            return (self.path / "logs" / "HEAD").stat().st_mtime
        return None

    @contextlib.contextmanager
    def stand_in(self, runtime: Runtime) -> Iterator[Path]:
        """Yield a checkout that links to this one's files, and has a copy of its `.git` that may be written to."""
        common = self.common

        def left_out(folder: str, names: list[str]) -> list[str]:
            is_top = Path(folder) in (common, self.path)
            special = (name for name in names if not (Path(folder, name).is_file() or Path(folder, name).is_dir()))
            return [*special, *(_NOT_COPIED if is_top else ())]

        with runtime.folder({".git/objects/info/alternates": os.fsencode(common / "objects")}) as copy:
            try:
                for folder in dict.fromkeys((common, self.path)):
                    shutil.copytree(folder, copy / ".git", ignore=left_out, dirs_exist_ok=True)
                for item in self.root.iterdir():
                    # Git does not read a .gitattributes that is a link.
                    if item.name == ".gitattributes":
                        shutil.copy(item, copy, follow_symlinks=False)
                    elif item.name != ".git":
                        (copy / item.name).symlink_to(item)
            except OSError as error:
                raise FluxdiffError(f"cannot make a private copy of .git ({error})") from None
            yield copy


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(file.read_bytes()).strip()
    return ""
