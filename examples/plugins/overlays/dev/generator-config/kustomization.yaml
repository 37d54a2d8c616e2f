apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../base
patches:
  - target:
      kind: SecretFetcher
    patch: |
      - op: replace
        path: /argsOneLiner
        value: dev password token
