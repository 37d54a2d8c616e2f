"""The commands, and handing a command line to one."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

import typer

from kubectl_fluxdiff.cli.arguments import normalised
from kubectl_fluxdiff.cli.help import GroupedHelp
from kubectl_fluxdiff.cli.options import with_option_groups
from kubectl_fluxdiff.support.errors import FluxdiffError

PROGRAM = "kubectl fluxdiff"
_COMMANDS = ("diff", "validate", "status", "trace", "compare", "build", "get", "check", "split", "version")
_HELP = """Show what Flux CD will do if this checkout is merged, say why it is stuck, and trace objects back to git.

\b
Examples:
  kubectl fluxdiff diff                      # all that comes from this checkout
  kubectl fluxdiff diff --base origin/main   # with no cluster
  kubectl fluxdiff validate                  # all that the checkout renders
  kubectl fluxdiff status                    # why is Flux stuck?
  kubectl fluxdiff trace deployment/web -n shop

\b
Exit codes:
  0  nothing to report
  1  something to report, such as a change, a fault or an unmanaged object
  2  an error

kubectl's connection flags work before or after the command.
"""


def command_line(names: Iterable[str] = _COMMANDS) -> Any:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    app = typer.Typer(help=_HELP, add_completion=False, rich_markup_mode=None, context_settings=settings)
    # Without a callback, typer would make a lone command the whole program.
    app.callback()(lambda: None)
    for name in names:
        command = getattr(import_module(f"kubectl_fluxdiff.cli.{name}"), name)
        app.command(cls=GroupedHelp)(with_option_groups(command))
    return typer.main.get_command(app)


def dispatch(arguments: list[str]) -> int:
    # Setting up a command takes as long as a small build, so the others are left out when one is named first.
    root = command_line([name for name in arguments[:1] if name in _COMMANDS] or _COMMANDS)
    if arguments[:1] == ["__complete"]:
        return int(import_module("kubectl_fluxdiff.cli.completion").complete(root, arguments[1:]))
    try:
        return int(root.main(normalised(arguments, root), PROGRAM, standalone_mode=False) or 0)
    except typer.TyperException as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        command = getattr(getattr(error, "ctx", None), "command_path", PROGRAM)
        raise FluxdiffError(f"{message}\nSee '{command} --help' for usage.") from None
    except SystemExit:
        return 0  # Typer exits this way when whatever reads its help has closed the pipe.
