"""Against the cluster: what the controller's apply will do, by shortcut, dry-run or client-side."""
