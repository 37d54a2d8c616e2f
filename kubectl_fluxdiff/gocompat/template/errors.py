"""Why a template gives no output. No message quotes a value, since any value may be secret."""

from kubectl_fluxdiff.support.errors import FluxdiffError


class TemplateError(FluxdiffError):
    """`offset` is the place in the template's text. `name` is the function, key or variable that is at fault."""

    def __init__(self, reason: str, offset: int | None = None, *, name: str = "") -> None:
        super().__init__(reason.replace("{name}", name))
        self.offset = offset
        self._reason = reason

    def naming(self, name: str) -> str:
        """The message with another name in it, for when the template's own text is secret."""
        return self._reason.replace("{name}", name)


class LimitError(TemplateError):
    pass


class Undecidable(Exception):
    """An unknown value decides so much that nothing can be said of the output."""


class Refusal(Exception):
    """A function cannot work with its arguments. The message completes a sentence that starts with its name."""
