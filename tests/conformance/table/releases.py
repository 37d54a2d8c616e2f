"""What the scenarios about HelmReleases are made of."""

from scripts.testbed.manifests import custom_resource_definition, manifest
from tests.conformance.scenario import NS, ByHand, Scenario

HELM = ("--helm",)
SHAPE = f"{NS}.example.test"
"""The API group of a chart's CRDs."""
WIDGETS = "CustomResourceDefinition/widgets.NS.example.test"


def scenario(name, before, after, expect, **rest):
    return Scenario(f"helm: {name}", {"apps/.keep": "", **before}, after, expect, flags=HELM, **rest)


def rendered(name="{{ .Release.Name }}", annotations=None, **expressions):
    """The template of a ConfigMap, with one entry for each expression."""
    marks = "".join(f"    {key}: {value}\n" for key, value in (annotations or {}).items())
    data = "".join(f"  {key}: {{{{ {value} | quote }}}}\n" for key, value in (expressions or {"a": "1"}).items())
    metadata = f"metadata:\n  name: {name}\n" + f"  annotations:\n{marks}" * bool(marks)
    return f"apiVersion: v1\nkind: ConfigMap\n{metadata}data:\n{data}"


COLOUR = rendered(colour=".Values.colour")


def hook(name, events, **expressions):
    return rendered(name, {"helm.sh/hook": events}, **expressions)


def crd(kind="Widget", **names):
    definition = custom_resource_definition(kind, SHAPE)
    definition["spec"]["names"] |= names
    return definition


def chart_files(templates, values=None, version="1.0.0", name="web", crds=(), **metadata):
    """`templates` is one template, or several by their names."""
    templates = templates if isinstance(templates, dict) else {"all": templates}
    return {
        "Chart.yaml": {"apiVersion": "v2", "name": name, "version": version, **metadata},
        **({} if values is None else {"values.yaml": values}),
        **{f"templates/{file}.yaml": template for file, template in templates.items()},
        **({"crds/all.yaml": list(crds)} if crds else {}),
    }


def chart(templates, values=None, version="1.0.0", name="web", folder=None, **rest):
    files = chart_files(templates, values, version, name, **rest)
    return {f"charts/{folder or name}/{path}": content for path, content in files.items()}


def release(name="web", chart="web", options=None, install=None, upgrade=None, **spec):
    """`options` go into `spec.chart.spec`. No kubelet runs, so the release does not wait."""
    if "chartRef" not in spec:
        source = {"kind": "GitRepository", "name": "fleet"}
        spec["chart"] = {"spec": {"chart": f"./charts/{chart}", "sourceRef": source, **(options or {})}}
    actions = {"install": {"disableWait": True, **(install or {})}, "upgrade": {"disableWait": True, **(upgrade or {})}}
    actions["rollback"] = {"disableWait": True}
    return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, NS, spec={"interval": "24h", **actions, **spec})


def releases(*manifests):
    return {"apps/releases.yaml": list(manifests)}


def coloured(colour, name="web", **rest):
    return release(name, values={"colour": colour}, **rest)


def configured(*labels):
    return dict.fromkeys(labels, "configured")


def upgraded(*names):
    """Each release changes, and so does the ConfigMap of its name."""
    return configured(*(f"{kind}/{name}" for name in names for kind in ("HelmRelease", "ConfigMap")))


def edited(name, **data):
    return ByHand("patch", manifest("v1", "ConfigMap", name, NS, data=data))
