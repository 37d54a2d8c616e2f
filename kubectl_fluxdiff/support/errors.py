"""The one family of errors that reach the user."""

import re

# Server-side apply answers 500 for these faults of the manifest or the live object, which no retry mends.
_BAD_OBJECT = re.compile(
    r"failed to (create typed (patch|live) object|create manager for existing fields|convert (new|live) object"
    r"|prune fields|merge config)|field not declared in schema|duplicate entries for key|^(errors:\n +)?\.\w\S*: "
)


class FluxdiffError(Exception):
    """Something the user can act on. `file` is relative to the checkout's root."""

    def __init__(self, message: str, *, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line

    @property
    def is_ours(self) -> bool:
        """Whether only this run fails. Such an error says nothing of what Flux will do."""
        return False

    def reworded(self, message: str) -> "FluxdiffError":
        """The same failure, in the words of a caller that knows more."""
        return (UnavailableError if self.is_ours else FluxdiffError)(message, file=self.file, line=self.line)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if self.file else self.message


class UnavailableError(FluxdiffError):
    """This run cannot get something that Flux may well have, such as a download."""

    @property
    def is_ours(self) -> bool:
        return True


class ProgramError(UnavailableError):
    """Another program is missing, was killed or ran out of time."""


def failed_download(message: str, status: int) -> FluxdiffError:
    """Only a server that says it has no such thing tells us what Flux will find."""
    return FluxdiffError(message) if status == 404 else UnavailableError(message)


class ClusterError(FluxdiffError):
    """The cluster cannot be used at all: no kubeconfig, no credentials or no connection."""


class ApiError(FluxdiffError):
    """The API server refused one request. `reason` is that of its Status, such as `NotFound`."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason

    @property
    def is_passing(self) -> bool:
        """Whether the server is busy or in trouble, and so has not judged the request."""
        return self.status in (429, 502, 503, 504) or (self.status == 500 and not _BAD_OBJECT.search(self.message))

    @property
    def is_ours(self) -> bool:
        return self.is_passing or self.status == 403
