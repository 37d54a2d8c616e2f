"""What a release renders: refusals, values, versions, hooks and CRDs."""

from scripts.testbed.manifests import config_map, manifest, secret
from tests.conformance.scenario import CANARY, NS, REGISTRY, ByHand, Encrypted, Packaged, Pushed, kustomization
from tests.conformance.table.releases import (
    COLOUR,
    SHAPE,
    WIDGETS,
    chart,
    chart_files,
    coloured,
    configured,
    crd,
    hook,
    release,
    releases,
    rendered,
    scenario,
    upgraded,
)

SOURCES = "source.toolkit.fluxcd.io/v1"
FAULTS = {
    "key": COLOUR + "  colour: again\n",
    "object": f"{COLOUR}---\n{COLOUR}",
    "nameless": COLOUR.replace("name: {{ .Release.Name }}", "labels: {a: b}"),
}
VERSION = rendered(version=".Chart.Version", colour=".Values.colour")
SCHEMA = {"charts/web/values.schema.json": '{"properties": {"colour": {"enum": ["blue"]}}}'}
HOOKS = {
    "all": COLOUR,
    "migrate": hook("{{ .Release.Name }}-migrate", "pre-upgrade"),
    "notify": hook("{{ .Release.Name }}-notify", "post-install,post-upgrade", colour=".Values.colour"),
    "setup": hook("{{ .Release.Name }}-setup", "pre-install", colour=".Values.colour"),
}
PATCH = {"target": {"kind": "ConfigMap"}, "patch": "kind: x\nmetadata: {name: x, labels: {patched: 'yes'}}"}
PATCHED = {"postRenderers": [{"kustomize": {"patches": [PATCH]}}]}
PASSWORD = """\
{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  password: {{ $old.data.password | b64dec }}-{{ .Values.colour }}
  region: {{ (lookup "v1" "ConfigMap" .Release.Namespace "facts").data.region }}-{{ .Values.colour }}
  absent: {{ lookup "v1" "ConfigMap" .Release.Namespace "absent" | len | quote }}
"""
FROM_SECRET = [{"kind": "Secret", "name": "values"}]
CLIENT_SIDE = {"serverSideApply": False}
POLICIES = {
    "Applied": {},
    "Created": {"install": CLIENT_SIDE},
    "Replaced": {"install": CLIENT_SIDE, "upgrade": {"crds": "CreateReplace"}},
    "Skipped": {"upgrade": {"crds": "Skip"}},
}


def oci(name, **reference):
    spec = {"interval": "24h", "url": f"oci://{REGISTRY}/{NS}/{name}", "insecure": True, "ref": reference}
    chart_ref = {"kind": "OCIRepository", "name": name}
    return [manifest(SOURCES, "OCIRepository", name, NS, spec=spec), release(name, chartRef=chart_ref)]


def pushed(name, version, *tags, colour="blue"):
    return {f"{name}-{version}": Pushed(chart_files(VERSION, {"colour": colour}, version, name), tags)}


def from_repository(version):
    spec = {"interval": "24h", "type": "oci", "url": f"oci://{REGISTRY}/{NS}", "insecure": True}
    options = {"chart": "ranged", "version": version, "sourceRef": {"kind": "HelmRepository", "name": "charts"}}
    return [manifest(SOURCES, "HelmRepository", "charts", NS, spec=spec), release("ranged", options=options)]


def with_crd(kind, version, **names):
    return chart(rendered(), version=version, name=kind.lower(), crds=[crd(kind, **names)])


def umbrella(enabled):
    dependencies = [{"name": name, "version": "1.0.0", "condition": f"{name}.enabled"} for name in ("used", "unused")]
    values = {"used": {"enabled": enabled}, "unused": {"enabled": False}}
    return chart(COLOUR, {"colour": "blue"}, dependencies=dependencies) | releases(release(values=values))


def inner_chart(word):
    return chart({"all": config_map("inner", data={"word": word})}, name="inner", folder="web/charts/inner")


def ending_in_text(version, last):
    """A block scalar keeps its newline only at the end of a file that has one."""

    def text(name):
        return rendered(f"{{{{ .Release.Name }}}}-{name}") + "  valueless:\n  text: |\n    line"

    templates = {
        "bare": text("bare"),
        "two": f"{text('first')}\n---\n{text('second')}\n",
        "edited": text("edited") + last,
        "very-last": text("very-last"),
    }
    return chart({"all": COLOUR, **templates}, version=version)


SCENARIOS = [
    scenario(
        "a block scalar at the end of a document has a newline only if Flux sees one",
        ending_in_text("1.0.0", "") | releases(coloured("blue"), coloured("blue", "patched", **PATCHED)),
        ending_in_text("1.1.0", "\n"),
        configured("ConfigMap/web-edited", "ConfigMap/patched-edited"),
    ),
    scenario(
        "a repeated key or object, or an object with no name, fails that release alone",
        {path: text for name in (*FAULTS, "web") for path, text in chart(COLOUR, name=name).items()}
        | releases(*(coloured("blue", name, chart=name) for name in (*FAULTS, "web"))),
        {path: text for name, fault in FAULTS.items() for path, text in chart(fault, None, "1.1.0", name).items()}
        | chart(rendered(), version="1.1.0"),
        configured("ConfigMap/web"),
        fails=True,
        says="which Flux refuses",
    ),
    scenario(
        "a chart that cannot be rendered says that its CRDs are still applied",
        chart(COLOUR, crds=[crd()]) | releases(coloured("blue")),
        chart(FAULTS["key"], version="1.1.0", crds=[crd()]),
        {},
        fails=True,
        says="Flux applies the chart's CRDs even so",
    ),
    scenario(
        "preserveValues keeps a value that is removed",
        chart(rendered(colour=".Values.colour", size=".Values.size"), {"size": "default"})
        | releases(*(release(name, values={"colour": "blue", "size": "large"}) for name in ("web", "reset"))),
        releases(coloured("red", upgrade={"preserveValues": True}), coloured("red", "reset")),
        upgraded("web", "reset"),
    ),
    scenario(
        "only disableSchemaValidation lets values pass that the schema forbids",
        chart(COLOUR) | SCHEMA | releases(coloured("blue"), coloured("blue", "strict")),
        releases(coloured("red", upgrade={"disableSchemaValidation": True}), coloured("red", "strict")),
        upgraded("web") | configured("HelmRelease/strict"),
        fails=True,
    ),
    scenario(
        "an upgrade runs its own hooks, unless they are disabled",
        chart(HOOKS) | releases(coloured("blue"), coloured("blue", "quiet")),
        releases(coloured("red"), coloured("red", "quiet", upgrade={"disableHooks": True})),
        upgraded("web", "quiet") | {"ConfigMap/web-migrate": "created", "ConfigMap/web-notify": "configured"},
    ),
    scenario(
        "postRenderStrategy decides whether hooks are post-rendered",
        chart({name: HOOKS[name] for name in ("all", "notify")}) | releases(release(), release("bare")),
        releases(release(**PATCHED), release("bare", postRenderStrategy="nohooks", **PATCHED)),
        upgraded("web", "bare") | configured("ConfigMap/web-notify", "ConfigMap/bare-notify"),
    ),
    scenario(
        "a release is not upgraded while its Kustomization fails on another object",
        chart(COLOUR) | releases(coloured("blue")),
        releases(coloured("red")) | {"apps/bad.yaml": config_map("bad", NS, {"bad key": "x"})},
        upgraded("web") | {"ConfigMap/bad": "failed"},
        fails=True,
        says="held up until the change to its HelmRelease goes ahead",
    ),
    scenario(
        "only a number under a targetPath is an integer",
        chart(rendered(set=".Values.set", inline=".Values.inline")) | releases(release()),
        {"apps/values.yaml": config_map("values", NS, {"count": "2000000"})}
        | releases(
            release(
                values={"inline": 2000000},
                valuesFrom=[{"kind": "ConfigMap", "name": "values", "valuesKey": "count", "targetPath": "set"}],
            )
        ),
        upgraded("web") | {"ConfigMap/values": "created"},
        says='"2e+06"',
    ),
    scenario(
        "a rotated value from SOPS is hidden on both sides",
        chart(rendered(token=".Values.token | upper"))
        | releases(release(valuesFrom=FROM_SECRET))
        | {"cluster/values.yaml": Encrypted(secret("values", NS, {"values.yaml": f"token: {CANARY}-old"}))},
        {"cluster/values.yaml": Encrypted(secret("values", NS, {"values.yaml": f"token: {CANARY}-new"}))},
        configured("Secret/values", "ConfigMap/web"),
    ),
    scenario(
        "valuesFiles lie in the source, even for a packaged chart, and need a values.yaml to replace",
        {"charts/packed.tgz": Packaged(chart_files(VERSION, {"colour": "blue"})), "env/prod.yaml": {"colour": "gold"}}
        | {"charts/bare.tgz": Packaged(chart_files(VERSION))}
        | chart(VERSION)
        | releases(release(), release("packed", "packed.tgz"), release("bare", "bare.tgz")),
        releases(
            *(
                release(name, path, {"valuesFiles": ["env/prod.yaml"]})
                for name, path in (("web", "web"), ("packed", "packed.tgz"), ("bare", "bare.tgz"))
            )
        ),
        upgraded("packed") | configured("HelmRelease/web", "HelmRelease/bare"),
        fails=True,
        says="1.0.0+2",
    ),
    scenario(
        "reconcileStrategy Revision adds the commit to the version, and takes up an edit",
        chart({"all": COLOUR, "version": rendered("version", version=".Chart.Version")}, {"colour": "blue"})
        | releases(release(options={"reconcileStrategy": "Revision"})),
        {"charts/web/values.yaml": {"colour": "red"}},
        configured("ConfigMap/web"),
        says="1 object, which is not shown: ConfigMap/version",
    ),
    scenario(
        "reconcileStrategy Revision upgrades at a commit that does not touch the release",
        chart(rendered(version=".Chart.Version")) | releases(release(options={"reconcileStrategy": "Revision"})),
        {"README.md": "words"},
        {},
        says="which is not shown: ConfigMap/web",
    ),
    scenario(
        "an OCI chart has its digest in its version, by any tag or by a filtered range",
        pushed("tagged", "1.0.0")
        | pushed("filtered", "1.0.0")
        | pushed("ranged", "1.0.0")
        | releases(*oci("tagged", tag="1.0.0"), *oci("filtered", tag="1.0.0"), *from_repository("1.0.0")),
        pushed("tagged", "1.1.0", "latest", colour="red")
        | pushed("filtered", "1.1.0-rc.1", colour="red")
        | pushed("filtered", "1.2.0", colour="green")
        | pushed("ranged", "1.1.0")
        | releases(
            *oci("tagged", tag="latest"),
            *oci("filtered", semver=">=1.0.0-0", semverFilter=".*-rc.*"),
            *from_repository("1.x"),
        ),
        upgraded("ranged")
        | configured(*(f"{kind}/{name}" for kind in ("OCIRepository", "ConfigMap") for name in ("tagged", "filtered"))),
        says="1.1.0-rc.1+",
    ),
    scenario(
        "only an upgrade raises the revision or draws new random values",
        chart(rendered(revision=".Release.Revision", time="print `generated-` (now | unixEpoch)"))
        | releases(coloured("blue"), coloured("blue", "idle")),
        releases(coloured("red"), coloured("blue", "idle", timeout="2m", postRenderStrategy="separate")),
        upgraded("web") | configured("HelmRelease/idle"),
        says='"to": "2"',
    ),
    scenario(
        "an edit to a chart whose version stays is ignored, even by an upgrade",
        chart(COLOUR) | releases(coloured("blue"), coloured("blue", "idle")),
        chart({"all": rendered(), "new": rendered("{{ .Release.Name }}-new")})
        | releases(coloured("red"), coloured("blue", "idle")),
        upgraded("web"),
        says="Flux ignores edits",
    ),
    scenario(
        "so is an edit to its subchart",
        chart(COLOUR) | inner_chart("old") | releases(coloured("blue")),
        inner_chart("new") | releases(coloured("red")),
        upgraded("web"),
        says="Flux ignores edits",
    ),
    scenario(
        "lookup reads the cluster, and what it takes from a Secret is hidden",
        chart(PASSWORD) | releases(coloured("blue")),
        releases(coloured("red")),
        upgraded("web"),
        says="east-red",
        first=(
            ByHand("apply", secret("login", NS, data={"password": f"{CANARY}-word"})),
            ByHand("apply", config_map("facts", NS, {"region": "east"})),
        ),
    ),
    scenario(
        "each CRD policy, with and without server-side apply",
        {path: content for kind in POLICIES for path, content in with_crd(kind, "1.0.0", categories=["old"]).items()}
        | releases(*(release(kind.lower(), kind.lower(), **options) for kind, options in POLICIES.items())),
        {path: content for kind in POLICIES for path, content in with_crd(kind, "1.1.0", categories=["new"]).items()},
        {
            f"CustomResourceDefinition/{kind.lower()}s.NS.example.test": action
            for kind, action in zip(POLICIES, ["configured", "skipped"] * 2, strict=True)
        },
        says='"from": "old"',
    ),
    scenario(
        "a subchart's CRDs come only when it is enabled",
        chart({}, name="used", folder="web/charts/used", crds=[crd()])
        | chart({}, name="unused", folder="web/charts/unused", crds=[crd("Gadget")])
        | umbrella(False),
        umbrella(True),
        {"HelmRelease/web": "configured", WIDGETS: "created"},
    ),
    scenario(
        "skipCRDs is ignored, the chart sees its CRD, and that excuses a Kustomization's resource",
        chart(rendered(sees=f".Capabilities.APIVersions.Has `{SHAPE}/v1/Widget`"), crds=[crd()]),
        releases(release(install={"skipCRDs": True, "disableWait": False}))
        | {
            "cluster/widgets.yaml": kustomization("widgets"),
            "widgets/a.yaml": manifest(f"{SHAPE}/v1", "Widget", "a", NS),
        },
        dict.fromkeys(["HelmRelease/web", "ConfigMap/web", WIDGETS, "Kustomization/widgets", "Widget/a"], "created"),
        says="its CustomResourceDefinition arrives in the same change",
    ),
    scenario(
        "with disableWait, a chart may not see its new CRD",
        chart(f"# {{{{ .Capabilities.APIVersions.Has `{SHAPE}/v1/Widget` }}}}\n{COLOUR}", crds=[crd()]),
        releases(coloured("blue")),
        dict.fromkeys(["HelmRelease/web", "ConfigMap/web", WIDGETS], "created"),
        says="Flux may render the chart before its new CRDs are served",
    ),
    scenario(
        "an install creates its target namespace",
        chart(COLOUR),
        releases(release(releaseName="web", targetNamespace=f"{NS}-other", install={"createNamespace": True})),
        dict.fromkeys(["HelmRelease/web", "ConfigMap/web", "Namespace/NS-other"], "created"),
    ),
    scenario(
        "a Kustomization that a chart renders is followed",
        chart(
            "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata:\n  name: inner\n"
            "spec: {interval: 24h, prune: true, path: ./{{ .Values.colour }}, "
            "sourceRef: {kind: GitRepository, name: fleet}}\n"
        )
        | {f"{colour}/conf.yaml": config_map(colour, NS) for colour in ("blue", "red")}
        | releases(coloured("blue")),
        releases(coloured("red")),
        configured("HelmRelease/web", "Kustomization/inner")
        | {"ConfigMap/blue": "deleted", "ConfigMap/red": "created"},
    ),
    scenario(
        "a value that is emptied to {} is null, and so drops the chart's defaults",
        chart(rendered(limits="toJson .Values.limits"), {"limits": {"cpu": 1}})
        | releases(release(values={"limits": {"memory": 2}})),
        releases(release(values={"limits": {}})),
        upgraded("web"),
        says="which the server stores as null",
        is_passing=True,
    ),
]
