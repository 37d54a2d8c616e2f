"""GitRepositories: the user's clone, its other revisions, and other repositories."""
