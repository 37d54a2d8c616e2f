"""A commit or the working tree, which stands for a cluster that has applied it."""
