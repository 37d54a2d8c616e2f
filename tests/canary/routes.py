"""Where a secret comes from. A route says what git and the cluster hold at one revision."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import yaml

from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, overlay, secret
from tests.canary.plants import (
    ANYWHERE,
    AS_IT_IS,
    ENCRYPTABLE,
    IN_BASE64,
    IN_SECRET,
    LITERAL,
    OWNERS_NAME,
    PIPELINES,
    PUBLIC,
    SUBSTITUTIONS,
    VALUE,
)
from tests.support.charts import helm_release
from tests.support.repo import SOURCE_NAME
from tests.support.sops import SOPS

ELSEWHERE = "elsewhere"
"""A source that is another repository."""
PLUGIN = '#!/bin/sh\nexec cat "$STORE/$2"\n'
"""A generator that prints a file of the store, which lies outside the checkout."""


@dataclass(frozen=True)
class Encrypted:
    content: object
    key: str | None
    """What sops encrypts. None is every value."""


@dataclass
class Revision:
    files: dict = field(default_factory=dict)
    top: list = field(default_factory=list)
    """The Kustomizations that the root applies."""
    applied: list = field(default_factory=list)
    """Each owner, parents first, with the objects that it applies."""
    releases: list = field(default_factory=list)
    """Each HelmRelease with the values that Helm gets."""
    outside: list = field(default_factory=list)
    """Objects that the cluster has and git does not."""
    store: dict = field(default_factory=dict)
    """What the plugin prints, by name."""

    def apply(self, plant, files, objects, **spec):
        """Add the plant's Kustomization, which makes `objects` of `files`."""
        owner = kustomization(plant, plant.owner, plant.name, **spec)
        self.files |= {f"{plant.name}/{path}": content for path, content in files.items()}
        self.top.append(owner)
        self.applied.append((owner, objects))


@dataclass(frozen=True)
class Route:
    carry: Callable
    plain: Callable
    """The same owners and objects with no secret."""
    transforms: list
    places: list

    @property
    def name(self):
        return self.carry.__name__

    def with_secret(self, plant):
        self.carry(plant, revision := Revision())
        return revision

    def without_secret(self, plant):
        self.plain(replace(plant, transform=LITERAL), revision := Revision())
        return revision


ROUTES = []


def kustomization(plant, name, folder, source=SOURCE_NAME, **spec):
    return manifests.flux_kustomization(name, plant.namespace, source, path=f"./{folder}", **spec)


def plain_manifest(plant, revision):
    revision.apply(plant, {"object.yaml": plant.result}, [plant.result])


def route(transforms, places, plain=plain_manifest):
    def register(carry):
        ROUTES.append(Route(carry, plain, transforms, places))
        return carry

    return register


def variables(plant):
    return secret(f"{plant.name}-variables", plant.namespace, {"V": plant.secret})


def from_variables(plant):
    return {"substituteFrom": [{"kind": "Secret", "name": f"{plant.name}-variables"}]}


@route(AS_IT_IS, [IN_SECRET, *ENCRYPTABLE])
def sops_object(plant, revision):
    files = {"object.yaml": Encrypted(plant.result, plant.place.encrypted)}
    revision.apply(plant, files, [plant.result], decryption=SOPS)


@route(AS_IT_IS, ENCRYPTABLE)
def sops_patch(plant, revision):
    files = {
        "object.yaml": plant.holder(PUBLIC),
        "patch.yaml": Encrypted(plant.result, plant.place.encrypted),
        "kustomization.yaml": overlay("object.yaml", patches=[{"path": "patch.yaml"}]),
    }
    revision.apply(plant, files, [plant.result], decryption=SOPS)


def _copy(plant, key, field_path):
    source = {"kind": "Secret", "name": f"{plant.name}-made", "fieldPath": key}
    return [{"source": source, "targets": [{"select": {"kind": "ConfigMap"}, "fieldPaths": [field_path]}]}]


@route(IN_BASE64, [VALUE])
def sops_generator_input_and_replacement(plant, revision):
    made = secret(f"{plant.name}-made", plant.namespace, {"V": plant.secret})
    generator = made["metadata"] | {"envs": ["input.env"], "options": {"disableNameSuffixHash": True}}
    copies = [] if plant.transform is LITERAL else _copy(plant, "data.V", "data.dsn")
    files = {
        "object.yaml": plant.holder(PUBLIC),
        "input.env": Encrypted(f"V={plant.secret}\n", None),
        "kustomization.yaml": overlay("object.yaml", secretGenerator=[generator], replacements=copies),
    }
    revision.apply(plant, files, [plant.result, made], decryption=SOPS)


@route(AS_IT_IS, [VALUE])
def plugin_and_replacement(plant, revision):
    made = revision.store[plant.name] = secret(f"{plant.name}-made", plant.namespace, {"V": plant.secret})
    copies = [] if plant.transform is LITERAL else _copy(plant, "stringData.V", "data.dsn")
    files = {
        "object.yaml": plant.holder(PUBLIC),
        "fetch.yaml": manifests.manifest("example.test/v1", "Fetcher", "fetch", argsOneLiner=plant.name),
        "kustomization.yaml": overlay("object.yaml", generators=["fetch.yaml"], replacements=copies),
    }
    revision.apply(plant, files, [plant.result, made])


@route(SUBSTITUTIONS, ANYWHERE)
def variable_from_cluster(plant, revision):
    revision.outside.append(variables(plant))
    revision.apply(plant, {"object.yaml": plant.written}, [plant.result], postBuild=from_variables(plant))


def _child(plant, revision, written=None, name=None, **spec):
    """Add a child that applies the plant's object, and give the child."""
    child = kustomization(plant, name or f"{plant.owner}-child", f"{plant.name}-child", **spec)
    revision.files[f"{plant.name}-child/object.yaml"] = written or plant.written
    revision.applied.append((child, [plant.result]))
    return child


def _parent(plant, revision, files, objects, **spec):
    revision.apply(plant, files, objects, **spec)
    revision.applied.reverse()


def plain_child(plant, revision):
    child = _child(plant, revision)
    _parent(plant, revision, {"child.yaml": child}, [child])


def _with_spec(owner, **spec):
    return owner | {"spec": owner["spec"] | spec}


def _inline(value):
    return {"substitute": {"V": value}}


def _patches(obj):
    patch = obj | {"metadata": _without_colour(obj["metadata"])}
    return [{"patch": yaml.safe_dump(patch), "target": {"name": obj["metadata"]["name"]}}]


def _without_colour(metadata):
    return metadata | {"annotations": {key: text for key, text in metadata["annotations"].items() if key != "colour"}}


@route(SUBSTITUTIONS, ANYWHERE, plain_child)
def variable_from_sops_secret(plant, revision):
    child = _child(plant, revision, postBuild=from_variables(plant))
    files = {"child.yaml": child, "variables.yaml": Encrypted(variables(plant), "stringData")}
    _parent(plant, revision, files, [child, variables(plant)], decryption=SOPS)


@route(SUBSTITUTIONS, ANYWHERE, plain_child)
def variable_from_config_map_that_a_parent_fills(plant, revision):
    revision.outside.append(variables(plant))
    child = _child(plant, revision, postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": f"{plant.name}-via"}]})
    written, filled = (config_map(f"{plant.name}-via", plant.namespace, {"V": v}) for v in ("${V}", plant.secret))
    files = {"child.yaml": child, "via.yaml": written}
    _parent(plant, revision, files, [child, filled], postBuild=from_variables(plant))


@route(SUBSTITUTIONS, ANYWHERE, plain_child)
def sops_value_in_childs_spec(plant, revision):
    child = _child(plant, revision, postBuild=_inline(plant.secret))
    _parent(plant, revision, {"child.yaml": Encrypted(child, "V")}, [child], decryption=SOPS)


@route(SUBSTITUTIONS, ANYWHERE, plain_child)
def parents_variable_in_childs_variable(plant, revision):
    revision.outside.append(variables(plant))
    child = _child(plant, revision, postBuild=_inline(plant.secret))
    files = {"child.yaml": _with_spec(child, postBuild=_inline("${V}"))}
    _parent(plant, revision, files, [child], postBuild=from_variables(plant))


@route(SUBSTITUTIONS, ENCRYPTABLE, plain_child)
def parents_variable_in_childs_patch(plant, revision):
    revision.outside.append(variables(plant))
    child = _child(plant, revision, plant.holder(PUBLIC), patches=_patches(plant.result))
    files = {"child.yaml": _with_spec(child, patches=_patches(plant.written))}
    _parent(plant, revision, files, [child], postBuild=from_variables(plant))


@route(SUBSTITUTIONS, [OWNERS_NAME], plain_child)
def parents_variable_in_childs_name(plant, revision):
    revision.outside.append(variables(plant))
    child = _child(plant, revision, name=f"{plant.owner}-{plant.text}")
    written = child | {"metadata": child["metadata"] | {"name": f"{plant.owner}-{plant.transform.written}"}}
    _parent(plant, revision, {"child.yaml": written}, [child], postBuild=from_variables(plant))


def _parent_elsewhere(plant, revision, child, **spec):
    revision.outside.append(manifests.git_repository(ELSEWHERE, plant.namespace, "https://git.example.test/other"))
    revision.applied.insert(0, (kustomization(plant, f"{plant.owner}-far", "far", ELSEWHERE, **spec), [child]))


def plain_child_of_parent_elsewhere(plant, revision):
    _parent_elsewhere(plant, revision, _child(plant, revision))


@route(SUBSTITUTIONS, ANYWHERE, plain_child_of_parent_elsewhere)
def variable_of_parent_elsewhere(plant, revision):
    revision.outside.append(variables(plant))
    child = _child(plant, revision, postBuild=_inline(plant.secret))
    _parent_elsewhere(plant, revision, child, postBuild=from_variables(plant))


@route(AS_IT_IS, ENCRYPTABLE, plain_child_of_parent_elsewhere)
def sops_patch_of_parent_elsewhere(plant, revision):
    child = _child(plant, revision, plant.holder(PUBLIC), patches=_patches(plant.result))
    _parent_elsewhere(plant, revision, child, decryption=SOPS)


def _resource_set(plant, revision, **spec):
    """Add a ResourceSet that makes the plant's object of `inputs.v`, and give it."""
    expression = plant.transform.written.replace("{{", "<<").replace("}}", ">>").replace("$v", "inputs.v")
    template = yaml.safe_dump(plant.holder("TEXT"), default_style='"', width=1000).replace("TEXT", expression)
    made = manifests.resource_set(f"{plant.owner}-set", plant.namespace, resourcesTemplate=template, **spec)
    revision.applied.append((made, [plant.result]))
    return made


def plain_resource_set(plant, revision):
    made = _resource_set(plant, revision, inputs=[{"v": PUBLIC}])
    _parent(plant, revision, {"set.yaml": made}, [made])


@route(PIPELINES, ANYWHERE, plain_resource_set)
def sops_input_of_resource_set(plant, revision):
    made = _resource_set(plant, revision, inputs=[{"v": plant.secret}])
    _parent(plant, revision, {"set.yaml": Encrypted(made, "v")}, [made], decryption=SOPS)


@route(PIPELINES, ANYWHERE, plain_resource_set)
def variable_in_input_provider(plant, revision):
    revision.outside.append(variables(plant))
    made = _resource_set(plant, revision, inputsFrom=[{"kind": "ResourceSetInputProvider", "name": plant.name}])
    written, filled = (
        manifests.input_provider(plant.name, plant.namespace, defaultValues={"v": v}) for v in ("${V}", plant.secret)
    )
    _parent(
        plant, revision, {"set.yaml": made, "provider.yaml": written}, [made, filled], postBuild=from_variables(plant)
    )


def _release(plant, revision, value, expression=".Values.v", **spec):
    """Add a chart that makes the plant's object of `expression`, and give the HelmRelease. Helm gets `value` as `v`."""
    template = yaml.safe_dump(replace(plant, colour="COLOUR").holder("TEXT"), default_style='"', width=1000)
    template = template.replace("TEXT", plant.transform.written).replace("COLOUR", "{{ .Values.colour }}")
    chart = f"charts/{plant.name}"
    version = f"1.0.{int(plant.transform is LITERAL)}"
    revision.files[f"{chart}/Chart.yaml"] = {"apiVersion": "v2", "name": plant.name, "version": version}
    revision.files[f"{chart}/templates/object.yaml"] = f"{{{{- $v := {expression} }}}}\n{template}"
    spec["values"] = {"colour": plant.colour, **spec.get("values", {})}
    release = helm_release(plant, plant.owner, chart=f"./{chart}", releaseName=plant.name, **spec)
    revision.releases.append((release, spec["values"] | ({"v": value} if value else {})))
    return release


def plain_chart(plant, revision):
    release = _release(plant, revision, None)
    revision.apply(plant, {"release.yaml": release}, [release])


def _values_from(plant):
    return [{"kind": "Secret", "name": f"{plant.name}-variables", "valuesKey": "V", "targetPath": "v"}]


@route(PIPELINES, ANYWHERE, plain_chart)
def values_from_secret(plant, revision):
    revision.outside.append(variables(plant))
    release = _release(plant, revision, plant.secret, valuesFrom=_values_from(plant))
    revision.apply(plant, {"release.yaml": release}, [release])


@route(PIPELINES, ANYWHERE, plain_chart)
def values_from_sops_secret_through_post_renderer(plant, revision):
    renderers = [{"kustomize": {"images": [{"name": "unused", "newTag": "1"}]}}]
    release = _release(plant, revision, plant.secret, valuesFrom=_values_from(plant), postRenderers=renderers)
    files = {"release.yaml": release, "variables.yaml": Encrypted(variables(plant), "stringData")}
    revision.apply(plant, files, [release, variables(plant)], decryption=SOPS)


@route(PIPELINES, ANYWHERE, plain_chart)
def sops_value_in_release(plant, revision):
    release = _release(plant, revision, plant.secret, values={"v": plant.secret})
    revision.apply(plant, {"release.yaml": Encrypted(release, "v")}, [release], decryption=SOPS)


@route(PIPELINES, ANYWHERE, plain_chart)
def variable_in_release(plant, revision):
    revision.outside.append(variables(plant))
    release = _release(plant, revision, plant.secret, values={"v": plant.secret})
    written = _with_spec(release, values=release["spec"]["values"] | {"v": "${V}"})
    revision.apply(plant, {"release.yaml": written}, [release], postBuild=from_variables(plant))


@route(PIPELINES, ANYWHERE, plain_chart)
def lookup(plant, revision):
    revision.outside.append(variables(plant))
    found = f'(lookup "v1" "Secret" .Release.Namespace "{plant.name}-variables")'
    release = _release(plant, revision, None, f'dig "data" "V" "" {found} | b64dec')
    revision.apply(plant, {"release.yaml": release}, [release])
