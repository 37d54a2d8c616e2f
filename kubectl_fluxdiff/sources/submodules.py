"""A submodule that is checked out at another commit than its superproject records.

Either the user has moved it, and means to commit that, or `git switch`, `pull` or `merge` has changed the record and
left the submodule behind. `git status` shows both alike, but the reflogs tell which happened last.
"""

import math

from kubectl_fluxdiff.adapters.git import Git


def is_left_behind(superproject: Git, path: str, recorded: str, submodule: Git) -> bool:
    """`recorded` is the commit that the superproject's index has at `path`."""
    checked_out = submodule.commit("HEAD")
    if checked_out in (None, recorded):
        return False
    moves = superproject.moves_of_head() or [("HEAD", math.inf)]
    records = superproject.gitlinks(path, [commit for commit, _ in moves])
    if records[0] != recorded:
        # The record is staged, as by an unfinished merge, so no reflog says when it changed.
        return checked_out == records[0]
    is_older = submodule.offline().commit(recorded) and submodule.fork_point(recorded) == checked_out
    if not (checked_out in records or is_older):
        return False
    first_other = next((index for index, record in enumerate(records) if record != recorded), len(records))
    _, recorded_at = moves[first_other - 1]
    return all(moved_at <= recorded_at for _, moved_at in submodule.moves_of_head()[:1])
