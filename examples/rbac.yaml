# The roles that docs/ci.md describes. Add each kind that you deploy where a comment says so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fluxdiff-read
rules:
  - apiGroups:
      - kustomize.toolkit.fluxcd.io
      - source.toolkit.fluxcd.io
      - source.extensions.fluxcd.io
      - helm.toolkit.fluxcd.io
      - image.toolkit.fluxcd.io
      - fluxcd.controlplane.io # ResourceSets, their input providers, and FluxInstances
    resources: ["*"]
    verbs: [get, list]
  - apiGroups: ["", apps]
    resources: [configmaps, events, namespaces, pods, serviceaccounts, services, deployments] # and each kind that you deploy
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fluxdiff-dry-run
rules:
  - apiGroups:
      - ""
      - apps
      - kustomize.toolkit.fluxcd.io
      - source.toolkit.fluxcd.io
      - helm.toolkit.fluxcd.io
      - fluxcd.controlplane.io
    # Likewise, add each kind that you deploy.
    resources: [configmaps, services, deployments, kustomizations, gitrepositories, helmreleases, resourcesets]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fluxdiff-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list]
