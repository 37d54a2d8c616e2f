"""`kubectl fluxdiff check`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kubectl_fluxdiff.cli.options import Decrypt, GeneralOptions, flag
from kubectl_fluxdiff.model.report import CheckReport
from kubectl_fluxdiff.support.errors import FluxdiffError


def check(
    general: GeneralOptions,
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", show_default=False)] = None,
    output: Annotated[Literal["text", "json", "yaml"], flag("-o --output", "The output format.")] = "text",
    decrypt: Decrypt = False,
) -> int:
    """Test every SOPS file of the checkout, or those at PATH. Needs no cluster.

    \b
    Examples:
      kubectl fluxdiff check
      kubectl fluxdiff check apps/ --decrypt    # also prove that each file decrypts

    \b
    Exit codes:
      0  all sound
      1  a file is broken
      2  an error
    """
    from kubectl_fluxdiff.adapters.sops import Sops
    from kubectl_fluxdiff.cli.session import Session
    from kubectl_fluxdiff.engine.settings import settings_of
    from kubectl_fluxdiff.printers.problems import check_lines
    from kubectl_fluxdiff.printers.structured import check_document, serialise
    from kubectl_fluxdiff.sops.decryptor import Decryptor
    from kubectl_fluxdiff.sops.history import FileHistory
    from kubectl_fluxdiff.sources.ignore_rules import is_hidden, parse_rules
    from kubectl_fluxdiff.sources.trees import Entry
    from kubectl_fluxdiff.support.paths import clamp

    session = Session(general)

    def work() -> CheckReport:
        from kubectl_fluxdiff.sops.preflight import check_files, files_in

        checkout = session.checkout
        wanted: dict[Path, list[str]] = {}
        for path in map(Path, paths or [str(checkout.root)]):
            is_folder = checkout.kind(checkout.resolved(path)) is Entry.FOLDER
            place = checkout.resolved(path) if is_folder else checkout.resolved(path.parent) / path.name
            if not checkout.kind(place):
                raise FluxdiffError("there is no such file or folder", file=str(path))
            root = checkout.root_of(place if is_folder else place.parent)
            wanted.setdefault(root, []).append(clamp(place.relative_to(root).as_posix()))
        decryptor = Decryptor(Sops(session.runtime)) if decrypt else None
        history = FileHistory(lambda: checkout)
        trees = {checkout.files(root): places for root, places in wanted.items()}
        plain = parse_rules(settings_of(checkout).plain_secrets, "in plainSecrets")

        def may_be_plain(file: str) -> bool:
            return is_hidden(plain, file, False)

        reports = [
            check_files(tree, files_in(tree, places), decryptor, history, may_be_plain)
            for tree, places in trees.items()
        ]
        return CheckReport(
            sum(report.files for report in reports), tuple(p for report in reports for p in report.problems)
        )

    report = session.supervise(work)
    session.console.result(check_lines(report) if output == "text" else serialise(check_document(report), output))
    return 1 if any(problem.is_error for problem in report.problems) else 0
