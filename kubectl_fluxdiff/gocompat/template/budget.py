"""How much work the templates of one ResourceSet may do."""

from kubectl_fluxdiff.gocompat.template.errors import LimitError
from kubectl_fluxdiff.support import limits

_MIB = 1024 * 1024


class Budget:
    def __init__(self) -> None:
        self._steps = 0
        self._handled = 0
        self._written = 0

    def step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > limits.TEMPLATE_STEPS:
            raise _too_many_steps()

    def handle(self, size: int) -> None:
        """Count text that a function reads or returns."""
        check_size(size)
        self._handled += size
        if self._handled > limits.TEMPLATE_HANDLED_BYTES:
            raise LimitError(
                f"functions handle more text than the limit of {limits.TEMPLATE_HANDLED_BYTES // _MIB} MiB"
            )

    def write(self, size: int) -> None:
        self._written += size
        check_size(self._written)


def check_size(size: int) -> None:
    """A function that can multiply its input calls this first, so that the text is never built."""
    if size > limits.TEMPLATE_TEXT_BYTES:
        raise LimitError(f"the text grows past the limit of {limits.TEMPLATE_TEXT_BYTES // _MIB} MiB")


def check_count(count: int) -> None:
    if count > limits.TEMPLATE_STEPS:
        raise _too_many_steps()


def too_deep(offset: int | None = None) -> LimitError:
    return LimitError(f"the template nests deeper than the limit of {limits.TEMPLATE_DEPTH} levels", offset)


def _too_many_steps() -> LimitError:
    return LimitError(f"the templates take more than the limit of {limits.TEMPLATE_STEPS:,} steps")
