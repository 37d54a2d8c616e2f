import pytest

from kubectl_fluxdiff.adapters.runtime import Runtime
from tests.support.sources import use_environment_of


@pytest.fixture
def runtime(repo, monkeypatch):
    """For code under test that runs in this process, with the checkout's own home."""
    use_environment_of(repo, monkeypatch)
    runtime = Runtime(120)
    yield runtime
    runtime.close()
