"""A tree that is still being fetched."""

from collections.abc import Callable, Iterator, Mapping

from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.sources.trees import Entry, Tree


class PendingTree(Tree):
    """Lets fetches run side by side. Reading it waits for the files, and raises the error if the fetch failed."""

    def __init__(self, make: Callable[[], Tree]) -> None:
        self._make = make
        self._made: Once[Tree] = Once()

    def wait(self) -> Tree:
        return self._made.get(None, self._make)

    def entries(self, folder: str) -> Mapping[str, Entry]:
        return self.wait().entries(folder)

    def kind(self, path: str) -> Entry | None:
        return self.wait().kind(path)

    def read(self, path: str) -> bytes:
        return self.wait().read(path)

    def origin(self, path: str) -> str:
        return self.wait().origin(path)

    def find(self, name: str) -> list[str]:
        return self.wait().find(name)

    def why_absent(self, path: str) -> str | None:
        return self.wait().why_absent(path)

    def gaps(self) -> Mapping[str, str]:
        return self.wait().gaps()

    def uncommitted(self, folder: str) -> Iterator[str]:
        return self.wait().uncommitted(folder)
