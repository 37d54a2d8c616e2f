"""From kustomize's output to the objects that the controller applies: decrypt, substitute, label."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from kubectl_fluxdiff.adapters.sops import DamagedError, NoKeyError
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.gocompat.envsubst import SubstitutionError
from kubectl_fluxdiff.kinds.kustomization.decryption.inputs import OpenedInputs
from kubectl_fluxdiff.kinds.kustomization.decryption.objects import (
    decrypt,
    left_encrypted,
    seal,
    stays_encrypted,
    undecrypted_inputs,
    verify,
)
from kubectl_fluxdiff.kinds.kustomization.decryption.stubs import stubbed_file
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization, not_in_crd
from kubectl_fluxdiff.kinds.kustomization.substitute import Substitution, Variables
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.model import rendering
from kubectl_fluxdiff.model.objects import HASH_SUFFIX, SECRET_FIELDS, ObjectId, owner_labels
from kubectl_fluxdiff.model.problems import Problem, UnknownVariables, UnsetVariable
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.model.stages import Stage
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.twins import Hider, copy_hider, hidden_values, hide_all_but_identity, shown_id
from kubectl_fluxdiff.sops.decryptor import Decryptor
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.support.documents import (
    Json,
    dig,
    dotted,
    keys_of,
    leaves,
    mapping_at,
    merge_maps,
    text_at,
    without,
)
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.unknown import as_written


def inherited_secrets(kustomization: Kustomization | None) -> set[str]:
    """Return the secret values that a parent put in the spec, apart from variables. They may reach any field."""
    if kustomization is None or kustomization.masked is None:
        return set()
    real, twin = (
        merge_maps(m, {"spec": {"postBuild": {"substitute": None}}})
        for m in (kustomization.manifest, kustomization.masked)
    )
    return set(hidden_values(real, twin, whole=False))


class PostBuild:
    def __init__(
        self,
        plan: Plan,
        kustomization: Kustomization | None,
        inputs: OpenedInputs,
        decrypts: bool,
        decryptor: Decryptor | None,
        variables: Variables,
        strict: bool,
    ) -> None:
        self._plan = plan
        self._kustomization = kustomization
        self._inputs = inputs
        self._decrypts = decrypts
        self._decryptor = decryptor
        self._strict = strict
        strategy = text_at(kustomization.spec, "postBuild", "substituteStrategy") if kustomization else ""
        self._substitution = Substitution(variables) if variables or strategy == "Always" else None
        self._problems = list(plan.warnings)
        if kustomization and not decrypts:
            self._problems += undecrypted_inputs(plan)
        self._gap = plan.gap
        self._failed = False

    def run(self, texts: list[str], load: Callable[[str], Json] = yamlio.load) -> Rendering:
        """Turn kustomize's output into a rendering. What `load` returns is never edited, so `load` may cache it."""
        decrypted = [self._decrypt(RenderedObject(load(text)), text) for text in texts]
        copied = self._values_in_any_field([rendered for rendered, _ in decrypted])
        hide_copies = copy_hider(copied)
        objects = [done for rendered, text in decrypted for done in self._finish(rendered, text, hide_copies)]
        self._problems += self._variable_problems()
        by_id: dict[ObjectId, list[RenderedObject]] = {}
        for rendered in objects:
            by_id.setdefault(rendered.id, []).append(rendered)
        for first, *others in by_id.values():
            if others:
                self._fail(Problem.error(f"{shown_id(first)} is defined twice after substitution"))
        if self._failed:
            return Rendering.failure(*self._problems)
        secrets = copied | (self._substitution.secret_results if self._substitution else set())
        return Rendering(
            tuple(objects),
            tuple(self._problems),
            gap=self._gap,
            secret_inputs=frozenset(secrets),
            unread_files=self._plan.gap,
        )

    def _decrypt(self, rendered: RenderedObject, text: str) -> tuple[RenderedObject, str | None]:
        """Return the decrypted object with kustomize's text for it. The text is None if the object has changed."""
        if not self._decrypts:
            return rendered, text
        file = stubbed_file(rendered.content) if self._inputs.problems else None
        if file is None:
            try:
                verify(rendered.content, self._inputs.patched)
                self._warn_of_ciphertext(rendered)
                opened = decrypt(rendered, self._inputs, self._decryptor) if self._decryptor else rendered
                return opened, text if opened is rendered else None
            except (DamagedError, NoKeyError) as error:
                problem = replace(self._about(rendered, error.message), is_ours=error.is_ours)
                self._inputs.problems.append(problem)
                file = problem.file or "its file"
                if isinstance(error, NoKeyError):
                    self._inputs.keyless_files.add(problem.file or problem.message)
        hashed = is_secret(rendered.content) and HASH_SUFFIX.search(rendered.id.name) is not None
        identity = {key: rendered.content.get(key) for key in ("apiVersion", "kind", "metadata")}
        return RenderedObject(identity, skip_reason=f"{file} could not be decrypted", provisional_name=hashed), None

    def _warn_of_ciphertext(self, rendered: RenderedObject) -> None:
        paths = [
            path
            for path in stays_encrypted(rendered.content)
            if (keys_of(path), dig(rendered.content, *path)) not in self._inputs.patched
        ]
        if paths:
            message = (
                f"Flux will apply the ciphertext of {', '.join(map(dotted, paths))} as it is, since the file's rule "
                "does not cover that after the build, which also discards comments; use a rule such as encrypted_regex"
            )
            self._warn(rendered, message)

    def _values_in_any_field(self, objects: list[RenderedObject]) -> set[str]:
        """Return the secret values that the build may have copied into any field of any object."""
        values = inherited_secrets(self._kustomization)
        if self._plan.copies_values:
            values |= self._inputs.plaintexts
            if self._plan.runs_plugins:
                for rendered in objects:
                    if is_secret(rendered.content):
                        values.update(secret_values(rendered.content).values())
        return values

    def _finish(self, rendered: RenderedObject, text: str | None, hide_copies: Hider) -> list[RenderedObject]:
        original = rendered = self._hide_known(rendered, hide_copies)
        try:
            if self._substitution:
                rendered = self._substitution.apply(rendered, text)
            if not self._decrypts:
                rendered = self._leave_encrypted(rendered)
            elif not self._decryptor and not rendered.skip_reason:
                rendered = seal(rendered, self._inputs, substituted=self._substitution is not None)
            return [self._label(item) for item in unpack(rendered)] if self._kustomization else [rendered]
        except FluxdiffError as error:
            problem = self._about(original, error.message)
            if isinstance(error, SubstitutionError) and error.source:
                file, line = self._plan.locate(error.source)
                problem = replace(problem, file=file, line=line) if file and problem.file in (None, file) else problem
            if any(map(looks_encrypted, original.id)):
                self._problems.append(problem)
                self._gap = "an object whose name is encrypted may be this one"
            else:
                self._fail(problem)
            return []

    def _hide_known(self, rendered: RenderedObject, hide_copies: Hider) -> RenderedObject:
        start = rendered.masked or rendered.content
        twin = hide_copies(self._inputs.exposed.hide_in(start))
        # A plugin may have decrypted the Secret, so every value in it is hidden.
        if self._plan.runs_plugins and is_secret(twin):
            twin = twin | {
                field: dict.fromkeys(twin[field], HIDDEN) for field in SECRET_FIELDS if mapping_at(twin, field)
            }
        return rendered if twin == start else replace(rendered, masked=twin)

    def _leave_encrypted(self, rendered: RenderedObject) -> RenderedObject:
        rendered, warning = left_encrypted(rendered)
        if warning and self._kustomization:
            self._warn(rendered, warning)
        return rendered

    @cached_property
    def _common_metadata(self) -> tuple[Json, Json | None]:
        """The labels and annotations for every object, and their twin if any of them is secret."""
        assert self._kustomization is not None
        additions = _metadata_of(self._kustomization)
        twin = self._kustomization.masked and _metadata_of(Kustomization(self._kustomization.masked))
        return additions, twin if twin != additions else None

    def _label(self, rendered: RenderedObject) -> RenderedObject:
        additions, twin = self._common_metadata
        for field in rendering.mistyped_fields(rendered.content, additions):
            self._warn(rendered, f"one of its {field} is not text, so Flux discards them all; quote the value")
        self._problems += not_in_crd(rendered.masked or rendered.content)
        assert self._kustomization is not None
        if (
            rendered.stage == Stage.RESOURCES
            and rendered.id.type in self._kustomization.controller.flags.custom_stage_kinds
        ):
            rendered = replace(rendered, own_stage=Stage.CUSTOM)
        return rendering.with_metadata(rendered, additions, twin)

    def _variable_problems(self) -> Iterator[Problem]:
        if self._substitution is None:
            return
        users = self._substitution.users
        for name in sorted(self._substitution.unset):
            unset = UnsetVariable.named(name, *self._plan.locate(f"${{{name}"))
            unset = replace(unset, is_bare=name in self._substitution.unset_and_bare)
            self._failed |= self._strict
            yield unset.as_error() if self._strict else replace(unset, objects=frozenset(users.get(name, ())))
        for name, reason in sorted(self._substitution.unknown.items()):
            file, line = self._plan.locate(f"${{{name}")
            yield replace(
                UnknownVariables.named([name], reason), file=file, line=line, objects=frozenset(users.get(name, ()))
            )

    def _about(self, rendered: RenderedObject, message: str) -> Problem:
        """Make an error about one object. Its file is found by the object's ciphertext, or else by its name."""
        ciphertext = next(
            (leaf for _, leaf in leaves(without(rendered.content, "sops")) if looks_encrypted(leaf)), None
        )
        file, line = self._plan.locate(ciphertext) if ciphertext else self._plan.locate_object(rendered.id)
        subject = "an object" if any(map(looks_encrypted, rendered.id)) else shown_id(rendered)
        return Problem.error(f"{subject}: {message}", file, line)

    def _warn(self, rendered: RenderedObject, message: str) -> None:
        self._problems.append(replace(self._about(rendered, message), severity="warning"))

    def _fail(self, problem: Problem) -> None:
        self._failed = True
        self._problems.append(problem)


def _metadata_of(kustomization: Kustomization) -> Json:
    common: Json = as_written(mapping_at(kustomization.spec, "commonMetadata"))
    return merge_maps({"labels": owner_labels(kustomization.id)}, common)


def unpack(rendered: RenderedObject) -> Iterator[RenderedObject]:
    """Flux takes any kind with an `items` array for a list, and drops kustomize's own Kustomizations."""
    items = rendered.content.get("items")
    if isinstance(items, list):
        for index, item in enumerate(items):
            if isinstance(item, dict):
                twin = dig(rendered.masked, "items", index)
                if rendered.masked is not None and not isinstance(twin, dict):
                    twin = hide_all_but_identity(item)
                yield from unpack(replace(rendered, content=item, masked=twin))
    elif rendered.id.group != "kustomize.config.k8s.io" or rendered.id.kind != "Kustomization":
        for path in (["apiVersion"], ["kind"], ["metadata", "name"]):
            if not text_at(rendered.content, *path):
                raise FluxdiffError(f"it has no {'.'.join(path)} that is text")
        yield rendered
