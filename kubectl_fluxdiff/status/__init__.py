"""What the cluster says of Flux: why it is stuck, whether a commit has landed, its history and its orphans."""
