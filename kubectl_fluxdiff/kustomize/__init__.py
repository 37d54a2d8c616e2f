"""Running kustomize: planning which files it reads, building, and the shortcuts."""
