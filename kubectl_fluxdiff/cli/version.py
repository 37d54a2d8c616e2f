"""`kubectl fluxdiff version`"""

import platform
import re
import shutil

from kubectl_fluxdiff.cli.options import GeneralOptions
from kubectl_fluxdiff.support.errors import ProgramError

_PROGRAMS = {
    "kustomize": ["version"],
    "kubectl": ["version", "--client"],
    "git": ["--version"],
    "sops": ["--version", "--disable-version-check"],
    "helm": ["version", "--short"],
    "etcd": ["--version"],
    "kube-apiserver": ["--version"],
}


def version(general: GeneralOptions) -> int:
    """Show our version, and those of the programs found."""
    from kubectl_fluxdiff import __version__
    from kubectl_fluxdiff.adapters.scratch_server import PROGRAMS, find_program
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.printers.terminal import Line
    from kubectl_fluxdiff.support.concurrency import parallel_map

    session = Session(general)

    def describe(program: str) -> Line:
        path = find_program(program) if program in PROGRAMS else shutil.which(program)
        try:
            said = session.runtime.run([path or program, *_PROGRAMS[program]]).stdout.decode(errors="replace")
        except ProgramError as error:
            return Line(f"{program}: {error.message if path else 'not found'}")
        number = re.search(r"\d+\.\d+\.\d+", said)
        return Line(f"{program}: {number[0] if number else 'unknown version'} ({path})")

    programs = session.supervise(lambda: parallel_map(describe, _PROGRAMS))
    session.console.result(
        [Line(f"kubectl-fluxdiff: {__version__}"), Line(f"python: {platform.python_version()}"), *programs]
    )
    return 0
