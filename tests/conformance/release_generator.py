"""Random release edits: one HelmRelease, then a few edits to it, to its chart and by hand."""

import json
import random

from scripts.testbed.manifests import config_map, secret
from tests.conformance.samples import ABSENT, assign
from tests.conformance.scenario import CANARY, NS, ByHand, Scenario
from tests.conformance.table.releases import HELM, SHAPE, chart, crd, hook, release, rendered

_LABELS = "  labels:\n    helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace `+` `_` }}\n"
_TEMPLATES = {
    "settings": rendered(
        "NAME-settings", colour=".Values.colour", count=".Values.count | default 0", deep=".Values.deep.a"
    ),
    "named": rendered("{{ .Release.Name }}-named", version=".Chart.Version", size=".Values.deep.b | default `none`"),
    "revision": rendered("NAME-revision", revision=".Release.Revision"),
    "optional": "{{ if .Values.enabled }}\n" + rendered("NAME-optional", colour=".Values.colour") + "{{ end }}\n",
    "kept": "{{ if .Values.enabled }}\n"
    + rendered("NAME-kept", {"helm.sh/resource-policy": "keep"}, colour=".Values.colour")
    + "{{ end }}\n",
    "secret": "apiVersion: v1\nkind: Secret\nmetadata:\n  name: NAME-login\nstringData:\n"
    "  token: {{ .Values.token | default `none` | quote }}\n{{- if .Values.enabled }}\n  extra: more\n{{- end }}\n",
    "service": f"apiVersion: v1\nkind: Service\nmetadata:\n  name: NAME\n{_LABELS}spec:\n  ports:\n"
    "  - {name: http, port: 80}\n{{- if .Values.enabled }}\n  - {name: metrics, port: 90}\n{{- end }}\n",
    "deployment": f"apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: NAME\n{_LABELS}"
    + """spec:
  {{- with .Values.replicas }}
  replicas: {{ . }}
  {{- end }}
  selector: {matchLabels: {app: {{ .Values.app | default "web" }} }}
  template:
    metadata: {labels: {app: {{ .Values.app | default "web" }} }}
    spec:
      containers:
      - name: app
        image: example.test/app:{{ .Values.tag | default 1 }}
        env:
        - {name: COLOUR, value: {{ .Values.colour | quote }} }
        {{- if .Values.enabled }}
        - {name: TOKEN, value: {{ .Values.token | default "none" | b64enc | quote }} }
        {{- end }}
""",
    "migrate": hook("NAME-migrate", "pre-upgrade", colour=".Values.colour"),
    "notify": hook("NAME-notify", "post-install,post-upgrade", colour=".Values.colour"),
    "cleanup": hook("NAME-cleanup", "post-delete"),
}
_WIDGET = (
    f"apiVersion: {SHAPE}/v1\nkind: WidgetNAME\nmetadata:\n  name: NAME\nspec:\n  colour: {{{{ .Values.colour }}}}\n"
)
_FAULTS = [
    rendered("NAME-twice") + "---\n" + rendered("NAME-twice"),
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME-repeats\ndata:\n  a: b\n  a: c\n",
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME-invalid\ndata:\n  not valid: b\n",
    "apiVersion: absent.example.test/v1\nkind: Gadget\nmetadata:\n  name: NAME\n",
    "{{ required `a value is missing` .Values.absent }}",
]
_VALUES = {
    ("colour",): ["red", "green", ABSENT],
    ("enabled",): [True, False],
    ("count",): [3, 2000000, "7", ABSENT],
    ("replicas",): [1, 2, ABSENT],
    ("tag",): [2, "3.0", ABSENT],
    ("deep", "a"): ["x", "y"],
    ("deep", "b"): ["small", "large", ABSENT],
}
_PATCH = {"target": {"kind": "ConfigMap"}, "patch": "kind: x\nmetadata: {name: x, labels: {patched: 'yes'}}"}
_SPEC = {
    ("commonMetadata",): [{"labels": {"team": "red"}}, {"annotations": {"note": "a"}}, ABSENT],
    ("postRenderers",): [
        [{"kustomize": {"patches": [_PATCH]}}],
        [{"kustomize": {"images": [{"name": "example.test/app", "newTag": "9"}]}}],
        ABSENT,
    ],
    ("postRenderStrategy",): ["nohooks", "separate", "combined"],
    ("driftDetection",): [
        *({"mode": mode} for mode in ("enabled", "enabled", "warn")),
        {"mode": "enabled", "ignore": [{"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}}]},
        {"mode": "enabled", "ignore": [{"paths": ["/data/colour"]}]},
    ],
    ("install", "serverSideApply"): [False],
    ("install", "disableHooks"): [True],
    ("upgrade", "disableHooks"): [True, ABSENT],
    ("upgrade", "serverSideApply"): ["enabled", "disabled", "auto"],
    ("upgrade", "crds"): ["Skip", "Create", "CreateReplace"],
    ("upgrade", "force"): [True],
    ("upgrade", "cleanupOnFail"): [True],
    ("upgrade", "remediation"): [{"remediateLastFailure": True}],
    ("uninstall", "disableHooks"): [True],
    ("uninstall", "deletionPropagation"): ["orphan", "foreground"],
    ("chart", "spec", "reconcileStrategy"): ["Revision", "ChartVersion"],
    ("chart", "spec", "valuesFiles"): [["charts/NAME/values.yaml", "env/NAME.yaml"], ABSENT],
    ("interval",): ["12h"],
}
_FROM = [
    {"kind": "ConfigMap", "name": "NAME-values"},
    {"kind": "ConfigMap", "name": "NAME-values", "valuesKey": "count", "targetPath": "count"},
    {"kind": "Secret", "name": "NAME-values", "valuesKey": "token", "targetPath": "token"},
]
_BY_HAND = {
    "settings": [("v1", "ConfigMap", "NAME-settings", ("data", key), "by-hand") for key in ("colour", "deep", "other")],
    "deployment": [
        ("apps/v1", "Deployment", "NAME", ("spec", "replicas"), 5),
        ("apps/v1", "Deployment", "NAME", ("metadata", "labels", "tier"), "by-hand"),
    ],
    "widget": [(f"{SHAPE}/v1", "WidgetNAME", "NAME", ("spec", "colour"), "by-hand")],
}


def generate_release(seed):
    """Every name holds the seed, so that several of these can be tried `together`."""
    web = _Release(random.Random(seed), f"r{seed}")
    before = web.files()
    by_hand = [web.edit_by_hand() for _ in range(web.random.choice([0, 0, 0, 1, 2]))]
    drift = tuple(sorted(by_hand, key=lambda edit: edit.verb == "delete"))
    for _ in range(web.random.randint(1, 4)):
        web.edit()
    files = web.files()
    after = {path: files.get(path) for path in {**before, **files} if before.get(path) != files.get(path)}
    return Scenario(f"r{seed}", before, after, drift=drift, flags=HELM)


def together(scenarios):
    """One scenario with all their releases, which share the cost of a bootstrap and of each run."""
    before = {path: content for scenario in scenarios for path, content in scenario.before.items()}
    after = {path: content for scenario in scenarios for path, content in scenario.after.items()}
    drift = tuple(edit for scenario in scenarios for edit in scenario.drift)
    return Scenario(", ".join(scenario.name for scenario in scenarios), before, after, drift=drift, flags=HELM)


class _Release:
    def __init__(self, chance, name):
        self.name = name
        self.random = chance
        self.manifest = release("NAME", "NAME")
        self.templates = {name: _TEMPLATES[name] for name in ("settings", *chance.sample(sorted(_TEMPLATES), 4))}
        self.defaults = {"colour": "blue", "enabled": chance.random() < 0.5, "deep": {"a": "default"}}
        self.minor = 0
        self.crd = crd(f"Widget{name}") if chance.random() < 0.12 else None
        self.templates |= {"widget": _WIDGET} if self.crd else {}
        self.shared = {"values.yaml": "colour: white", "count": "1000000"}
        self.token = f"{CANARY}-aaa"
        self.manifest["spec"]["valuesFrom"] = [entry for entry in _FROM if chance.random() < 0.4]
        for _ in range(chance.randint(1, 5)):
            chance.choice([self.set_value, self.set_spec, self.set_spec])()

    def files(self):
        # The CRDs of a chart that cannot be rendered are not compared, so such a chart keeps its first one.
        crds = [crd(f"Widget{self.name}") if "fault" in self.templates else self.crd] * bool(self.crd)
        files = chart(self.templates, self.defaults, f"1.{self.minor}.0", "NAME", crds=crds)
        files["apps/NAME-values.yaml"] = [
            config_map("NAME-values", NS, self.shared),
            secret("NAME-values", NS, {"token": self.token}),
        ]
        files["env/NAME.yaml"] = {"colour": "gold"}
        return self._named(files | ({"apps/NAME.yaml": self.manifest} if self.manifest else {}))

    def edit(self):
        edits = {self.set_value: 10, self.set_spec: 5, self.set_shared: 3, self.edit_chart: 8, self.upset: 3}
        if self.manifest:
            self.random.choices(list(edits), list(edits.values()))[0]()

    def set_value(self):
        path = self.random.choice(sorted(_VALUES))
        assign(self.manifest, ("spec", "values", *path), self.random.choice(_VALUES[path]))
        # The server makes a null of a map that an apply empties, and an empty map at the next. That would be a race.
        for holder, key in ((self.manifest["spec"]["values"], "deep"), (self.manifest["spec"], "values")):
            if holder.get(key) == {}:
                del holder[key]

    def set_spec(self):
        path = self.random.choice(sorted(_SPEC) + [("driftDetection",), ("install", "serverSideApply")] * 2)
        assign(self.manifest, ("spec", *path), self.random.choice(_SPEC[path]))

    def set_shared(self):
        self.token = self.random.choice([self.token, f"{CANARY}-bbb"])
        self.shared |= self.random.choice([{"values.yaml": "colour: black"}, {"count": "5"}, {}])
        self.manifest["spec"]["valuesFrom"] = [entry for entry in _FROM if self.random.random() < 0.6]

    def edit_chart(self):
        """Mostly with a new version, without which Flux ignores the edit."""
        self.minor += self.random.random() < 0.8
        name = self.random.choice(sorted(_TEMPLATES))
        if self.crd and self.random.random() < 0.5:
            self.crd = crd(f"Widget{self.name}", categories=["toys"])
        elif self.random.random() < 0.3:
            self.defaults |= self.random.choice([{"colour": "grey"}, {"enabled": not self.defaults["enabled"]}])
        elif self.templates.pop(name, None) is None:
            self.templates[name] = _TEMPLATES[name]

    def upset(self):
        """Break, rename, suspend, force or remove the release."""
        spec, choice = self.manifest["spec"], self.random.randrange(8)
        if choice < 2:
            self.minor += 1
            self.templates["fault"] = self.random.choice(_FAULTS)
        elif choice == 2:
            assign(spec, ("values", "app"), "immutable")
        elif choice == 3:
            spec["releaseName"] = "NAME-renamed"
        elif choice == 4:
            spec["suspend"] = True
        elif choice == 5:
            requests = {f"reconcile.fluxcd.io/{key}": "today" for key in ("requestedAt", "forceAt")}
            self.manifest["metadata"]["annotations"] = requests
        else:
            self.manifest = None

    def edit_by_hand(self):
        choices = [choice for name in self.templates for choice in _BY_HAND.get(name, [])]
        version, kind, name, path, value = self.random.choice(choices)
        stub = {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": NS}}
        assign(stub, path, value)
        return ByHand(self.random.choice(["patch"] * 5 + ["delete"]), self._named(stub), "kubectl-edit")

    def _named(self, value):
        return json.loads(json.dumps(value).replace("NAME", self.name))
