"""Random scenarios: a small fleet, then a few edits to it in git and by hand. A seed always gives the same one."""

import copy
import random

from scripts.testbed.manifests import config_map, custom_resource_definition, namespace, overlay, secret
from tests.conformance import samples
from tests.conformance.samples import ABSENT, assign
from tests.conformance.scenario import CANARY, NS, SOPS, ByHand, Encrypted, K, Scenario, kustomization, source

_MARKERS = [
    ("prune", "disabled"),
    ("reconcile", "disabled"),
    ("force", "enabled"),
    ("force", "Enabled"),
    ("substitute", "disabled"),
    *(("ssa", value) for value in ("Merge", "IfNotPresent", "Ignore", "Override", "merge")),
]
_EXPRESSIONS = ["${COLOUR}", "${SHADE:=pale}", "x-${TOKEN}", "${COLOUR^^}", "$${COLOUR}", "${TOKEN:0:9}", "${INLINE}"]
_IGNORE_RULES = [
    *("*.yml", "/apps/extra/", "**/extra/*.yaml", "config*", "!configmap-*", "apps/**.yaml", "/**", "extra"),
    *("[a-d]*.yaml", "[!a-d]*.yaml", "!/apps/extra/", "infra/*/*", "# words", "se?vice-*", "apps/**/d*"),
]
_SPEC_OPTIONS = {
    "prune": [True, False],
    "force": [True, ABSENT],
    "deletionPolicy": ["Orphan", "Delete", "MirrorPrune", ABSENT],
    "namePrefix": ["new-", ABSENT],
    "nameSuffix": ["-b", ABSENT],
    "commonMetadata": [{"labels": {"team": "red"}}, {"annotations": {"note": "${COLOUR}"}}, ABSENT],
    "images": [[{"name": "example.test/app", **image}] for image in ({"newTag": "9"}, {"newName": "example.test/b"})],
    "patches": [
        [{"target": {"kind": "Deployment"}, "patch": '[{"op": "add", "path": "/spec/replicas", "value": 4}]'}],
        [{"target": {"kind": "ConfigMap"}, "patch": "kind: x\nmetadata: {name: x, labels: {patched: 'yes'}}"}],
        [{"target": {"kind": "Service"}, "patch": "$patch: delete\nkind: Service\nmetadata: {name: x}"}],
        ABSENT,
    ],
    "ignore": [
        [{"paths": ["/spec/replicas"]}],
        [{"paths": ["/data/colour"], "target": {"kind": "Config.*"}}],
        [{"paths": ["/metadata/labels/tier"], "target": {"labelSelector": "!pinned"}}],
        ABSENT,
    ],
}


def generate(seed):
    fleet = _Fleet(random.Random(seed))
    before = fleet.files()
    drift = tuple(edit for _ in range(fleet.random.choice([0, 0, 1, 2, 3])) for edit in fleet.edit_by_hand())
    for _ in range(fleet.random.randint(1, 5)):
        fleet.edit()
    files = fleet.files()
    after = {path: files.get(path) for path in {**before, **files} if before.get(path) != files.get(path)}
    return Scenario(f"seed {seed}", before, after, drift=drift)


class _Fleet:
    def __init__(self, chance):
        self.random = chance
        self.names = iter(range(1000))
        self.specs = {name: self._new_spec() for name in ("apps", "infra")}
        self.folders = {name: name for name in self.specs}
        self.overlays = {}
        self.objects = {}
        self.encrypted = set()
        self.variables = {"COLOUR": "blue"}
        self.secret_variables = {"TOKEN": f"{CANARY}-aaa"}
        self.ignore_rules = []
        self.defines_widgets = chance.random() < 0.15
        self.is_new = True
        for _ in range(chance.randint(4, 8)):
            self.add_object()
        for _ in range(chance.randint(3, 10)):
            chance.choice([self.set_field] * 4 + [self.set_metadata, self.set_spec, self.set_overlay])()
        self.is_new = False

    def files(self):
        files = {
            "cluster/fleet.yaml": source(**({"ignore": "\n".join(self.ignore_rules)} if self.ignore_rules else {}))
        }
        files["cluster/apps.yaml"] = None
        files["cluster/variables.yaml"] = config_map("variables", NS, self.variables)
        files["cluster/secret-variables.yaml"] = Encrypted(secret("variables", NS, self.secret_variables))
        if self.defines_widgets:
            files["cluster/widgets.yaml"] = custom_resource_definition("Widget", samples.GROUP)
        for name, spec in self.specs.items():
            files[f"cluster/{name}.yaml"] = kustomization(name, path=f"./{self.folders[name]}", **spec)
            files[f"{self.folders[name]}/.keep"] = ""
        for path, obj in self.objects.items():
            fields = "^(data|stringData)$" if obj["kind"] in ("Secret", "ConfigMap") else "^(value|password)$"
            files[path] = Encrypted(obj, {"encrypted_regex": fields}) if path in self.encrypted else obj
        for folder, fields in self.overlays.items():
            listed = [path.removeprefix(f"{folder}/") for path in self.objects if path.startswith(f"{folder}/")]
            files[f"{folder}/kustomization.yaml"] = overlay(*listed, **fields)
            if "secretGenerator" in fields:
                files[f"{folder}/secret.env"] = Encrypted(f"TOKEN={self.secret_variables['TOKEN']}\n", {})
        return copy.deepcopy(files)

    def edit(self):
        edits = {
            self.set_field: 10,
            self.set_metadata: 4,
            self.add_object: 3,
            self.remove_object: 3,
            self.move_object: 3,
            self.set_spec: 4,
            self.set_overlay: 2,
            self.set_variable: 3,
            self.set_secret: 3,
            self.add_ignore_rule: 2,
            self.change_kustomizations: 2,
        }
        self.random.choices(list(edits), list(edits.values()))[0]()

    def add_object(self):
        kinds = [kind for kind in samples.KINDS if kind != "Widget" or self.defines_widgets]
        kind = self.random.choice(
            kinds + ["ConfigMap", "Deployment", "Secret"] * 3 + ["Widget"] * 6 * self.defines_widgets
        )
        name = f"{kind.lower()}-{next(self.names)}"
        folder = self.random.choice(sorted(self.folders.values()) or ["apps"]) + self.random.choice(["", "", "/extra"])
        path = f"{folder}/{name}.{self.random.choice(['yaml', 'yaml', 'yml'])}"
        self.objects[path] = samples.new(kind, name)
        if self.random.random() < {"Secret": 0.8, "ConfigMap": 0.15}.get(kind, 0):
            self.encrypted.add(path)
        if kind == "ConfigMap" and not self.is_new and self.random.random() < 0.2:
            self.objects[path]["metadata"]["namespace"] = f"{NS}-{name}"
            self.objects[f"{folder}/namespace-{name}.yaml"] = namespace(f"{NS}-{name}")

    def remove_object(self):
        if self.objects:
            del self.objects[self._any_path()]

    def move_object(self):
        if self.objects and self.folders:
            old = self._any_path()
            new = f"{self.random.choice(sorted(self.folders.values()))}/{old.partition('/')[2]}"
            self.objects[new] = self.objects.pop(old)
            self.encrypted |= {new} if old in self.encrypted else set()

    def set_field(self):
        if self.objects:
            obj = self.objects[self._any_path()]
            assign(obj, *samples.option(obj["kind"], self.random, valid=self.is_new or self.random.random() < 0.85))

    def set_metadata(self):
        if not self.objects:
            return
        obj, field = self.objects[self._any_path()], self.random.choice(["labels", "annotations"])
        marker, value = self.random.choice(_MARKERS)
        choices = [(field, K + marker, value), (field, K + marker, ABSENT), (field, "tier", self.random.choice("abc"))]
        choices += [("annotations", "note", self.random.choice(_EXPRESSIONS + ["${UNSET}"] * (not self.is_new)))] * 2
        field, key, value = self.random.choice(choices)
        assign(obj, ("metadata", field, key), value)

    def set_spec(self):
        if self.specs:
            field = self.random.choice(sorted(_SPEC_OPTIONS))
            assign(self.random.choice(list(self.specs.values())), (field,), self.random.choice(_SPEC_OPTIONS[field]))

    def set_overlay(self):
        folder = self.random.choice(sorted(self.folders.values()) or ["apps"])
        generated = {"name": f"{folder}-generated", "namespace": NS}
        options = [
            {"labels": [{"pairs": {"part": self.random.choice("xy")}, "includeSelectors": self.random.random() < 0.3}]},
            {"configMapGenerator": [{**generated, "literals": [f"size={self.random.randint(1, 3)}"]}]},
            {"secretGenerator": [{**generated, "envs": ["secret.env"]}]},
            {"images": [{"name": "example.test/app", "newTag": self.random.choice(["7", 7, 1.10, 20240101.1])}]},
        ]
        self.overlays[folder] = self.overlays.get(folder, {}) | self.random.choice(options)

    def set_variable(self):
        name, value = self.random.choice([("COLOUR", "red"), ("SHADE", "dark"), ("COLOUR", ""), ("COLOUR", "a b")])
        self.variables[name] = value

    def set_secret(self):
        value = f"{CANARY}-{self.random.choice(['bbb', 'longer-one'])}"
        secrets = [obj for obj in self.objects.values() if obj["kind"] == "Secret"]
        if secrets and self.random.random() < 0.6:
            assign(self.random.choice(secrets), ("stringData", self.random.choice(["password", "extra"])), value)
        else:
            self.secret_variables["TOKEN"] = value

    def add_ignore_rule(self):
        self.ignore_rules += self.random.sample(_IGNORE_RULES, self.random.randint(1, 2))

    def change_kustomizations(self):
        """Remove, rename or add one."""
        new = f"added-{next(self.names)}"
        if self.specs and self.random.random() < 0.7:
            old = self.random.choice(sorted(self.specs))
            spec, folder = self.specs.pop(old), self.folders.pop(old)
            if self.random.random() < 0.5:
                self.specs[new], self.folders[new] = spec, folder
        else:
            self.specs[new], self.folders[new] = self._new_spec(), new
            self.add_object()

    def edit_by_hand(self):
        """By kubectl, whose fields Flux takes over, or by another manager, whose extra fields stay."""
        plain = [name for name, spec in self.specs.items() if not spec.keys() & {"namePrefix", "nameSuffix", "patches"}]
        applied = [
            obj
            for path, obj in self.objects.items()
            if path.partition("/")[0] in plain and not any(word in repr(obj) for word in ("reconcile", "Ignore"))
        ]
        if not applied:
            return
        obj = self.random.choice(applied)
        stub = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
        stub["metadata"] = {key: obj["metadata"][key] for key in ("name", "namespace") if key in obj["metadata"]}
        marker, value = self.random.choice(_MARKERS)
        choices = [(("metadata", "labels", "tier"), "by-hand"), (("metadata", "annotations", K + marker), value)]
        choices += samples.BY_HAND.get(obj["kind"], []) * 2
        assign(stub, *self.random.choice(choices))
        verb = self.random.choice(["patch"] * 5 + ["apply"] * 3 + ["delete"])
        yield ByHand(verb, stub, self.random.choice(["kubectl-edit", "kubectl", "autoscaler", "autoscaler"]))

    def _new_spec(self):
        holders = [{"kind": kind, "name": "variables"} for kind in ("ConfigMap", "Secret")]
        substitutes = {"postBuild": {"substituteFrom": holders, "substitute": {"INLINE": "here"}}}
        return {"decryption": SOPS, **(substitutes if self.random.random() < 0.7 else {})}

    def _any_path(self):
        return self.random.choice(sorted(self.objects))
