"""Flux Operator's ResourceSet."""

import re
from fnmatch import fnmatchcase

from kubectl_fluxdiff.model.objects import OPERATOR_GROUP, Kind
from kubectl_fluxdiff.model.operator import OperatorOwner
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, list_at, text_at
from kubectl_fluxdiff.support.records import record

INPUT_PROVIDER = Kind(OPERATOR_GROUP, "ResourceSetInputProvider")
COPY_FROM = f"{OPERATOR_GROUP}/copyFrom"
CHECKSUM = f"{OPERATOR_GROUP}/checksum"
CHECKSUM_FROM = f"{OPERATOR_GROUP}/checksumFrom"
CONVERT_KUBECONFIG_FROM = f"{OPERATOR_GROUP}/convertKubeConfigFrom"
_COMPUTED = re.compile(r"(?s)(?:<<|\$\{).*(?:>>|\})")
_MAKES_OTHERS = re.compile(r"Kustomization|HelmRelease|ResourceSet|List$|<<")


@record
class Step:
    name: str | None
    """None for a ResourceSet without `steps`, whose templates make up one step."""
    templates: tuple[FieldPath, ...]
    """Where each is in the manifest: the items of `resources`, and then `resourcesTemplate`."""


@record
class ResourceSet(OperatorOwner):
    value_fields = (("inputs",), ("resources",), ("resourcesTemplate",), ("steps",), ("commonMetadata",))

    @property
    def handles_secrets(self) -> bool:
        text = repr(self.spec)
        return "inputsFrom" in self.spec or any(
            key in text for key in (COPY_FROM, CHECKSUM_FROM, CONVERT_KUBECONFIG_FROM)
        )

    @property
    def shown(self) -> Json:
        return self.manifest if self.masked is None else self.masked

    @property
    def steps(self) -> list[Step]:
        if "steps" not in self.spec:
            return [Step(None, self._templates("spec"))]
        return [
            Step(text_at(self.shown, "spec", "steps", index, "name"), self._templates("spec", "steps", index))
            for index in range(len(list_at(self.spec, "steps")))
        ]

    def may_reach(self, namespace: str) -> bool:
        """Whether some input could make it, or an owner that it makes, put an object in `namespace`."""
        places = []
        for path in (path for step in self.steps for path in step.templates):
            item = dig(self.manifest, *path)
            if not isinstance(item, dict):
                return True
            places.append(text_at(item, "metadata", "namespace"))
            if _MAKES_OTHERS.search(text_at(item, "kind")):
                places.append(text_at(item, "spec", "targetNamespace") or "*")
        return any(fnmatchcase(namespace, _COMPUTED.sub("*", place)) for place in places)

    def _templates(self, *holder: str | int) -> tuple[FieldPath, ...]:
        count = len(list_at(self.manifest, *holder, "resources"))
        paths: list[FieldPath] = [(*holder, "resources", index) for index in range(count)]
        has_text = dig(self.manifest, *holder, "resourcesTemplate")
        return (*paths, (*holder, "resourcesTemplate")) if has_text else tuple(paths)
