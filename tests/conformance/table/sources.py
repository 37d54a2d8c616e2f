"""What reaches the build: ignore rules, sparse checkouts, includes, generated artifacts, the top kustomization."""

import json

import yaml

from scripts.testbed.manifests import deployment, manifest, overlay
from tests.conformance.scenario import NS, ByHand, Scenario, kustomization, source
from tests.conformance.table.parts import KEEP, conf, stub

NESTED = {"apps/a.yaml": conf("a"), "apps/test/t.yaml": conf("t"), "apps/test/x/test/u.yaml": conf("u")}
LEVELS = {"base/top.yaml": conf("top"), "base/x/mid.yaml": conf("mid"), "base/x/y/deep.yaml": conf("deep")}
WEB = deployment("web", NS)
ADDS_A_VARIABLE = stub(WEB, spec={"template": {"spec": {"containers": [{"name": "app", "env": [{"name": "A"}]}]}}})
WIDGET_TYPE = {"group": "example.test", "version": "v1", "kind": "Widget"}
SCHEMA = json.dumps(
    {"definitions": {"v1.Widget": {"type": "object", "x-kubernetes-group-version-kind": [WIDGET_TYPE]}}}
)
PATCHED = {"patches": [{"patch": yaml.safe_dump(ADDS_A_VARIABLE)}]}
GENERATED = {"ArtifactGenerator/bundler": "created", "Kustomization/apps": "configured"}


def ignore_rules(rules, *pruned):
    expected = {f"ConfigMap/{name}": "deleted" for name in pruned}
    return Scenario(f"the ignore rules {rules.split()} are go-git's", NESTED, {".sourceignore": rules}, expected)


def including(**entry):
    include = [{"repository": {"name": "lib"}, "fromPath": "shared", "toPath": "apps/shared", **entry}]
    return {"cluster/fleet.yaml": [source(include=include), source("lib")]}


def generating(name, files, rules, *created, fails=False):
    """Commit B moves the Kustomization to an artifact that `rules` assemble from `files`."""
    spec = {
        "sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}],
        "artifacts": [{"name": "bundle", "copy": [{"to": "@artifact/", **rule} for rule in rules]}],
    }
    generator = manifest("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "bundler", NS, spec=spec)
    apps = kustomization(path="./", sourceRef={"kind": "ExternalArtifact", "name": "bundle"})
    expected = GENERATED | {f"ConfigMap/{name}": "created" for name in created}
    return Scenario(name, KEEP, files | {"cluster/apps.yaml": [apps, generator]}, expected, fails)


SCENARIOS = [
    ignore_rules("/**\n!/apps/test/\n"),
    ignore_rules("apps/**.yaml\n"),
    ignore_rules("/apps/*\n!/apps/**.yaml\n!/apps/test/\n", "a"),
    ignore_rules("**/test/*.yaml\n", "t"),
    ignore_rules("apps/[!t]*.yaml\n"),
    ignore_rules("test/\r\n!u.yaml\r\n", "t"),
    Scenario(
        "one pattern switches the default rules off",
        {"apps/a.yaml": conf("a")},
        {"apps/.sops.yaml": {"creation_rules": []}, ".sourceignore": "/docs\n"},
        {},
        fails=True,
    ),
    Scenario("an emptied folder is missing", {"apps/a.yaml": conf("a")}, {"apps/a.yaml": None}, {}, fails=True),
    Scenario(
        "a file that git ignores is not applied",
        KEEP,
        {"apps/local.yaml": conf(), ".gitignore": "local.yaml\n"},
        {},
        says="local.yaml",
    ),
    Scenario(
        "a sparse checkout lacks the .sourceignore above it",
        {"apps/a.yaml": conf("a")},
        {"cluster/fleet.yaml": source(sparseCheckout=["apps"]), ".sourceignore": "b.yaml\n", "apps/b.yaml": conf("b")},
        {"GitRepository/fleet": "configured", "ConfigMap/b": "created"},
    ),
    Scenario(
        "a sparse checkout takes every path that starts alike",
        {"apps/kustomization.yaml": overlay("../apps-base/a.yaml"), "apps-base/a.yaml": conf("a")},
        {"cluster/fleet.yaml": source(sparseCheckout=["apps"])},
        {"GitRepository/fleet": "configured"},
    ),
    Scenario(
        "a sparse checkout of a removed folder breaks the source",
        {"cluster/fleet.yaml": source(sparseCheckout=["apps", "base"]), "base/.keep": "", **KEEP},
        {"base/.keep": None, "apps/a.yaml": conf("a")},
        {},
        fails=True,
        says="base",
    ),
    Scenario(
        "an included folder is applied",
        KEEP,
        including() | {"shared/b.yaml": conf("b")},
        {"GitRepository/fleet": "configured", "GitRepository/lib": "created", "ConfigMap/b": "created"},
    ),
    Scenario(
        "an include of a removed folder breaks the source",
        KEEP | including() | {"shared/b.yaml": conf("b")},
        {"shared/b.yaml": None},
        {},
        fails=True,
        built={"apps": [conf("b")]},
    ),
    Scenario(
        "an include cannot land on a folder that exists",
        KEEP,
        including(toPath="apps") | {"shared/b.yaml": conf("b")},
        {"GitRepository/fleet": "configured", "GitRepository/lib": "created"},
        fails=True,
    ),
    generating("** in a copy is one level", LEVELS, [{"from": "@repo/base/**/*.yaml"}], "mid"),
    generating("a trailing ** copies whole folders", LEVELS, [{"from": "@repo/base/**"}], "top", "mid", "deep"),
    generating(
        "exclude takes ** for any depth", LEVELS, [{"from": "@repo/base/**", "exclude": ["x/**/d*"]}], "top", "mid"
    ),
    generating(
        "a copy that excludes all fails", LEVELS, [{"from": "@repo/base/*.yaml", "exclude": ["t*"]}], fails=True
    ),
    generating(
        "Merge merges matched files, and overwrites those inside matched folders",
        {
            **{f"base/{path}.yaml": conf(path[-1]) | {"data": {"base": "1"}} for path in ("a", "sub/b")},
            **{f"prod/{path}.yaml": conf(path[-1]) for path in ("a", "sub/b")},
        },
        [{"from": "@repo/base/**"}, {"from": "@repo/prod/**", "strategy": "Merge"}],
        "a",
        "b",
    ),
    generating(
        "the default rules hold for a generated artifact",
        {".sourceignore": "/docs\n", "base/.sops.yaml": {"creation_rules": []}, "base/a.yaml": conf("a")},
        [{"from": "@repo/base/**"}],
        "a",
    ),
    generating("braces in a copy are literal", LEVELS, [{"from": "@repo/base/{top,x}*"}], fails=True),
    Scenario(
        "a suspended source passes no commit on",
        {"apps/a.yaml": conf("a"), "cluster/apps.yaml": kustomization(source="paused")},
        {"apps/b.yaml": conf("b")},
        {"ConfigMap/b": "created"},
        says="suspended",
        first=(ByHand("apply", source("paused"), "flux"),),
        drift=(ByHand("patch", stub(source("paused"), spec={"suspend": True}), "flux"),),
    ),
    Scenario(
        "a number in the top kustomization file is spelled anew",
        {"apps/web.yaml": WEB},
        {"apps/kustomization.yaml": "resources: [web.yaml]\nimages: [{name: example.test/app, newTag: 20240101.1}]\n"},
        {"Deployment/web": "configured"},
        says="2.0240102e+07",
    ),
    Scenario(
        "a custom schema adds to the built-in merge keys",
        {"apps/web.yaml": WEB},
        {
            "apps/schema.json": SCHEMA,
            "apps/kustomization.yaml": overlay("web.yaml", openapi={"path": "schema.json"}, **PATCHED),
        },
        {"Deployment/web": "configured"},
    ),
    Scenario(
        "so does the custom schema of a base",
        {"apps/web.yaml": WEB},
        {
            "base/schema.json": SCHEMA,
            "base/web.yaml": WEB,
            "base/kustomization.yaml": overlay("web.yaml", openapi={"path": "schema.json"}),
            "apps/kustomization.yaml": overlay("../base", **PATCHED),
        },
        {"Deployment/web": "configured"},
    ),
]
