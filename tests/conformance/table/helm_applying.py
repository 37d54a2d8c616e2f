"""What Helm does to the cluster: drift, failures, moves, reinstalls and uninstalls."""

from scripts.testbed.manifests import config_map
from tests.conformance.scenario import NS, ByHand
from tests.conformance.table.parts import conf
from tests.conformance.table.releases import (
    COLOUR,
    chart,
    coloured,
    configured,
    edited,
    hook,
    release,
    releases,
    rendered,
    scenario,
    upgraded,
)

POLICY = "helm.sh/resource-policy"
CLIENT_SIDE = {"serverSideApply": False}
CORRECTS = {"mode": "enabled"}
IGNORES = CORRECTS | {"ignore": [{"paths": ["/data/colour"], "target": {"kind": "ConfigMap"}}]}
KEPT = {
    "all": COLOUR,
    **{value: rendered(f"{{{{ .Release.Name }}}}-{value}", {POLICY: value}) for value in ("keep", "other")},
}
CLEANS_UP = {"all": COLOUR, "hook": hook("{{ .Release.Name }}-cleanup", "pre-delete")}
SHARED = "{{ if .Values.owns }}\n" + rendered("shared") + "{{ end }}\n"
KEY = rendered("{{ .Release.Name }}-key").replace("  a:", "  {{ .Values.key | default `a` }}:")
GROWS = {
    "a": COLOUR,
    "b": "{{ if .Values.key }}\n" + KEY + "{{ end }}\n",
    "c": rendered("{{ .Release.Name }}-late", colour=".Values.colour"),
}
BAD = {"colour": "red", "key": "not valid"}


def owning(owner):
    return releases(*(release(name, values={"owns": name == owner}) for name in ("web", "other")))


def named(strategy, chart):
    return coloured("blue", strategy.lower(), chart=chart, upgrade={"chartNameChangeStrategy": strategy})


def three_ways(colour):
    """With server-side apply, with Helm's patch, and with force."""
    forced = coloured(colour, "forced", install=CLIENT_SIDE, upgrade={"force": True})
    return releases(coloured(colour), coloured(colour, "patched", install=CLIENT_SIDE), forced)


def uninstalled_with(more):
    removes = {"remediation": {"remediateLastFailure": True}}
    failing = release(values=BAD, install=removes, valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    return releases(failing, config_map("values", NS, {"values.yaml": "colour: blue", **more}))


SCENARIOS = [
    scenario(
        "drift is undone only where detection is enabled and no rule ignores it",
        chart(rendered(colour="`blue`", size="`small`"))
        | releases(
            *(release(name, driftDetection=CORRECTS) for name in ("web", "gone")),
            *(release(name, driftDetection=IGNORES) for name in ("ignored", "partly")),
            release("warned", driftDetection={"mode": "warn"}),
        ),
        {"README.md": "words"},
        configured("ConfigMap/web", "ConfigMap/partly") | {"ConfigMap/gone": "created"},
        says="it has drifted",
        drift=(
            *(edited(name, colour="red") for name in ("web", "ignored", "warned")),
            edited("partly", colour="red", size="large"),
            ByHand("delete", conf("gone")),
        ),
    ),
    scenario(
        "an upgrade undoes drift, and force also removes what others added",
        chart(
            rendered(size="`small`", colour=".Values.colour", empty=".Values.absent")
            + "{{ if eq .Values.colour `blue` }}  old: a{{ end }}\n"
        )
        | three_ways("blue"),
        three_ways("red"),
        upgraded("web", "patched", "forced"),
        says="upgrade.force replaces",
        drift=tuple(edited(name, size="large", added="yes") for name in ("web", "patched", "forced")),
    ),
    scenario(
        "an object that cannot be created stops an upgrade there, and a rollback undoes the rest",
        chart(GROWS) | releases(coloured("blue"), coloured("blue", "undone")),
        releases(release(values=BAD), release("undone", values=BAD, upgrade={"remediation": {"retries": 1}})),
        upgraded("web", "undone")
        | configured("ConfigMap/web-late", "ConfigMap/undone-late")
        | dict.fromkeys(["ConfigMap/web-key", "ConfigMap/undone-key"], "failed"),
        fails=True,
        says="held up",
    ),
    scenario(
        "a stalled release stays as it is until it is edited",
        chart({"all": COLOUR, "key": KEY}) | releases(release(values=BAD), release("mended", values=BAD)),
        releases(release(values=BAD), coloured("red", "mended")),
        {"HelmRelease/mended": "configured", "ConfigMap/mended-key": "created"},
        says="web is stalled",
        starts_failing=True,
    ),
    scenario(
        "so does one that Flux has uninstalled, although its ConfigMap of values gets another key",
        chart({"all": COLOUR, "key": KEY}) | uninstalled_with({}),
        uninstalled_with({"unread": "x"}),
        configured("ConfigMap/values"),
        says="web is stalled",
        starts_failing=True,
    ),
    scenario(
        "an object moves between releases",
        chart({"all": COLOUR, "shared": SHARED}, {"colour": "blue"}) | owning("web"),
        owning("other"),
        configured("HelmRelease/web", "HelmRelease/other") | {"ConfigMap/shared": "moved"},
        says="it moves from",
    ),
    scenario(
        "objects move between a release and a Kustomization",
        chart(rendered("leaves")) | releases(release()) | {"apps/conf.yaml": config_map("joins", NS)},
        chart(rendered("joins"), version="1.1.0") | {"apps/conf.yaml": config_map("leaves", NS)},
        dict.fromkeys(["ConfigMap/joins", "ConfigMap/leaves"], "moved"),
    ),
    scenario(
        "disableTakeOwnership refuses an object that exists, before anything is applied",
        chart({"all": COLOUR, "shared": SHARED}) | releases(coloured("blue")),
        releases(release(values={"owns": True}, upgrade={"disableTakeOwnership": True})),
        upgraded("web") | {"ConfigMap/shared": "failed"},
        fails=True,
        first=(ByHand("apply", conf("shared")),),
    ),
    scenario(
        "a new release name reinstalls",
        chart({"all": COLOUR, "fixed": rendered("fixed"), "kept": rendered("kept", {POLICY: "keep"})})
        | releases(release()),
        releases(release(releaseName="renamed")),
        configured("HelmRelease/web", "ConfigMap/kept")
        | {"ConfigMap/web": "deleted", "ConfigMap/renamed": "created", "ConfigMap/fixed": "replaced"},
    ),
    scenario(
        "a reinstall loses what was added by hand",
        chart(rendered("fixed")) | releases(release()),
        releases(release(releaseName="renamed")),
        {"HelmRelease/web": "configured", "ConfigMap/fixed": "replaced"},
        says='"/data/added"',
        drift=(edited("fixed", added="yes"),),
    ),
    scenario(
        "a renamed HelmRelease is uninstalled, and the new one installed",
        chart(COLOUR) | releases(release()),
        releases(release("renamed")),
        {
            f"{kind}/{name}": action
            for kind in ("HelmRelease", "ConfigMap")
            for name, action in (("web", "deleted"), ("renamed", "created"))
        },
    ),
    scenario(
        "a renamed HelmRelease that keeps its release name races with the uninstall",
        chart(COLOUR) | releases(coloured("blue")),
        releases(coloured("blue", "renamed", releaseName="web")),
        {"HelmRelease/web": "deleted", "HelmRelease/renamed": "created", "ConfigMap/web": "moved"},
        says="it moves from",
    ),
    scenario(
        "a new chart name reinstalls, unless the strategy is InPlaceUpdate",
        chart(COLOUR) | chart(COLOUR, name="next") | releases(named("Reinstall", "web"), named("InPlaceUpdate", "web")),
        releases(named("Reinstall", "next"), named("InPlaceUpdate", "next")),
        configured("HelmRelease/reinstall", "HelmRelease/inplaceupdate") | {"ConfigMap/reinstall": "replaced"},
    ),
    scenario(
        "any resource policy keeps an object at an uninstall, and only keep at an upgrade",
        chart(KEPT, {"colour": "blue"}) | releases(release(), release("gone")),
        {"charts/web/templates/keep.yaml": None, "charts/web/templates/other.yaml": None}
        | chart(COLOUR, version="1.1.0")
        | releases(release()),
        dict.fromkeys(["HelmRelease/gone", "ConfigMap/gone", "ConfigMap/web-other"], "deleted")
        | dict.fromkeys(["ConfigMap/web-keep", "ConfigMap/gone-keep", "ConfigMap/gone-other"], "skipped"),
    ),
    scenario(
        "an uninstall runs its hooks unless they are disabled, and deletes even with propagation orphan",
        chart(CLEANS_UP)
        | releases(release(), release("quiet", uninstall={"disableHooks": True, "deletionPropagation": "orphan"})),
        {"apps/releases.yaml": None},
        dict.fromkeys(upgraded("web", "quiet"), "deleted") | {"ConfigMap/web-cleanup": "created"},
    ),
    scenario(
        "a release that is suspended, or whose service account is gone, is not uninstalled",
        chart(COLOUR) | releases(release(), release("paused")),
        {"apps/releases.yaml": None},
        dict.fromkeys(["HelmRelease/web", "HelmRelease/paused"], "deleted")
        | dict.fromkeys(["ConfigMap/web", "ConfigMap/paused"], "skipped"),
        drift=(
            ByHand("patch", release() | {"spec": {"serviceAccountName": "gone"}}, "tenant"),
            ByHand("patch", release("paused") | {"spec": {"suspend": True}}, "flux"),
        ),
    ),
]
