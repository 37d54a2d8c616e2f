"""Modules that load when they are first used, instead of when they are imported.

Our libraries import much that we seldom or never use, and together it takes a tenth of a short run.
"""

import importlib.util
import sys
from _thread import allocate_lock
from collections.abc import Callable
from types import ModuleType

_lock = allocate_lock()


def defer(name: str, *functions: str) -> None:
    """Put a stand-in where `import` looks for the module. `functions` can be imported from it without loading it."""
    if name in sys.modules or not (spec := importlib.util.find_spec(name)):
        return
    stand_in = importlib.util.module_from_spec(spec)

    def real(attribute: str) -> object:
        # `from module import name` asks every module whether it is a package.
        if attribute == "__path__":
            raise AttributeError(attribute)
        with _lock:
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
        # An ordinary import makes other threads wait until the module is whole.
        module = importlib.import_module(name)
        for child, value in list(vars(stand_in).items()):
            if isinstance(value, ModuleType):
                vars(module).setdefault(child, value)
        return getattr(module, attribute)

    vars(stand_in).update({function: _forwarding(real, function) for function in functions}, __getattr__=real)
    sys.modules[name] = stand_in
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, stand_in)


def _forwarding(real: Callable[[str], object], function: str) -> Callable[..., object]:
    return lambda *arguments, **keywords: real(function)(*arguments, **keywords)  # type: ignore[operator]
