"""Find a given version of CPython: the machine's own if it has one, else conda-forge's."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from scripts import tools

DESCRIBE = "import sys; print(sys.implementation.cache_tag + sys.abiflags); print(sys.executable)"


@cache
def find_python(version):
    """The interpreter itself, never a version manager's shim."""
    name = f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for candidate in filter(None, [shutil.which(name), *pyenv.glob(f"versions/*/bin/{name}")]):
        answer = subprocess.run([candidate, "-c", DESCRIBE], capture_output=True, text=True).stdout.splitlines()
        if answer and answer[0] == f"cpython-{version.replace('.', '')}":
            return Path(answer[1]).resolve()
    # The build string rules out the free-threaded interpreter.
    spec = f"python {version}.*" + (f" *_cp{version.replace('.', '')}" if version >= "3.13" else "")
    return (tools.conda_programs({spec: [name]}) / name).resolve()
