"""The `check` command's work: every SOPS file of a checkout, and every Secret that should be one."""

from collections.abc import Callable, Iterator, Sequence

from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.documents import dig, leaves, list_at, text_at
from kubectl_fluxdiff.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.paths import clamp, is_within
from kubectl_fluxdiff.report import CheckReport
from kubectl_fluxdiff.sops.checks import MERGE_MARKER, check_file
from kubectl_fluxdiff.sops.creation_rules import CONFIG_NAME, CreationRule, CreationRules, comparable
from kubectl_fluxdiff.sops.decryptor import Decryptor
from kubectl_fluxdiff.sops.files import Format, SopsDocument, likely_format, mentions_encryption, read_documents
from kubectl_fluxdiff.sops.metadata import recipients
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.sources.git_trees import WorkingTree
from kubectl_fluxdiff.sources.trees import Entry, Tree


def check_files(
    tree: Tree,
    paths: Sequence[str],
    decryptor: Decryptor | None,
    may_be_plain: Callable[[str], bool] = lambda file: False,
) -> CheckReport:
    rules = CreationRules(tree)

    def check(path: str) -> list[Problem] | None:
        try:
            return _check(tree, path, rules, decryptor, may_be_plain(tree.origin(path)))
        except ProgramError:
            raise
        except FluxdiffError as error:
            # An unreadable file is ours to report only if its name says that it may be a SOPS file.
            return [Problem.of(error)] if likely_format(path) is not Format.BINARY else None

    candidates = [path for path in paths if not path.endswith(f"/{CONFIG_NAME}") and path != CONFIG_NAME]
    results = parallel_map(check, candidates) if decryptor else [check(path) for path in candidates]
    checked = [problems for problems in results if problems is not None]
    return CheckReport(len(checked), tuple(dict.fromkeys(problem for problems in checked for problem in problems)))


def _check(
    tree: Tree, path: str, rules: CreationRules, decryptor: Decryptor | None, may_be_plain: bool
) -> list[Problem] | None:
    """Return the file's problems, or None if it has nothing to do with SOPS."""
    content, format, file = tree.read(path), likely_format(path), tree.origin(path)
    if format is Format.BINARY and not content.lstrip().startswith(b"{"):
        return None
    encrypted = mentions_encryption(content)
    if not encrypted and b"Secret" not in content:
        return None
    if encrypted and (problems := check_file(content, format, file)):
        return problems
    rule = rules.rule_for(path)
    if not encrypted and rule is None:
        return None
    try:
        documents = read_documents(content, format)
    except FluxdiffError:
        # A file that does not parse may be a Helm template. Only a merge conflict is reported, since it may hide a
        # plain Secret.
        return check_file(content, format, file) if MERGE_MARKER.search(content) else None
    judged = [document for document in documents if document.metadata or not may_be_plain]
    problems = list(_against_rule(judged, rule, file)) if rule else []
    documents = [document for document in documents if document.is_encrypted]
    if not documents:
        return problems or None
    if any(document.metadata and not document.metadata.get("version") for document in documents):
        return [*problems, Problem.error("the sops block has no version, which the sops program needs", file)]
    if decryptor:
        if format is Format.YAML:
            opened = decryptor.open_manifests(content, format, file)
        else:
            opened = [decryptor.open_file(content, format, file)]
        problems += [result.problem for result in opened if result.problem]
    return problems


def _against_rule(documents: list[SopsDocument], rule: CreationRule, file: str) -> Iterator[Problem]:
    for document in documents:
        if _holds_plain_secret(document.tree) and not document.metadata:
            message = f"this Secret is not encrypted, although a rule in {rule.file} covers it; run `sops encrypt -i`"
            yield Problem.error(message, file, document.line)
        if document.metadata and document.is_encrypted and rule.recipients:
            actual = {comparable(key): key for key in recipients(document.metadata)}
            wanted = {comparable(key): key for key in rule.recipients}
            differences = [f"lacks {wanted[key]}" for key in sorted(wanted.keys() - actual.keys())]
            differences += [f"also has {actual[key]}" for key in sorted(actual.keys() - wanted.keys())]
            if differences:
                message = f"its recipients differ from the rule in {rule.file}: it {', '.join(differences)}"
                yield Problem.warning(f"{message}; run `sops updatekeys`", file)


def _holds_plain_secret(manifest: object) -> bool:
    """A value made from variables is a template: the secret is in the variable."""
    if (text_at(manifest, "apiVersion"), text_at(manifest, "kind")) != ("v1", "Secret"):
        return any(map(_holds_plain_secret, list_at(manifest, "items")))
    values = [value for field in ("data", "stringData") for _, value in leaves(dig(manifest, field))]
    return any(value and not looks_encrypted(value) and "${" not in str(value) for value in values)


def files_in(tree: Tree, places: list[str]) -> list[str]:
    """What git ignores is never merged, and is often a decrypted copy; it is checked only when it is named."""
    folders = [place for place in places if tree.kind(place) is Entry.FOLDER]
    found = [place for place in places if place not in folders]
    if folders and isinstance(tree, WorkingTree):
        for path in tree.git.files():
            if any(is_within(path, folder) for folder in folders):
                found += tree.walk(clamp(path)) if tree.kind(clamp(path)) is Entry.FOLDER else [path]
    else:
        found += [path for folder in folders for path in tree.walk(folder)]
    return sorted({path for path in found if tree.kind(path) is Entry.FILE})
