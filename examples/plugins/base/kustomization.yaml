apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Kustomize alone needs `resources` here: with `generators` it runs the plugin before any overlay can patch it.
generators:
  - secret-fetcher.yaml
