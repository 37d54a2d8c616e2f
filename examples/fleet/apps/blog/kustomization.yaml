apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: blog
resources:
  - ../../base/registry
  - cache.yaml
  - deployment.yaml
  - service.yaml
  - settings.yaml
