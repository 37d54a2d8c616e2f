"""Every field of a HelmRelease's spec, by whether it can change which objects exist or what they hold.

A test fails when the CRD has a field that is in neither list. The lists name the schema's leaves, without list indexes.
"""


def _under(parent: str, names: str) -> list[str]:
    return [f"{parent}.{name}" for name in names.split()]


_TARGET = "annotationSelector group kind labelSelector name namespace version"
_WAITING = "disableWait disableWaitForJobs timeout"
_RETRYING = "remediation.ignoreTestFailures strategy.retryInterval"

OBEYED = frozenset(
    [
        *_under("chart.spec", "chart version reconcileStrategy valuesFiles ignoreMissingValuesFiles"),
        *_under("chart.spec.sourceRef", "kind name namespace"),
        *_under("chartRef", "kind name namespace"),
        # These are copied to the HelmChart. A change raises its generation, which valuesFiles puts in the version.
        *("interval", "chart.spec.interval", "chart.spec.verify.provider", "chart.spec.verify.secretRef.name"),
        *("releaseName", "targetNamespace", "storageNamespace", "suspend", "serviceAccountName"),
        "values",
        *_under("valuesFrom", "kind name valuesKey targetPath literal optional"),
        *_under("commonMetadata", "labels annotations"),
        "postRenderStrategy",
        *_under("postRenderers.kustomize.images", "name newName newTag digest"),
        "postRenderers.kustomize.patches.patch",
        *_under("postRenderers.kustomize.patches.target", _TARGET),
        *_under("install", "crds createNamespace disableHooks disableSchemaValidation serverSideApply"),
        *_under("upgrade", "crds disableHooks disableSchemaValidation serverSideApply"),
        *_under("upgrade", "preserveValues chartNameChangeStrategy"),
        *("install.disableTakeOwnership", "upgrade.disableTakeOwnership", "upgrade.force"),
        # These decide what stays of an upgrade in which the server refuses an object.
        *_under("upgrade", "cleanupOnFail strategy.name"),
        *_under("upgrade.remediation", "remediateLastFailure retries strategy"),
        *_under("uninstall", "deletionPropagation disableHooks"),
        *_under("test", "enable filters.name filters.exclude"),
        *_under("driftDetection", "mode ignore.paths"),
        *_under("driftDetection.ignore.target", _TARGET),
        *_under("kubeConfig", "secretRef.name secretRef.key configMapRef.name"),
    ]
)

NO_EFFECT = frozenset(
    [
        # These decide when Flux acts, and how long it waits.
        *("timeout", "persistentClient", "waitStrategy.name", "test.timeout"),
        *_under("dependsOn", "name namespace readyExpr"),
        *_under("healthCheckExprs", "apiVersion kind current failed inProgress"),
        *_under("install", _WAITING),
        *_under("upgrade", _WAITING),
        *_under("uninstall", "disableWait timeout"),
        # These matter only after a failure.
        *_under("install", f"{_RETRYING} remediation.remediateLastFailure remediation.retries strategy.name"),
        *_under("upgrade", _RETRYING),
        *_under("rollback", f"{_WAITING} cleanupOnFail disableHooks force recreate serverSideApply"),
        "test.ignoreFailures",
        # These decide whether Helm may apply the rendered objects, but not what is rendered.
        *("install.disableOpenAPIValidation", "upgrade.disableOpenAPIValidation"),
        # These concern Flux's and Helm's own records.
        *("maxHistory", "install.replace", "uninstall.keepHistory"),
        *_under("chart.metadata", "labels annotations"),
        # helm-controller does not read these.
        *("install.skipCRDs", "chart.spec.sourceRef.apiVersion", "chartRef.apiVersion"),
    ]
)
