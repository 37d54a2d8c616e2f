"""Keeps the Python names of the first release working. The product itself uses nothing in this package.

`names` says where each name is now. The other modules put the released classes and functions on top of today's engine,
and are loaded only when someone asks for one of their names.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from kubectl_fluxdiff.released.names import METHODS, MOVED

# This module is loaded at every start, so it spares the import of typing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.abc import Loader

_PREFIX = "kubectl_fluxdiff."


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """Answers only for the modules in `MOVED`, whether they still have a file or not."""

    def find_spec(self, name: str, path: "Sequence[str] | None", target: object = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX) or name.removeprefix(_PREFIX) not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Runs the module's file, if it has one, and then lets the module answer for the names that have left it."""

    def __init__(self, file_loader: "Loader | None") -> None:
        self._file_loader = file_loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        key = module.__name__.removeprefix(_PREFIX)
        homes = {name: home for home, names in MOVED[key].items() for name in names.split()}

        def moved(name: str) -> object:
            if name not in homes:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return getattr(import_module(_PREFIX + homes[name]), name)

        if self._file_loader and module.__spec__:
            # Tracebacks and `inspect` ask the loader for the source.
            module.__loader__ = module.__spec__.loader = self._file_loader
            self._file_loader.exec_module(module)
        else:
            vars(module).update(__all__=list(homes), __dir__=lambda: list(homes))
        vars(module)["__getattr__"] = moved
        for owner, method, home in METHODS.get(key, ()):
            setattr(getattr(module, owner), method, _forwarding(home, method))


def _forwarding(home: str, name: str) -> object:
    def method(*arguments: object, **keywords: object) -> object:
        return getattr(import_module(_PREFIX + home), name)(*arguments, **keywords)

    return method
