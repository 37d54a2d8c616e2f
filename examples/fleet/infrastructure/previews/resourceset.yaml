apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata:
  name: previews
  namespace: flux-system
spec:
  inputs:
    - name: checkout
    - name: search
  resources:
    - apiVersion: v1
      kind: Namespace
      metadata:
        name: preview-<< inputs.name >>
