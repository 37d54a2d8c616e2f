"""Following one object through a build, which kustomize keeps no record of."""
