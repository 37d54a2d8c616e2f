"""The `check` command's work: every SOPS file of a checkout, and every Secret that should be one."""

from collections.abc import Callable, Iterator, Sequence

from kubectl_fluxdiff.model.objects import SECRET_FIELDS
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import CheckReport
from kubectl_fluxdiff.sops.checks import MERGE_MARKER, check_file
from kubectl_fluxdiff.sops.creation_rules import CONFIG_NAME, CreationRule, CreationRules, names_key
from kubectl_fluxdiff.sops.decryptor import Decryptor
from kubectl_fluxdiff.sops.files import Format, SopsDocument, likely_format, mentions_encryption, read_documents
from kubectl_fluxdiff.sops.history import NOT_ENCRYPTED, FileHistory
from kubectl_fluxdiff.sops.metadata import demands_ciphertext, recipients
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.sources.git.trees import WorkingTree
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import dig, dotted, leaves, list_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.support.paths import clamp, is_within

_TEMPLATE_SUFFIXES = (
    ".j2",
    ".jinja",
    ".jinja2",
    ".tpl",
    ".tmpl",
    ".gotmpl",
    ".tftpl",
    ".template",
    ".erb",
    ".example",
    ".sample",
    ".dist",
)


def check_files(
    tree: Tree,
    paths: Sequence[str],
    decryptor: Decryptor | None,
    history: FileHistory,
    may_be_plain: Callable[[str], bool],
) -> CheckReport:
    rules = CreationRules(tree)

    def check(path: str) -> list[Problem] | None:
        try:
            file = tree.origin(path)
            is_exempt = may_be_plain(file) or path.lower().endswith(_TEMPLATE_SUFFIXES)
            problems = _check(tree, path, rules, decryptor, is_exempt)
            if any(problem.is_error for problem in problems or ()):
                return problems
            if problems is not None:
                return problems if decryptor else [*problems, *history.moved_ciphertext(file, tree.read(path))]
            is_exposed = not is_exempt and history.exposed_values(file, tree.read(path)) and rules.rule_for(path)
            return [Problem.error(NOT_ENCRYPTED, file)] if is_exposed else None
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
    if rule and not may_be_plain:
        problems += [
            problem for document in documents if document.metadata for problem in _left_plain(document, rule, file)
        ]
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
            actual, wanted = sorted(recipients(document.metadata)), sorted(rule.recipients)
            differences = [f"lacks {key}" for key in wanted if not any(names_key(key, own) for own in actual)]
            differences += [f"also has {own}" for own in actual if not any(names_key(key, own) for key in wanted)]
            if differences:
                message = f"its recipients differ from the rule in {rule.file}: it {', '.join(differences)}"
                yield Problem.warning(f"{message}; run `sops updatekeys`", file)


def _left_plain(document: SopsDocument, rule: CreationRule, file: str) -> Iterator[Problem]:
    """A file keeps the rule that it was first encrypted with, whatever `.sops.yaml` has said since.

    A rule that picks no fields is often narrowed on the command line, so it counts only for a Secret's values.
    """
    picks_fields = any(name.startswith("encrypted") for name in rule.selection)
    is_secret = text_at(document.tree, "kind") == "Secret"
    for path, value in leaves(document.tree) if document.is_encrypted else ():
        is_judged = picks_fields or (is_secret and path[0] in SECRET_FIELDS)
        if is_judged and _is_plain(value) and demands_ciphertext(rule.selection, path):
            message = (
                f"{dotted(path)} is plain text, although the rule in {rule.file} covers it: the file keeps an older "
                "rule; run `sops decrypt -i` and `sops encrypt -i`"
            )
            yield Problem.error(message, file, document.line_of(*path))


def _is_plain(value: object) -> bool:
    """A value made from variables is a template: the secret is in the variable."""
    return bool(value) and not looks_encrypted(value) and "${" not in str(value)


def _holds_plain_secret(manifest: object) -> bool:
    if (text_at(manifest, "apiVersion"), text_at(manifest, "kind")) != ("v1", "Secret"):
        return any(map(_holds_plain_secret, list_at(manifest, "items")))
    return any(_is_plain(value) for field in SECRET_FIELDS for _, value in leaves(dig(manifest, field)))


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
