"""Random kustomize trees. Names and namespaces are few, so that objects often clash or refer to each other."""

import json

import yaml

NAMESPACES = ["shop", "blog", "default", "mail", "wiki", "chat"]
RBAC = "rbac.authorization.k8s.io"


class RandomTree:
    """Writes `count` application folders under `root`/apps. The more `names` there are, the fewer objects meet."""

    def __init__(self, root, chance, count, names):
        self.root = root
        self.chance = chance
        self.names = [f"n{number}" for number in range(names)]
        self.folders = [f"apps/app{number}" for number in range(count)]
        self._serial = 0
        self.write("component/kustomization.yaml", {"kind": "Component", "resources": ["policy.yaml"]})
        self.write("component/policy.yaml", manifest("example.test/v1", "Policy", "${APP}"))
        for folder in self.folders:
            self._write_application(folder)

    def write(self, path, *documents):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(yaml.safe_dump_all(documents))

    def write_top(self):
        """One Kustomization, `top`, of all the applications and a file of many objects, at times through a base."""
        self.write("apps/many.yaml", *(self._object() for _ in range(8)))
        entries = [*(folder.removeprefix("apps/") for folder in self.folders), "many.yaml"]
        self.chance.shuffle(entries)
        self.write("apps/kustomization.yaml", {"resources": entries, **self._steps(0.1)})
        self.write("top/kustomization.yaml", {"resources": ["../apps"], **self._steps(0.1)})

    def _write_application(self, folder):
        chance = self.chance
        self.write(f"{folder}/all.yaml", *(self._object() for _ in range(chance.randint(1, 4))))
        document = {"resources": ["all.yaml"], **self._steps(0.4)}
        if chance.random() < 0.3:
            generator = chance.choice(["configMapGenerator", "secretGenerator"])
            document[generator] = [{"name": chance.choice(self.names), "literals": [f"folder={folder}"]}]
        if chance.random() < 0.1:
            document["components"] = ["../../component"]
        self.write(f"{folder}/kustomization.yaml", document)

    def _steps(self, odds):
        chance = self.chance
        env = {"spec": {"template": {"spec": {"containers": [{"name": "app", "env": [{"name": "B", "value": "b"}]}]}}}}
        patches = [
            merge_patch("apps/v1", "Deployment", **env),
            merge_patch("example.test/v1", "Widget", spec={"items": [{"name": "b"}]}),
            merge_patch("example.test/v1", "Widget", spec={"embedded": env}),
            merge_patch("v1", "ConfigMap", data={"patched": "yes"}),
            json_patch("ServiceAccount", "add", "/automountServiceAccountToken", False),
        ]
        rare = [
            {"namePrefix": "x-"},
            {"patches": [json_patch("ConfigMap", "replace", "/metadata/name", chance.choice(self.names))]},
            {"patches": [merge_patch("example.test/v1", "Widget", **{"$patch": "delete"})]},
            {"buildMetadata": ["originAnnotations"]},
            {"replicas": [{"name": chance.choice(self.names), "count": 3}]},
        ]
        steps = {
            "namespace": chance.choice(NAMESPACES),
            "patches": chance.sample(patches, 2),
            "labels": [{"pairs": {"team": "a"}, "includeSelectors": True}],
            "images": [{"name": "example.test/app", "newTag": "2"}],
        }
        chosen = {field: value for field, value in steps.items() if chance.random() < odds}
        return chosen | (chance.choice(rare) if chance.random() < 0.03 else {})

    def _object(self):
        chance = self.chance
        self._serial += 1
        shared, other = chance.choice(self.names), chance.choice(self.names)
        own = shared if chance.random() < 0.05 else f"own{self._serial}"
        container = {
            "name": "app",
            "image": "example.test/app:1",
            "env": [{"name": "A", "value": "a"}],
            "envFrom": [{"configMapRef": {"name": shared}}, {"secretRef": {"name": other}}],
        }
        pod = {"template": {"spec": {"serviceAccountName": other, "containers": [container]}}}
        subjects = [{"kind": "ServiceAccount", "name": shared, "namespace": chance.choice(NAMESPACES)}]
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"}
        webhook = {"name": "a", "clientConfig": {"service": {"name": shared}}}
        embedded = manifest("apps/v1", "Deployment", own, spec=pod) if chance.random() < 0.3 else {}
        made = chance.choice(
            [
                manifest("apps/v1", "Deployment", own, spec=pod),
                manifest("apps/v1", "Deployment", own, spec=pod),
                manifest("v1", "ConfigMap", own, data={"text": "one\n---\ntwo\n"}),
                manifest("v1", "ServiceAccount", shared),
                manifest("v1", "Service", shared, spec={"ports": [{"port": 80}]}),
                manifest(f"{RBAC}/v1", chance.choice(["RoleBinding", "ClusterRoleBinding"]), own)
                | {"subjects": subjects, "roleRef": role},
                manifest(f"{RBAC}/v1", "ClusterRole", own, rules=[{"resourceNames": [shared]}]),
                manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", own, webhooks=[webhook]),
                manifest("example.test/v1", "Widget", own, spec={"items": [{"name": "a"}], "embedded": embedded}),
            ]
        )
        if chance.random() < 0.6:
            made["metadata"]["namespace"] = chance.choice(NAMESPACES[:3])
        return {"apiVersion": "v1", "kind": "List", "items": [made]} if chance.random() < 0.03 else made


def manifest(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def merge_patch(api_version, kind, **fields):
    return {"target": {"kind": kind}, "patch": json.dumps(manifest(api_version, kind, "any", **fields))}


def json_patch(kind, operation, path, value):
    return {"target": {"kind": kind}, "patch": json.dumps([{"op": operation, "path": path, "value": value}])}
