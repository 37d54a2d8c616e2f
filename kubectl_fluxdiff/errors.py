"""The one family of errors that reach the user."""


class FluxdiffError(Exception):
    """Something the user can act on. `file` is relative to the checkout's root."""

    def __init__(self, message: str, *, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if self.file else self.message


class ProgramError(FluxdiffError):
    """Another program is missing, was killed or ran out of time."""


class ClusterError(FluxdiffError):
    """The cluster cannot be used at all: no kubeconfig, no credentials or no connection."""


class ApiError(FluxdiffError):
    """The API server refused one request. `reason` is that of its Status, such as `NotFound`."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
