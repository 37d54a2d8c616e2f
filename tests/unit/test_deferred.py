"""A deferred module or pattern loads at its first use, and is then the real one."""

import importlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_fluxdiff.deferred import defer
from kubectl_fluxdiff.regexes import compile_lazily_in

PACKAGE = """
import time
from pathlib import Path

with open(Path(__file__).with_name("loads"), "a") as log:
    log.write("x")
time.sleep(0.05)
LIMIT = 3

def double(number):
    return 2 * number
"""


@pytest.fixture
def loads(tmp_path, monkeypatch):
    """Defer a package, and return a function that counts how often its code has run."""
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow/__init__.py").write_text(PACKAGE)
    (tmp_path / "slow/part.py").write_text("NAME = 'part'")
    (tmp_path / "slow/loads").touch()
    monkeypatch.syspath_prepend(tmp_path)
    defer("slow", "double")
    yield lambda: len((tmp_path / "slow/loads").read_text())
    for name in ("slow", "slow.part"):
        sys.modules.pop(name, None)


def test_a_named_function_loads_it_when_called(loads):
    from slow import double

    assert loads() == 0
    assert (double(2), double(number=3), loads()) == (4, 6, 1)


def test_a_submodule_is_imported_without_it_and_is_still_there_afterwards(loads):
    import slow.part

    assert (slow.part.NAME, loads()) == ("part", 0)
    assert (slow.LIMIT, importlib.import_module("slow").part.NAME) == (3, "part")


def test_threads_wait_for_one_load(loads):
    import slow

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: slow.LIMIT, range(8))) == {3}
    assert loads() == 1


def test_a_name_that_it_lacks_is_still_an_error(loads):
    with pytest.raises(ImportError):
        from slow import absent  # noqa: F401


def test_a_module_that_is_not_installed_still_cannot_be_imported():
    defer("not_installed")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("not_installed")


def test_only_the_named_modules_compile_their_patterns_late(monkeypatch):
    monkeypatch.setattr(re, "compile", re.compile)
    compile_lazily_in(["library"])

    def compiled_in(module, pattern):
        return eval("re.compile(pattern, flags=re.I)", {"__name__": module, "re": re, "pattern": pattern})

    assert compiled_in("library", "a+").match("AAb")[0] == "AA"
    assert isinstance(compiled_in("other", "a+"), re.Pattern)
    broken = compiled_in("library", "(")
    with pytest.raises(re.error):
        broken.match("")
