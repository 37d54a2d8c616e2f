"""The platforms and Pythons that the archives serve."""

from dataclasses import dataclass

PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
OLDEST_MACOS = "11.0"


@dataclass(frozen=True)
class Platform:
    os: str  # os and arch are krew's names
    arch: str
    machine: str  # as uname reports it
    target: str  # uv's name; manylinux2014 is glibc 2.17
    abi: str  # as it stands in the file name of a compiled module

    def __str__(self) -> str:
        return f"{self.os}_{self.arch}"

    @property
    def extension_suffixes(self) -> list[str]:
        return [f".cpython-{python.replace('.', '')}-{self.abi}.so" for python in PYTHONS]


PLATFORMS = (
    Platform("linux", "amd64", "x86_64", "x86_64-manylinux2014", "x86_64-linux-gnu"),
    Platform("linux", "arm64", "aarch64", "aarch64-manylinux2014", "aarch64-linux-gnu"),
    Platform("darwin", "amd64", "x86_64", "x86_64-apple-darwin", "darwin"),
    Platform("darwin", "arm64", "arm64", "aarch64-apple-darwin", "darwin"),
)
