"""The only code that leaves the process: the cluster, the disk and other programs."""
