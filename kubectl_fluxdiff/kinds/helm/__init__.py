"""A HelmRelease, as helm-controller renders it."""
