"""API versions that a release of Kubernetes, or a CRD, does not serve."""

import pytest

from kubectl_fluxdiff.forecast.api_server.served import why_not_served
from scripts.testbed.manifests import custom_resource_definition, manifest


@pytest.mark.parametrize(
    ("api_version", "kind", "release", "ending"),
    [
        ("batch/v1beta1", "CronJob", "1.25", "which was removed in 1.25; use batch/v1"),
        ("extensions/v1beta1", "Ingress", "v1.33.2", "which was removed in 1.22; use networking.k8s.io/v1"),
        ("autoscaling/v2beta2", "HorizontalPodAutoscaler", "1.30", "which was removed in 1.26; use autoscaling/v2"),
        ("policy/v1beta1", "PodSecurityPolicy", "1.30.1-gke.5", "which was removed in 1.25"),
        ("resource.k8s.io/v1", "DeviceClass", "1.33", "which arrives in 1.34; use resource.k8s.io/v1beta2"),
        ("apps/v2", "Deployment", "1.33", "does not serve Deployment in apps/v2; use apps/v1"),
    ],
)
def test_version_that_the_release_lacks_is_named_with_the_one_to_use(api_version, kind, release, ending):
    assert why_not_served(manifest(api_version, kind, "a"), release).endswith(ending)


@pytest.mark.parametrize(
    ("api_version", "kind", "release"),
    [
        ("batch/v1beta1", "CronJob", "1.24"),
        ("batch/v1beta1", "CronJob", None),
        ("apps/v2", "Deployment", "1.99"),
        ("apps/${VERSION}", "Deployment", "1.33"),
        ("resource.k8s.io/v1beta2", "DeviceClass", "1.99"),
        ("resource.k8s.io/v1alpha2", "ResourceClaim", "1.30"),
        ("serving.knative.dev/v1", "Service", "1.33"),
        ("helm.toolkit.fluxcd.io/v2beta1", "HelmRelease", "1.33"),
    ],
)
def test_version_that_may_be_served_passes(api_version, kind, release):
    assert why_not_served(manifest(api_version, kind, "a"), release) is None


@pytest.mark.parametrize(("version", "served"), [("v1", True), ("v2beta1", True), ("v1alpha1", False), ("v3", False)])
def test_crd_says_which_versions_it_serves(version, served):
    crd = custom_resource_definition("Widget", "example.test")
    crd["spec"]["versions"] += [{"name": "v2beta1", "served": True}, {"name": "v1alpha1", "served": False}]
    reason = f"the CRD of Widget does not serve example.test/{version}; use example.test/v1"
    assert why_not_served(manifest(f"example.test/{version}", "Widget", "a"), None, crd) == (None if served else reason)


@pytest.mark.parametrize(
    ("api_version", "kind", "meant"),
    [
        ("v1", "Configmap", "ConfigMap in v1"),
        ("apps/v1", "Deploymnet", "Deployment in apps/v1"),
        ("v1", "Secert", "Secret in v1"),
        ("batch/v1", "Jobs", "Job in batch/v1"),
        ("helm.toolkit.fluxcd.io/v2", "Helmrelease", "HelmRelease in helm.toolkit.fluxcd.io/v2"),
        ("source.toolkit.fluxcd.io/v1", "Mirror", None),
        ("v1", "Deployment", "Deployment in apps/v1"),
        ("app/v1", "Deployment", "Deployment in apps/v1"),
        ("networking.k8s.io/v1", "ingress", "Ingress in networking.k8s.io/v1"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", None),
        ("policy/v1beta1", "PodSecurityPolicy", None),
        ("apps/v1", "FutureSet", None),
        ("apps/v1", "${KIND}", None),
        ("example.test/v1", "Configmap", None),
    ],
)
def test_a_misspelt_built_in_kind_is_refused_in_any_release(api_version, kind, meant):
    reason = (
        f"{'Flux' if 'flux' in api_version else 'Kubernetes'} has no {kind} in {api_version}; did you mean {meant}?"
    )
    assert why_not_served(manifest(api_version, kind, "a"), None) == (meant and reason)
