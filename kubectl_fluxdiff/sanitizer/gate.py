"""The one gate for words. Every message, name and problem passes it, and one registry of secrets serves the run."""

from collections.abc import Iterable
from dataclasses import replace

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials_in_message
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets, elide_dumped_fields
from kubectl_fluxdiff.sanitizer.twins import hidden_values, shown_id


def learn_from(rendering: Rendering, secrets: KnownSecrets) -> None:
    secrets.learn(rendering.secret_inputs)
    for rendered in rendering.objects:
        if rendered.masked is None:
            continue
        for real, shown in zip(rendered.id, shown_id(rendered), strict=True):
            secrets.learn_name(real, shown)
        if rendered.encrypted:
            secrets.learn(hidden_values(rendered.content, rendered.masked, whole=False))
            if is_secret(rendered.content):
                secrets.learn(secret_values(rendered.content).values())


class Gate:
    def __init__(self, secrets: KnownSecrets, renderings: Iterable[Rendering] = ()) -> None:
        """A name that the `renderings` show to be public stays readable, even if some secret is the same word."""
        self.secrets = secrets
        shown = (shown_id(rendered) for rendering in renderings for rendered in rendering.objects) if secrets else ()
        self._public = frozenset(word for id in shown for word in (id.name, id.namespace))

    def message(self, text: str) -> str:
        return self.secrets.hide_in_message(text, self._public)

    def server_message(self, text: str) -> str:
        """The server quotes values, so even a word that is public elsewhere may be the secret here."""
        return self.secrets.hide_in_message(elide_dumped_fields(text))

    def text(self, text: str) -> str:
        """Hide the secrets in a name, a path or an address."""
        return hide_credentials_in_message(self.secrets.hide_within(text, self._public))

    def name(self, id: ObjectId) -> ObjectId:
        return id._replace(namespace=self.text(id.namespace), name=self.text(id.name))

    def problem(self, problem: Problem) -> Problem:
        """The problem's file is in the checkout, so it can hold no secret but the login of a fetched source."""
        owner = problem.kustomization and self.text(problem.kustomization)
        file = problem.file and hide_credentials_in_message(problem.file)
        return replace(problem, message=self.message(problem.message), kustomization=owner, file=file)
