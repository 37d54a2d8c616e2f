"""The cluster, a commit and the working tree, each as a `State`."""
