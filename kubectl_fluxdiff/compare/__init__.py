"""What merging would change: against the cluster, or against a git revision."""
