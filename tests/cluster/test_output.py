"""The formats of a diff."""

import json
from pathlib import Path

import jsonschema
import pytest

from scripts.testbed.manifests import config_map, deployment, secret
from tests.support.result import load_documents

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/schema.json").read_text())


@pytest.fixture
def changed(site):
    ns = site.namespace
    script = "".join(f"\tline {n} \n" for n in range(40))
    site.applied(
        deployment("web", ns),
        config_map("script", ns, {"run.sh": script}),
        secret("db", ns, {"password": "one", "old": "x"}),
        config_map("old", ns),
        config_map("same", ns),
    )
    site.write(
        "apps/all.yaml",
        deployment("web", ns, image="example.test/app:2"),
        config_map("script", ns, {"run.sh": script.replace("line 20", "edit")}),
        secret("db", ns, {"password": "two"}),
        secret("new", ns, {"token": "three"}),
        config_map("same", ns),
    )
    return site


def test_the_default_output_reads_like_kubectls(changed):
    result = changed.run("diff", "ks", "apps")
    assert (result.code, result.stderr) == (1, "")
    assert result.stdout.replace(changed.namespace, "shop").replace("\t", "→").replace(" \n", "\n") == (
        """\
risk restart: Deployment/shop/web: its pods roll, since an image changes

kustomization shop/apps (./apps)
deployment.apps/web configured (namespace shop)
--- live/shop/deployment.apps/web
+++ merged/shop/deployment.apps/web
@@ -24,7 +24,7 @@ spec.template.spec.containers[app]
         app: web
     spec:
       containers:
-      - image: example.test/app:1
+      - image: example.test/app:2
         imagePullPolicy: IfNotPresent
         name: app
         ports:
configmap/script configured (namespace shop)
--- live/shop/configmap/script
+++ merged/shop/configmap/script
@@ -21,7 +21,7 @@ data.run.sh
     →line 17
     →line 18
     →line 19
-    →line 20
+    →edit
     →line 21
     →line 22
     →line 23
secret/db configured (namespace shop): password changed, old removed, values hidden
secret/new created (namespace shop)
--- live/shop/secret/new
+++ merged/shop/secret/new
@@ -0,0 +1,10 @@
+apiVersion: v1
+kind: Secret
+metadata:
+  labels:
+    kustomize.toolkit.fluxcd.io/name: apps
+    kustomize.toolkit.fluxcd.io/namespace: shop
+  name: new
+  namespace: shop
+stringData:
+  token: ***
configmap/old deleted (namespace shop)

1 created, 3 configured, 1 deleted, 1 unchanged; context operator, Flux 2.9 (assumed)
"""
    )


def test_flux_and_name_formats_keep_the_lines_that_scripts_read(changed):
    ns = changed.namespace
    marked = [line for line in changed.run("diff", "apps", "-o", "flux").stdout.splitlines() if line.startswith("►")]
    assert marked == [
        f"► Deployment/{ns}/web drifted",
        f"► ConfigMap/{ns}/script drifted",
        f"► Secret/{ns}/db drifted",
        f"► Secret/{ns}/new created",
        f"► ConfigMap/{ns}/old deleted",
    ]
    names = ["deployment.apps/web", "configmap/script", "secret/db", "secret/new", "configmap/old"]
    assert changed.run("diff", "apps", "-o", "name").stdout.split() == names


def test_json_and_yaml_are_one_report_that_the_schema_describes(changed):
    changed.write("apps/bad.yaml", deployment("bad", changed.namespace, replicas=-1))
    report = changed.diff("apps").report
    assert report["summary"] == {"created": 1, "configured": 3, "deleted": 1, "failed": 1, "unchanged": 1}
    assert load_documents(changed.run("diff", "apps", "-o", "yaml").stdout) == [report]
    jsonschema.validate(report, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report | {"summary": {"drifted": 1}}, SCHEMA)


def test_the_schema_describes_the_other_reports_too(changed):
    changed.encrypt("apps/broken.yaml", secret("broken", changed.namespace, {"a": "b"}))
    changed.edit("apps/broken.yaml", "iv:", "iv:!")
    for arguments in (["check"], ["trace", "secret/db", "deploy/web", "cm/absent"]):
        report = changed.run(*arguments, "-o", "json").report
        assert report["problems"]
        jsonschema.validate(report, SCHEMA)
