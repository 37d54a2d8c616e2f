"""Finding a secret in what a run prints, and in what it writes."""

import base64
import shlex
import shutil

_PIECE = 8
_PROGRAMS = ("kustomize", "helm", "sops")


def traces(*texts):
    """Any piece of a text gives it away: as it is, in upper case, or anywhere inside base64."""
    spellings = {spelling for text in texts for spelling in (text, text.upper(), *_inside_base64(text))}
    return {text[start : start + _PIECE] for text in spellings for start in range(max(1, len(text) - _PIECE + 1))}


def _inside_base64(text):
    """How a text is encoded depends on its offset. The letters at each end also depend on its neighbours."""
    for offset, first in enumerate((0, 2, 3)):
        size = offset + len(text)
        letters = base64.b64encode(b"\0" * offset + text.encode()).decode()[first : size * 8 // 6]
        if len(letters) >= 6:
            yield letters


def lines_with(pieces, text):
    found = [piece for piece in pieces if piece in text]
    return [line for line in text.splitlines() if any(piece in line for piece in found)] if found else []


class DiskWatch:
    """Reads the temporary folder and the home folder, which holds the cache, while the product runs.

    The product writes a temporary file only for a program to read. So looking whenever one starts or ends misses
    none, however briefly it exists. The program's arguments count too, since any user of the machine can see them.
    """

    def __init__(self, repo):
        self._repo = repo
        self._seen = repo.folder / "seen"
        self._seen.mkdir()
        folders, log = shlex.join([str(repo.tmp), str(repo.home)]), f"{shlex.quote(str(self._seen))}/$$"
        self.look = f"find {folders} -type f -exec grep -aH '' {{}} + >> {log} 2> /dev/null"
        for program in _PROGRAMS:
            script = [f'echo "{program} $*" >> {log}', self.look, '"$REAL" "$@"', "code=$?", self.look, "exit $code"]
            repo.wrap(program, "\n".join(script))

    def take(self):
        """Each line of each file seen since the last call, or there now, after the file's path."""
        self._repo.call("sh", "-c", f"{self.look}; true")
        lines = {line for log in self._seen.iterdir() for line in log.read_text(errors="replace").splitlines()}
        shutil.rmtree(self._seen)
        self._seen.mkdir()
        return "\n".join(sorted(lines))
