"""A Kustomization, as kustomize-controller builds and applies it."""
